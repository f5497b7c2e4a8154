# A frozen backbone hides most forgetting. Here every weight learns, at a size that a CPU can train.
_base_ = ["_base_/paper.py"]

title = "Forgetting in a ResNet-18"
config = "configs/pose/poseresnet_small.py"
seeds = [0]
options = {"train_cfg.steps": [["cat"], ["horse"]]}
settings = None
small = dict(config=config, settings=None)
variants = {"Fine-tuning": _base_.fine_tuning, "RBF k-DPP + TPS": _base_.whole_method}
