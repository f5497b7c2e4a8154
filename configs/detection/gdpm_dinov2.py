# The default of `mmfauna learn-detector`: GDPM on the last layer of a frozen DINOv2-small.
_base_ = ["../_base_/gdpm.py", "../_base_/datasets/voc.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="BackbonePyramid",
        network=dict(type="HubBackbone", name="facebook/dinov2-small", layers=[12]),
        cells=1000,
        cell_size=14,
        channels=48,
    ),
    test_cfg=dict(threshold=0.01),  # AP needs the doubtful detections too
)
default_hooks = dict(visualization=dict(score_thr=0.3))

train_cfg = dict(
    type="DetectorTrainLoop",
    recipe=dict(
        groups=2,
        root_cells=(20, 20),
        overhang=0.25,
        parts=4,
        negative_parts=2,
        negative_init="lookalike",
        part_size=2,
        part_octave=0,
        radius=1,
        loss="squared_hinge",
        C=0.02,
        object_weight=8,
        deformation=0.05,
        positive_overlap=0.6,
        negative_overlap=0.35,
        root_rounds=(30, 60, 150),
        part_rounds=(150,),
        final_rounds=(None,),
        windows_per_round=2000,
        tolerance=0.02,
        box_regression=False,  # box filters and the refiner take its place
        refiner_steps=400,
    ),
)
optim_wrapper = dict(constructor="NoOptimiser")
