# The recipe of `mmfauna learn`. Run by tools/train.py, it learns Animal-Pose's five species.
_base_ = ["_base_/dinov2_small.py"]

# Five heads share out each batch, so the batch, the epochs and the strength are five times one's.
model = dict(head=dict(members=5))
train_dataloader = dict(batch_size=40, dataset=dict(replay_share=0.25))
train_cfg = dict(
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    base=dict(epochs=35),
    incremental=dict(epochs=35),
    method=dict(type="KroneckerLaplace", strength=15.0),
)
default_hooks = dict(
    memory=dict(
        type="ExemplarMemoryHook", size=100, selector=dict(type="RBFKDPP", completeness=2.0)
    )
)
