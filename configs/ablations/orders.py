_base_ = ["_base_/paper.py"]

title = "Does the order of the species matter?"
options = _base_.whole_method
variants = {
    order: {"train_cfg.steps": order.split(", ")}
    for order in (
        "cat, horse, cow, dog, sheep",
        "sheep, dog, cow, horse, cat",
        "horse, cow, sheep, dog, cat",
    )
}
