# How a part detector is trained on HOG. docs/detector-training.md lists the recipe's settings.
train_cfg = dict(
    type="DetectorTrainLoop",
    recipe=dict(),
    features=dict(interval=5),  # training searches every second level
)
optim_wrapper = dict(constructor="NoOptimiser")
