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
    "default_hooks.memory.size": 68,
}

# The parts are taken from a single head, which trains in a third of the time.
one = {
    "model.head.members": 1,
    "train_dataloader.batch_size": 8,
    "train_cfg.base.epochs": 7,
    "train_cfg.incremental.epochs": 7,
    f"{method}.strength": 3.0,
}
distance = dict(type="SoftmaxDistillationLoss", loss_weight=0.5)
variants = {
    "Default": {},
    "One head": one,
    "No Laplace penalty": {**one, method: dict(type="Replay")},
    "Distillation in its place": {**one, method: dict(type="Distillation", distance=distance)},
    "No exemplars": {**one, "default_hooks.memory.size": 0},
    "Fine-tuning": {**one, "default_hooks.memory.size": 0, method: dict(type="Replay")},
    "Random exemplars": {**one, selector: dict(type="Random")},
    "No weighting by completeness": {**one, selector: dict(type="RBFKDPP")},
    "No attention": {**one, "model.head.blocks": ["local"] * 4},
    "AdamW": {**one, "optim_wrapper.optimizer.type": "AdamW", "optim_wrapper.optimizer.lr": 3e-3},
    "One view": {
        **one,
        "train_dataloader.dataset.views": 1,
        "train_dataloader.dataset.min_views": 0,
    },
    "Flip testing": {**one, "model.test_cfg": dict(flip_test=True)},
}
