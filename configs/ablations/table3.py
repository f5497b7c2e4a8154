_base_ = ["_base_/paper.py"]

title = "Table 3: against methods adapted from classification"
variants = _base_.rivals
