# The default detector on a smaller image, in half of the time. It misses more small animals.
_base_ = ["gdpm_dinov2.py"]

model = dict(backbone=dict(cells=560))
