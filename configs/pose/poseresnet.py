# The pose paper's second network: a ResNet-50 under three deconvolutions (Xiao et al.).
_base_ = ["../_base_/paper.py"]

model = dict(backbone=dict(type="ResNet"), head=dict(type="HeatmapHead"))
