# Table 1: cat heads by breed, with one component. All other pets are background.
_base_ = [
    "../../_base_/gdpm.py",
    "../../_base_/datasets/pet_heads.py",
    "../../_base_/hog_paper.py",
]

train_cfg = dict(recipe=dict(groups=1, parts=4, negative_parts=2))
