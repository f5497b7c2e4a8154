"""Predicted poses, and the files that they are saved as."""

from mmfauna.results.model import Found, Pose, Prediction
from mmfauna.results.saving import Results, check_destination

__all__ = ["Found", "Pose", "Prediction", "Results", "check_destination"]
