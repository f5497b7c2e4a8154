# The default recipe with 336-pixel crops, twice the views and training, and flip testing.
_base_ = ["learn.py"]

codec = dict(_base_.codec, input_size=(336, 336), heatmap_size=(72, 72), sigma=7.5, bandwidth=12.8)
model = dict(head=dict(decoder=codec), test_cfg=dict(flip_test=True))

warp = dict(_base_.warp, input_size=codec["input_size"])
train_pipeline = [
    *_base_.crop,
    *_base_.augment,
    warp,
    dict(type="FeatureJitter"),
    dict(type="GenerateTarget", encoder=codec),
    dict(type="PackPoseInputs"),
]
test_pipeline = [*_base_.crop, warp, dict(type="PackPoseInputs")]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline, views=4))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(base=dict(epochs="14 per member"), incremental=dict(epochs="14 per member"))
