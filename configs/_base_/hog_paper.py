# Training on HOG as the GLVM paper has it, where that differs from our default recipe.
_base_ = ["hog_training.py"]

train_cfg = dict(
    recipe=dict(
        # Section 7: negative parts are cut from the root, at the same time as the positive ones.
        negative_init="root",
        part_rounds=(),
        final_rounds=(30, 50, 100, 100, 200, None),
        # Equations 8 and 18: one hinge on the best component at each background position.
        max_over_components=True,
        box_regression=False,
    )
)
