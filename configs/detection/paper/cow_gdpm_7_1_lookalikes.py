# Section 7: cow's negative part starts from a part of horse or sheep. Train voc_dpm_8.py first.
_base_ = "voc_gdpm_7_1.py"

load_from = "work_dirs/voc_dpm_8/detector.safetensors"
train_dataloader = dict(dataset=dict(metainfo=dict(classes=("cow",))))
train_cfg = dict(recipe=dict(negative_init="lookalike", lookalikes=("horse", "sheep")))
