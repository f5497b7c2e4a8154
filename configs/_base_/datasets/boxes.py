# What the detection datasets share. The detectors take RGB images one by one, at their own size.
meta = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances", "labelled")
pipeline = [
    dict(type="LoadRGBImage"),
    dict(type="LoadAnnotations", with_bbox=True),
    dict(type="PackDetInputs", meta_keys=meta),
]
loader = dict(batch_size=1, num_workers=0, sampler=dict(type="DefaultSampler", shuffle=False))
