# MMPose's RTMPose-m, whose SimCC outputs are distilled from step to step.
_base_ = ["mmpose::animal_2d_keypoint/rtmpose/ap10k/rtmpose-m_8xb64-210e_ap10k-256x256.py"]
custom_imports = dict(imports=["inc_animal_pose.plugin"])

# The inherited hooks count the epochs of one long run, and Albumentations is not installed.
custom_hooks = []
pipeline = [step for step in _base_.train_pipeline if step["type"] != "Albumentation"]

animals = dict(_delete_=True, type="AnimalCrops", labels="{{$MMFAUNA_DATA:data}}/animalpose")
train_dataloader = dict(
    batch_size=16, num_workers=4, dataset=dict(animals, split="train", pipeline=pipeline)
)
val_dataloader = test_dataloader = dict(
    num_workers=2, dataset=dict(animals, split="val", pipeline=_base_.val_pipeline)
)
val_evaluator = test_evaluator = dict(_delete_=True, type="SpeciesPCK")
test_cfg = dict(type="SkeletonTestLoop")

train_cfg = dict(
    _delete_=True,
    type="IncrementalLoop",
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    method=dict(type="Distillation"),
    base=dict(epochs=60, lr=1e-3),
    incremental=dict(epochs=30, lr=5e-4),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=100, by_epoch=False),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
default_hooks = dict(
    memory=dict(type="ExemplarMemoryHook", size=500),
    checkpoint=None,
    visualization=dict(type="CropDrawingHook"),
)
