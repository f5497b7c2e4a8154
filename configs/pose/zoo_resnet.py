_base_ = [  # MMPose's own config, trained in steps from human-pose weights in its model zoo.
    "mmpose::animal_2d_keypoint/topdown_heatmap/animalpose/td-hm_res50_8xb64-210e_animalpose-256x256.py"
]
custom_imports = dict(imports=["inc_animal_pose.plugin"])
humans = "https://download.openmmlab.com/mmpose/v1/body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192-04af38ce_20220923.pth"
model = dict(backbone=dict(init_cfg=dict(checkpoint=humans, prefix="backbone.")))
animals = dict(_delete_=True, type="AnimalCrops", labels="{{$MMFAUNA_DATA:data}}/animalpose")
train_dataloader = dict(dataset=dict(animals, split="train", pipeline=_base_.train_pipeline))
val_dataloader = dict(dataset=dict(animals, split="val", pipeline=_base_.val_pipeline))
test_dataloader = dict(dataset=dict(animals, split="val", pipeline=_base_.val_pipeline))
val_evaluator = test_evaluator = dict(_delete_=True, type="SpeciesPCK")
phases = dict(base=dict(epochs=30, batch_size=8), incremental=dict(epochs=20, batch_size=8))
train_cfg = dict(_delete_=True, type="IncrementalLoop", steps=[["cat"], ["horse"]], **phases)
test_cfg = dict(type="SkeletonTestLoop")
default_hooks = dict(checkpoint=None, memory=dict(type="ExemplarMemoryHook", size=500))
