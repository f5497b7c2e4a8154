# What each part of the default recipe is worth, on one head. It is scored on a split of the
# training file, so that the validation animals stay unseen, with the same share of it in memory.
title = "The default recipe, part by part"
config = "configs/learn_quick.py"
seeds = [0]
small = dict(config=config)  # It runs on a CPU as it is.

labels = "{{$MMFAUNA_DATA:data}}/animalpose/train.json"
method = "train_cfg.method"
options = {
    "train_dataloader.dataset.labels": labels,
    "val_dataloader.dataset.labels": labels,
    "default_hooks.memory.size": 68,
}

distance = dict(type="SoftmaxDistillationLoss", loss_weight=0.5)
reference = "One head"
variants = {
    "One head": {},
    "No Laplace penalty": {method: dict(type="Replay")},
    "Distillation in its place": {method: dict(type="Distillation", distance=distance)},
    "No exemplars": {"default_hooks.memory.size": 0},
    "Fine-tuning": {"default_hooks.memory.size": 0, method: dict(type="Replay")},
    "No attention": {"model.head.blocks": ["local"] * 4},
    "AdamW": {"optim_wrapper.optimizer.type": "AdamW", "optim_wrapper.optimizer.lr": 3e-3},
    "One view": {"train_dataloader.dataset.views": 1, "train_dataloader.dataset.min_views": 0},
    "No mirrored features": {"model.test_cfg.mirror_features": False},
    "Flip testing": {"model.test_cfg.flip_test": True},
}
