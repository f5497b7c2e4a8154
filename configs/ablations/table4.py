_base_ = ["_base_/paper.py"]

title = "Table 4: the limb warp against other augmentations of the exemplars"
options = {"train_cfg.steps": _base_.three_then_two}
variants = {
    "Flip": {_base_.copies: [dict(type="RandomFlip", prob=1.0)]},
    "Rotation": {
        _base_.copies: [
            dict(
                type="RandomBBoxTransform",
                shift_prob=0,
                scale_prob=0,
                rotate_factor=20,
                rotate_prob=1,
            )
        ]
    },
    "Noise": {_base_.copies: [dict(type="GaussianNoise", prob=1.0)]},
    "TPS": _base_.whole_method,
}
