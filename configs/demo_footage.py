# The footage recipe for the demo's generated beetles, which are learned in far less time.
_base_ = ["footage.py"]

train_cfg = dict(
    steps=[["beetle"]],
    base=dict(epochs=1, min_iters=400),
    method=dict(resolution=dict(crop_pixels=[4500, 0], locator_lengths=[24, 24])),
)
