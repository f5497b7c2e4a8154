_base_ = ["_base_/paper.py"]

title = "Table 1: how to choose exemplars"
reference = "RBF k-DPP, γ = 50"
variants = {
    "Oracle": _base_.oracle,
    "Fine-tuning": _base_.fine_tuning,
    "Random": _base_.random,
    "Herding": _base_.herding,
    "k-DPP with clustering": _base_.clustered,
    "RBF k-DPP, γ = 0.5": {_base_.selector: dict(type="RBFKDPP", gamma=0.5)},
    "RBF k-DPP, γ = 50": _base_.rbf,
    "RBF k-DPP, γ = 100": {_base_.selector: dict(type="RBFKDPP", gamma=100)},
}
