# The recipe of `mmfauna learn`. Run by tools/train.py, it learns Animal-Pose's five species.
_base_ = ["_base_/dinov2_small.py"]

# Several light heads are more accurate than a heavy one that takes as long to train.
model = dict(head=dict(members=4, width=96, blocks=["pooled", "slim", "pooled", "slim"]))
optim_wrapper = dict(optimizer=dict(lr=1.2e-2))

# The heads share out each batch, so the batch, the epochs and the strength grow with their number.
train_dataloader = dict(batch_size="8 per member", dataset=dict(replay_share=0.25))
train_cfg = dict(
    steps=[["cat"], ["horse"], ["cow"], ["dog"], ["sheep"]],
    base=dict(epochs="7 per member"),
    incremental=dict(epochs="7 per member"),
    method=dict(type="KroneckerLaplace", strength="3.0 per member"),
)
default_hooks = dict(
    memory=dict(type="ExemplarMemoryHook", size=100, selector=dict(type="TypicalKDPP"))
)
