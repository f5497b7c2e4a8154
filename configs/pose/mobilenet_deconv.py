# The small form of PoseResNet: the same MobileNetV3, under deconvolutions.
_base_ = ["mobilenet.py"]

model = dict(
    head=dict(
        _delete_=True,
        type="HeatmapHead",
        in_channels=48,
        out_channels=17,
        deconv_out_channels=(64, 32),
        deconv_kernel_sizes=(4, 4),
        loss=_base_.model.head.loss,
        decoder=_base_.codec,
    )
)
