# For a GPU: the large recipe, with the backbone's last four layers learning slowly.
_base_ = ["learn_large.py"]

model = dict(backbone=dict(trainable_layers=4))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.02))))
