_base_ = "cats_gdpm_4_2.py"

train_cfg = dict(recipe=dict(parts=4, negative_parts=0))
