# Figure 2(a): VOC 2007's six animals, scored on the root window as in the paper.
_base_ = ["../../_base_/gdpm.py", "../../_base_/datasets/voc.py", "../../_base_/hog_paper.py"]

animals = dict(metainfo=dict(classes=("bird", "cat", "cow", "dog", "horse", "sheep")))
train_dataloader = dict(dataset=animals)
val_dataloader = test_dataloader = dict(dataset=animals)
train_cfg = dict(recipe=dict(parts=6, negative_parts=2))
