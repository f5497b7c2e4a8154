# Cats, then horses, with all three plugins: the exemplar memory, the limb warp and distillation.
_base_ = ["_base_/dinov2_small.py"]

train_cfg = dict(
    steps=[["cat"], ["horse"]],
    method=dict(type="Distillation", distance=dict(type="DistillationLoss", loss_weight=0.05)),
)
default_hooks = dict(
    memory=dict(type="ExemplarMemoryHook", size=85, selector=dict(type="RBFKDPP")),
)
train_dataloader = dict(
    dataset=dict(keypoints="paper", exemplar_augmentations=[dict(type="LimbTPS")])
)
val_dataloader = dict(dataset=dict(keypoints="paper"))
test_dataloader = dict(dataset=dict(keypoints="paper", species=["cat", "horse"]))
