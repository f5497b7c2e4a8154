_base_ = "voc_gdpm_6_2.py"

train_cfg = dict(recipe=dict(parts=5, negative_parts=3))
