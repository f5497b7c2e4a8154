# The same detector on the last two stages of MMDetection's ResNet-18: faster, and less accurate.
_base_ = ["gdpm_dinov2.py"]

network = dict(
    _delete_=True,
    type="mmdet.ResNet",
    depth=18,
    out_indices=(2, 3),
    init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k"),
)
model = dict(backbone=dict(network=network, cell_size=16, cells=750))
