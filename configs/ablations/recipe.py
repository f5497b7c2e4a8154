# What each part of the default recipe is worth. It is scored on a split of the training file, so
# that the validation animals stay unseen, and its memory is the same share of that split.
title = "The default recipe, part by part"
config = "configs/learn.py"
seeds = [0]
small = dict(config=config)  # It runs on a CPU as it is.

labels = "{{$MMFAUNA_DATA:data}}/animalpose/train.json"
method, selector = "train_cfg.method", "default_hooks.memory.selector"
options = {
    "train_dataloader.dataset.labels": labels,
    "val_dataloader.dataset.labels": labels,
    "train_dataloader.dataset.replay_share": 0.0,
    "default_hooks.memory.size": 68,
    "optim_wrapper.optimizer.lr": 6e-3,
    "train_cfg.base": dict(epochs=12),
    "train_cfg.incremental": dict(epochs=14, lr=9e-3),
}

plain = {selector: dict(type="RBFKDPP")}
brief = {**plain, "train_cfg.incremental": dict(epochs=7, lr=3e-3)}
joint = {
    "train_cfg.steps": [["cat", "horse", "cow", "dog", "sheep"]],
    "train_cfg.base": dict(epochs=9),
}
variants = {
    "Default": {},
    "No weighting by completeness": plain,
    "No Laplace penalty": {method: dict(type="Replay")},
    "Distillation in its place": {
        method: dict(
            type="Distillation", distance=dict(type="SoftmaxDistillationLoss", loss_weight=0.5)
        )
    },
    "Brief, slow steps": {**brief, method: dict(type="KroneckerLaplace", strength=1.0)},
    "Brief, slow steps, no penalty": {**brief, method: dict(type="Replay")},
    "Joint": joint,
    "Joint, AdamW": {**joint, "optim_wrapper.optimizer.type": "AdamW"},
    "Joint, no attention": {**joint, "model.head.blocks": ["local"] * 4},
    "Joint, one view": {**joint, "train_dataloader.dataset.views": 1},
    "Joint, flip testing": {**joint, "model.test_cfg": dict(flip_test=True)},
}
