"""Skeletons and label files, normalised once on the way in. No torch, no MMEngine."""

from mmfauna_data.labels.known import PAPER_KEYPOINTS
from mmfauna_data.labels.matching import KeypointMatch, match_keypoints
from mmfauna_data.labels.model import Animal, IgnoredBox, Labels
from mmfauna_data.labels.names import UNNAMED, species_name
from mmfauna_data.labels.read import read_labels
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.labels.split import split_labels
from mmfauna_data.pictures import Picture

__all__ = [
    "PAPER_KEYPOINTS",
    "UNNAMED",
    "Animal",
    "IgnoredBox",
    "KeypointMatch",
    "Labels",
    "Picture",
    "Skeleton",
    "match_keypoints",
    "read_labels",
    "species_name",
    "split_labels",
]
