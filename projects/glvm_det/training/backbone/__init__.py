"""The further steps of training a class on backbone features: channels, boxes, calibration."""
