# The default backbone and head under the paper's loss, augmentations and method. The input is
# small and the schedule short, so that the paper's studies fit on a CPU.
_base_ = ["../_base_/paper.py"]

codec = dict(
    type="MSRAHeatmap", input_size=(140, 140), heatmap_size=(30, 30), sigma=1.25, unbiased=True
)
model = dict(
    backbone=dict(_delete_=True, type="HubBackbone", name="facebook/dinov2-small", layers=[9, 12]),
    head=dict(type="PixelShuffleHead", in_channels=768, width=96, upscale=3, decoder=codec),
)

resize = dict(type="TopdownAffine", input_size=codec["input_size"])
target = dict(type="GenerateTarget", encoder=codec)
views = [*_base_.square, _base_.flip, _base_.rotation, resize, _base_.noise]
train_dataloader = dict(dataset=dict(pipeline=[*views, target, _base_.pack], views=2))
val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[*_base_.square, resize, _base_.pack])
)

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-3, weight_decay=0.05, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=10, by_epoch=False),
    dict(type="PolyLR", power=1.0, by_epoch=False),
]
train_cfg = dict(base=dict(epochs=20, batch_size=8), incremental=dict(epochs=2, batch_size=8))
default_hooks = dict(memory=dict(size=85))
