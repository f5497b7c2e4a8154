# A PoseResNet whose every weight learns, small enough for a CPU: ResNet-18 at 128 px.
_base_ = ["poseresnet.py"]

codec = dict(
    type="MSRAHeatmap", input_size=(128, 128), heatmap_size=(32, 32), sigma=1.5, unbiased=True
)
model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.a1_in1k")),
    head=dict(in_channels=512, deconv_out_channels=(128, 128, 64), decoder=codec),
)

resize = dict(type="TopdownAffine", input_size=codec["input_size"])
target = dict(type="GenerateTarget", encoder=codec)
views = [*_base_.square, _base_.flip, _base_.rotation, resize, _base_.noise]
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=[*views, target, _base_.pack]))
val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[*_base_.square, resize, _base_.pack])
)

optim_wrapper = dict(optimizer=dict(lr=2e-3, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=20, by_epoch=False),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(base=dict(epochs=20, batch_size=8), incremental=dict(epochs=8, batch_size=8))
default_hooks = dict(memory=dict(size=85))
