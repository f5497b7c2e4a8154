# GDPM 6+2 on HOG: three mirrored components, each with six positive parts and two negative.
# It is trained by our default recipe. paper/ has the paper's own.
_base_ = ["../_base_/gdpm.py", "../_base_/datasets/voc.py", "../_base_/hog_training.py"]

train_cfg = dict(recipe=dict(parts=6, negative_parts=2))
