# PASCAL VOC 2007, trained on train and scored on val.
_base_ = ["boxes.py"]

voc_root = "{{$MMFAUNA_DATA:data}}/VOCdevkit/VOC2007"
voc_dataset = dict(
    type="VOCBoxes",
    data_root=voc_root,
    pipeline=_base_.pipeline,
    metainfo=dict(classes=("cow", "horse", "sheep")),
)
loader = _base_.loader

train_dataloader = dict(loader, dataset=dict(voc_dataset, ann_file="ImageSets/Main/train.txt"))
val_dataloader = dict(
    loader, dataset=dict(voc_dataset, ann_file="ImageSets/Main/val.txt", test_mode=True)
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="DetectionReport")
