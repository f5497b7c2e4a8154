# A pose model small enough for tests: two frozen stages of a random, narrow ResNet at 64 px.
_base_ = ["../configs/_base_/pose_runtime.py"]

codec = dict(
    type="SoftmaxHeatmap", input_size=(64, 64), heatmap_size=(16, 16), sigma=2.0, bandwidth=2.0
)
model = dict(
    type="TopdownPoseEstimator",
    data_preprocessor=dict(
        type="PoseDataPreprocessor", mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True
    ),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=8,
        base_channels=8,
        num_stages=2,
        strides=(1, 2),
        dilations=(1, 1),
        out_indices=(1,),
        frozen_stages=2,
    ),
    head=dict(
        type="PixelShuffleHead",
        in_channels=16,
        out_channels=17,
        width=32,
        blocks=["local", "global"],
        upscale=2,
        loss=dict(type="SoftmaxHeatmapLoss"),
        decoder=codec,
    ),
)
crop = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale")]
warp = dict(type="TopdownAffine", input_size=(64, 64))
pack = dict(type="PackPoseInputs")
target = dict(type="GenerateTarget", encoder=codec)
train_dataloader = dict(dataset=dict(pipeline=[*crop, dict(type="RandomFlip"), warp, target, pack]))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[*crop, warp, pack]))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-3))
train_cfg = dict(
    steps=[["fox"], ["zebra"]],
    base=dict(epochs=2),
    incremental=dict(epochs=2),
    method=dict(type="Distillation"),
)
default_hooks = dict(memory=dict(type="ExemplarMemoryHook", size=6))
