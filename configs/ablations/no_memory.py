_base_ = ["_base_/paper.py"]

title = "Methods that keep no animals"
options = _base_.fine_tuning
settings = None
small = dict(settings=None)
variants = {
    "Fine-tuning": {},
    "LwF": {_base_.method: dict(type="LwF")},
    "EWC": {_base_.method: dict(type="EWC")},
}
