"""Heads, losses and codecs for MMPose's estimator."""
