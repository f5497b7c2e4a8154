# MMPose's HRNet-W32 for Animal-Pose, with the paper's species, memory and limb warp.
_base_ = [
    "mmpose::animal_2d_keypoint/topdown_heatmap/animalpose/td-hm_hrnet-w32_8xb64-210e_animalpose-256x256.py"
]
custom_imports = dict(imports=["inc_animal_pose.plugin"])

labels = "{{$MMFAUNA_DATA:data}}/animalpose"
animals = dict(_delete_=True, type="AnimalCrops", labels=labels, keypoints="paper")
training = dict(pipeline=_base_.train_pipeline, exemplar_augmentations=[dict(type="LimbTPS")])
train_dataloader = dict(batch_size=16, dataset=dict(animals, split="train", **training))
val_dataloader = test_dataloader = dict(
    dataset=dict(animals, split="val", pipeline=_base_.val_pipeline)
)
val_evaluator = test_evaluator = dict(_delete_=True, type="SpeciesPCK")

param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=False)]
train_cfg = dict(
    _delete_=True,
    type="IncrementalLoop",
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    base=dict(epochs=60),
    incremental=dict(epochs=30),
)
test_cfg = dict(type="SkeletonTestLoop")
default_hooks = dict(
    checkpoint=None,
    memory=dict(type="ExemplarMemoryHook", size=500),
    visualization=dict(type="CropDrawingHook"),
)
