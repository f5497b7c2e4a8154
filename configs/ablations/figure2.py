_base_ = ["_base_/paper.py"]

title = "Figure 2: other groupings of the species"
variants = _base_.rivals

protocols = {
    "Three species, then one and one": _base_.three_then_two,
    "One species, then two and two": [["cat"], ["horse", "cow"], ["dog", "sheep"]],
}
settings, small_settings = (
    {
        f"{protocol}, {memory.lower()}": {"train_cfg.steps": steps, **changes}
        for protocol, steps in protocols.items()
        for memory, changes in memories.items()
    }
    for memories in (_base_.settings, _base_.small.settings)
)
settings["_delete_"] = small_settings["_delete_"] = True
small = dict(settings=small_settings)
