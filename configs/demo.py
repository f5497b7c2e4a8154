# `make demo`: the default recipe, shortened, on three generated species.
_base_ = ["learn.py"]

train_dataloader = dict(dataset=dict(views=1, min_views=0))
train_cfg = dict(
    steps=[["fox"], ["zebra"], ["giraffe"]],
    base=dict(min_iters=200),
    incremental=dict(min_iters=120),
    checkpoints=False,
)
default_hooks = dict(memory=dict(size=18))
