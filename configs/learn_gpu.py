# For a GPU, where a pass of the backbone is cheap: the large preset, with flip testing.
_base_ = ["learn_large.py"]

model = dict(test_cfg=dict(flip_test=True))
