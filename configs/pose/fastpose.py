# The pose paper's main experiment: AlphaPose's FastPose, RBF k-DPP and the limb warp.
_base_ = ["../_base_/paper.py"]

model = dict(backbone=dict(type="FastPoseBackbone"), head=dict(type="FastPoseHead"))
