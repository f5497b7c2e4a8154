_base_ = ["_base_/paper.py"]

title = "The supplement's Table 2: a memory that grows by a tenth of each species"
options = {"train_cfg.steps": _base_.three_then_two, "default_hooks.memory.fraction": 0.1}
settings = None
small = dict(settings=None)
variants = {
    "Oracle": _base_.oracle,
    "Herding": _base_.herding,
    "Random": _base_.random,
    "k-DPP with clustering": _base_.clustered,
    "RBF k-DPP": _base_.rbf,
}
