_base_ = "cats_gdpm_4_2.py"

train_cfg = dict(recipe=dict(parts=6, negative_parts=0))
