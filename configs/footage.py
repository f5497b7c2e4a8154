# The recipe of `mmfauna learn` for lab footage: two small networks that find one species' animals
# and place their points. Sizes and scales are measured on the labels, and are not set here.
_base_ = ["_base_/pose_runtime.py"]

kind = "footage"
model = dict(
    type="FootageEstimator",
    locator=dict(type="Locator"),
    backbone=dict(
        type="MobileTrunk",
        init_cfg=dict(
            type="Pretrained", checkpoint="hf://timm/mobilenetv4_conv_small.e2400_r224_in1k"
        ),
    ),
    # The loop fits out_channels to the labels.
    head=dict(type="AlignedCropHead", in_channels=[32, 64, 96], out_channels=1, bandwidth=3.5),
)

train_dataloader = dict(batch_size=8, dataset=dict(type="FootageFrames", replay_share=0.6))
val_dataloader = test_dataloader = dict(dataset=dict(type="FootageFrames"))

optim_wrapper = dict(
    optimizer=dict(
        type="MuonAdamW", lr=8e-3, betas=(0.9, 0.99), weight_decay=0.15, convolutions=True
    )
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=20, by_epoch=False),
    dict(type="PolyLR", power=1.0, by_epoch=False),
]
train_cfg = dict(
    steps=[["animal"]],
    base=dict(epochs=50, min_iters=1500, max_iters=2000),
    incremental=dict(epochs=5, min_iters=300, max_iters=400, lr_factor=0.4),
    method=dict(type="FootageReplay"),
)
default_hooks = dict(
    memory=dict(
        type="ExemplarMemoryHook", size=200, selector=dict(type="RBFKDPP", completeness=2.0)
    ),
)
