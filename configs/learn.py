# The recipe of `mmfauna learn`. Run by tools/train.py, it learns Animal-Pose's five species.
_base_ = ["_base_/dinov2_small.py"]

train_cfg = dict(
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    method=dict(type="KroneckerLaplace", strength=9.0),  # 3 for each head
)
train_dataloader = dict(dataset=dict(replay_share=0.25))
default_hooks = dict(
    memory=dict(
        type="ExemplarMemoryHook", size=100, selector=dict(type="RBFKDPP", completeness=2.0)
    )
)
