"""Predicted poses, and the files that they are saved as."""

from mmfauna.results.model import Found, Pose, Prediction, Results
from mmfauna.results.saving import check_destination

__all__ = ["Found", "Pose", "Prediction", "Results", "check_destination"]
