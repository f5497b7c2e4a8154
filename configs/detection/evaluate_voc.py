# Scores any detector file, or a voc-release5 model, on VOC's six animals:
#   python tools/test.py configs/detection/evaluate_voc.py horse_final.mat
_base_ = ["../_base_/gdpm.py", "../_base_/datasets/voc.py"]

test_dataloader = dict(
    dataset=dict(metainfo=dict(classes=("bird", "cat", "cow", "dog", "horse", "sheep")))
)
train_dataloader = None
