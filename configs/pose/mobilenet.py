# The paper's experiment at a size that a CPU can train. Every weight of a MobileNetV3 learns, for
# the paper's epochs, under its loss and augmentations. Like FastPose, it ends in a pixel shuffle.
_base_ = ["../_base_/paper.py"]

codec = dict(
    type="MSRAHeatmap", input_size=(128, 128), heatmap_size=(32, 32), sigma=1.5, unbiased=True
)
model = dict(
    data_preprocessor=dict(mean=None, std=None),  # The trunk normalises the pixels.
    backbone=dict(
        _delete_=True,
        type="MobileTrunk",
        name="mobilenetv3_small_100",
        out_indices=[3],
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/mobilenetv3_small_100.lamb_in1k"),
    ),
    head=dict(
        type="PixelShuffleHead",
        in_channels=48,
        width=64,
        blocks=["local", "global", "local"],
        upscale=4,
        dropout=0.0,
        decoder=codec,
    ),
)

resize = dict(type="TopdownAffine", input_size=codec["input_size"])
target = dict(type="GenerateTarget", encoder=codec)
views = [*_base_.square, _base_.flip, _base_.rotation, resize, _base_.noise]
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=[*views, target, _base_.pack]))
val_dataloader = test_dataloader = dict(
    dataset=dict(pipeline=[*_base_.square, resize, _base_.pack])
)

optim_wrapper = dict(optimizer=dict(lr=8e-3, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=20, by_epoch=False),
    dict(type="PolyLR", power=1.0, by_epoch=False),
]
train_cfg = dict(base=dict(batch_size=16), incremental=dict(batch_size=16))
default_hooks = dict(memory=dict(size=85))
