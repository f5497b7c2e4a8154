# The same detector on the last two stages of MMPose's ResNet-50.
_base_ = ["gdpm_resnet18.py"]

weights = dict(checkpoint="hf://timm/resnet50.a1_in1k")
model = dict(backbone=dict(network=dict(type="mmpose.ResNet", depth=50, init_cfg=weights)))
