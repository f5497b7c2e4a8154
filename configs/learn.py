# The recipe of `mmfauna learn`. Run by tools/train.py, it learns Animal-Pose's five species.
_base_ = ["_base_/dinov2_small.py"]

train_cfg = dict(
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    method=dict(
        type="Distillation", distance=dict(type="SoftmaxDistillationLoss", loss_weight=0.5)
    ),
)
default_hooks = dict(memory=dict(type="ExemplarMemoryHook", size=100))
