# `make demo`: the quick recipe, shortened, on three generated species.
_base_ = ["learn_quick.py"]

train_dataloader = dict(dataset=dict(views=1, min_views=0))
train_cfg = dict(
    steps=[["fox"], ["zebra"], ["giraffe"]],
    incremental=dict(min_iters=120),
    checkpoints=False,
)
default_hooks = dict(memory=dict(size=18))
