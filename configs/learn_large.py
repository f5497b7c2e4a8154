# The accurate preset: the default recipe on DINOv2-base, which takes four times as long a crop.
_base_ = ["learn.py"]

model = dict(backbone=dict(name="facebook/dinov2-base"), head=dict(in_channels=1536))
