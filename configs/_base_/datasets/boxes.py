# What the detection datasets share. The detectors take RGB images one by one, at their own size.
meta = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances", "labelled")
pipeline = [
    dict(type="mmdet.LoadRGBImage"),
    dict(type="mmdet.LoadAnnotations", with_bbox=True),
    dict(type="mmdet.PackDetInputs", meta_keys=meta),
]
loader = dict(batch_size=1, num_workers=0, sampler=dict(type="DefaultSampler", shuffle=False))
