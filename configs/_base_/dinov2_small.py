# The default pose model: a small head on a frozen DINOv2-small.
_base_ = ["pose_runtime.py"]

codec = dict(
    type="SoftmaxHeatmap", input_size=(252, 252), heatmap_size=(54, 54), sigma=5.0, bandwidth=6.5
)
model = dict(
    type="TopdownPoseEstimator",
    data_preprocessor=dict(
        type="PoseDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="HubBackbone", name="facebook/dinov2-small", layers=[9, 12]),
    head=dict(
        type="PixelShuffleHead",
        in_channels=768,
        out_channels=17,  # The loop fits this to the labels.
        blocks=["global", "local", "global", "local"],
        loss=dict(type="SoftmaxHeatmapLoss"),
        decoder=codec,
    ),
)

crop = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale", padding=1.15)]
augment = [
    dict(type="RandomFlip", direction="horizontal"),
    dict(
        type="RandomBBoxTransform",
        shift_factor=0.04,
        shift_prob=1.0,
        scale_factor=(0.87, 1.15),
        rotate_factor=20,
        rotate_prob=1.0,
    ),
]
warp = dict(type="TopdownAffine", input_size=codec["input_size"])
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
train_cfg = dict(base=dict(epochs=16, min_iters=300), incremental=dict(epochs=16, min_iters=300))
