_base_ = ["_base_/paper.py"]

title = "Table 2: what the limb warp adds"
variants = {
    "k-DPP with clustering": _base_.clustered,
    "RBF k-DPP": _base_.rbf,
    # A control that the paper lacks: as many copies of the exemplars, with no warp.
    "RBF k-DPP + plain copies": {**_base_.rbf, _base_.copies: [dict(type="LimbTPS", prob=0)]},
    "RBF k-DPP + TPS": _base_.whole_method,
}
