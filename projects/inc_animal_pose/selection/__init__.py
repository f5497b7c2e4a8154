"""Choosing exemplars: arrays in, row indices out. Nothing here loads torch or MMEngine."""

from .baselines import greedy_balance, herding, nearest_to_mean, random_subset, reservoir
from .imputation import imputed_poses
from .kdpp import default_gamma, rbf_kdpp, typicality
from .linear import clustered_kdpp
from .rows import pose_features

__all__ = [
    "clustered_kdpp",
    "default_gamma",
    "greedy_balance",
    "herding",
    "imputed_poses",
    "nearest_to_mean",
    "pose_features",
    "random_subset",
    "rbf_kdpp",
    "reservoir",
    "typicality",
]
