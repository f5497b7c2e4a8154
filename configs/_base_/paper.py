# The pose paper's data, schedule (supplement, Table 1) and method, for any heatmap network.
_base_ = ["topdown.py"]

codec = dict(type="MSRAHeatmap", input_size=(512, 512), heatmap_size=(128, 128), sigma=2)
model = dict(
    backbone=dict(
        depth=50, init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet50.a1_in1k")
    ),
    head=dict(
        in_channels=2048,
        out_channels=17,
        loss=dict(type="KeypointMSELoss", use_target_weight=True),
        decoder=codec,
    ),
)

square = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale", padding=1.0)]
flip = dict(type="RandomFlip", direction="horizontal")
rotation = dict(type="RandomBBoxTransform", shift_prob=0, scale_prob=0, rotate_factor=20)
noise = dict(type="GaussianNoise")
resize = dict(type="TopdownAffine", input_size=codec["input_size"])
target = dict(type="GenerateTarget", encoder=codec)
pack = dict(type="PackPoseInputs")
train_dataloader = dict(
    num_workers=4,
    dataset=dict(
        keypoints="paper",
        pipeline=[*square, flip, rotation, resize, noise, target, pack],
        exemplar_augmentations=[dict(type="LimbTPS")],
    ),
)
val_dataloader = test_dataloader = dict(
    dataset=dict(keypoints="paper", pipeline=[*square, resize, pack])
)

optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
train_cfg = dict(
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    base=dict(epochs=30, batch_size=13),
    incremental=dict(epochs=20, batch_size=5),
    method=dict(type="Replay"),
)
default_hooks = dict(
    memory=dict(type="ExemplarMemoryHook", size=500, selector=dict(type="RBFKDPP", gamma=50))
)
