"""Where boxes come from: a label file, a detector, the pose model itself, or the whole frame."""
