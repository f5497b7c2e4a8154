# The footage recipe, small enough for tests: a narrow trunk with random weights, on small crops.
_base_ = ["../configs/footage.py"]

model = dict(
    backbone=dict(name="mobilenetv4_conv_small_035", init_cfg=None),
    head=dict(in_channels=[16, 24, 32], width=16),
    locator=dict(channels=[8, 16, 16]),
)
train_cfg = dict(
    steps=[["beetle"]],
    base=dict(epochs=1, min_iters=420),
    incremental=dict(epochs=1, min_iters=120),
    method=dict(resolution=dict(crop_pixels=[3000, 0], locator_lengths=[18, 18])),
)
