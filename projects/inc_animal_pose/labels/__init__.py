"""Skeletons and label files, normalised once on the way in. No torch, no MMEngine."""

from inc_animal_pose.labels.known import PAPER_KEYPOINTS
from inc_animal_pose.labels.matching import KeypointMatch, match_keypoints
from inc_animal_pose.labels.model import UNNAMED, Animal, Labels, box_around
from inc_animal_pose.labels.names import species_name
from inc_animal_pose.labels.pictures import Picture
from inc_animal_pose.labels.reading import read_labels
from inc_animal_pose.labels.skeleton import Skeleton
from inc_animal_pose.labels.splitting import split_labels

__all__ = [
    "PAPER_KEYPOINTS",
    "UNNAMED",
    "Animal",
    "KeypointMatch",
    "Labels",
    "Picture",
    "Skeleton",
    "box_around",
    "match_keypoints",
    "read_labels",
    "species_name",
    "split_labels",
]
