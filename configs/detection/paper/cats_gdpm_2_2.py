_base_ = "cats_gdpm_4_2.py"

train_cfg = dict(recipe=dict(parts=2, negative_parts=2))
