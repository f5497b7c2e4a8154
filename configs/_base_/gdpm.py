# A part detector on HOG, and how it runs. A config adds a dataset, and a loop if it trains.
custom_imports = dict(imports=["glvm_det.plugin"])
default_scope = "mmdet"

model = dict(
    type="PartDetector",
    backbone=dict(type="HOGPyramid", cell_size=8, interval=10),
    bbox_head=dict(type="GDPMHead"),
    # A threshold of None uses each class's own.
    test_cfg=dict(threshold=None, box_regression=True, max_per_img=100),
)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
custom_hooks = [dict(type="DatasetLabelsHook")]
default_hooks = dict(
    checkpoint=None,  # the detector file is the checkpoint
    visualization=dict(type="DetVisualizationHook", score_thr=-0.5),  # HOG scores are margins
)
visualizer = dict(type="DetLocalVisualizer", name="visualizer")
