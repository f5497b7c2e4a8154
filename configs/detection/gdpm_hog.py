# The paper's GDPM 6+2: three mirrored components, each with six positive parts and two negative.
_base_ = ["../_base_/gdpm.py", "../_base_/datasets/voc.py", "../_base_/hog_training.py"]

train_cfg = dict(recipe=dict(parts=6, negative_parts=2))
