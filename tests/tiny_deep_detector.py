# The default detector on a one-layer network with random weights, which sees colours and no more.
_base_ = ["../configs/detection/gdpm_dinov2.py"]

shape = dict(
    model_type="dinov2",
    num_hidden_layers=1,
    hidden_size=24,
    num_attention_heads=2,
    patch_size=8,
    image_size=32,
)
network = dict(_delete_=True, type="HubBackbone", architecture=shape, layers=[1])
model = dict(backbone=dict(network=network, cells=200, cell_size=8, channels=16))
train_cfg = dict(
    recipe=dict(groups=1, root_rounds=(6, None), windows_per_round=200, refiner_steps=25)
)
