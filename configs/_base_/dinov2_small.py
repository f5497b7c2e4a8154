# A small head on a frozen DINOv2-small.
_base_ = ["topdown.py"]

codec = dict(
    type="SoftmaxHeatmap", input_size=(224, 224), heatmap_size=(48, 48), sigma=5.0, bandwidth=8.5
)
model = dict(
    backbone=dict(type="HubBackbone", name="facebook/dinov2-small", layers=[9, 12]),
    head=dict(
        type="PixelShuffleEnsemble",
        members=1,
        in_channels=768,
        out_channels=17,  # The loop fits this to the labels.
        width=128,
        blocks=["global", "local", "global", "local"],
        loss=dict(type="SoftmaxHeatmapLoss"),
        decoder=codec,
    ),
    test_cfg=dict(mirror_features=True),
)

crop = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale", padding=1.08)]
augment = [
    dict(type="RandomFlip", direction="horizontal"),
    dict(
        type="RandomBBoxTransform",
        shift_factor=0.04,
        shift_prob=1.0,
        scale_factor=(0.92, 1.1),
        rotate_factor=15,
        rotate_prob=1.0,
    ),
]
warp = dict(type="StretchAffine", input_size=codec["input_size"])
train_pipeline = [
    *crop,
    *augment,
    warp,
    dict(type="FeatureJitter"),
    dict(type="GenerateTarget", encoder=codec),
    dict(type="PackPoseInputs"),
]
test_pipeline = [*crop, warp, dict(type="PackPoseInputs")]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline, views=2, min_views=240))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))

optim_wrapper = dict(
    optimizer=dict(type="MuonAdamW", lr=9e-3, betas=(0.9, 0.99), weight_decay=0.05)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, end=20, by_epoch=False),
    dict(type="PolyLR", power=1.0, by_epoch=False),
]
train_cfg = dict(base=dict(epochs=7, min_iters=200), incremental=dict(epochs=7, min_iters=200))
