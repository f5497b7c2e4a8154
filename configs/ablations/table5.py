_base_ = ["_base_/paper.py"]

title = "Table 5: the adapted methods on PoseResNet"
config = "configs/pose/poseresnet.py"
small = dict(config="configs/pose/mobilenet_deconv.py")
options = {"train_cfg.steps": _base_.three_then_two}
variants = _base_.rivals
