_base_ = "voc_gdpm_6_2.py"

train_cfg = dict(recipe=dict(parts=7, negative_parts=1))
