# Our variant of what section 6 sketches: the best of two negative components is subtracted.
# They start from clusters of the false positives.
_base_ = "voc_gdpm_6_2.py"

train_cfg = dict(recipe=dict(negative_components=2))
