# Our variant: negative parts start from the false positives that the positive parts leave.
_base_ = "voc_gdpm_6_2.py"

train_cfg = dict(
    recipe=dict(
        negative_init="false_positives", part_rounds=(30, 50, 100), final_rounds=(100, 200, None)
    )
)
