# What every incremental pose config shares: the plugin, Animal-Pose, the metric and the hooks.
custom_imports = dict(imports=["inc_animal_pose.plugin"])
default_scope = "mmpose"
randomness = dict(seed=0)
env_cfg = dict(dist_cfg=dict(backend="nccl"))

labels = "{{$MMFAUNA_DATA:data}}/animalpose"
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(type="AnimalCrops", labels=labels, split="train"),
)
val_dataloader = dict(
    batch_size=8,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="AnimalCrops", labels=labels, split="val"),
)
test_dataloader = val_dataloader

train_cfg = dict(type="IncrementalLoop")
val_cfg = dict()
test_cfg = dict(type="SkeletonTestLoop")
val_evaluator = test_evaluator = dict(type="SpeciesPCK")

# The loop writes a checkpoint after each step.
default_hooks = dict(checkpoint=None, visualization=dict(type="CropDrawingHook"))
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
