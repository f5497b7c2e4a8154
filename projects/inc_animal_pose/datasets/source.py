"""The label files that a config names, and moving their animals onto a network's outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from inc_animal_pose.run_cache import make_once
from mmfauna_data.errors import UserError
from mmfauna_data.labels import (
    PAPER_KEYPOINTS,
    KeypointMatch,
    Labels,
    Skeleton,
    match_keypoints,
    read_labels,
    split_labels,
)
from mmfauna_data.labels.check import check_labels
from mmfauna_data.progress import notice

#: The share and the seed of the validation split of a single label file.
VAL_FRACTION, SPLIT_SEED = 0.2, 0
#: The arguments of `LabelSource`, which are the settings of a dataset that name its data.
SOURCE_SETTINGS = ("labels", "split", "species", "keypoints", "keypoint_map", "images")


class LabelSource:
    """Labels that are read once, and whose images are opened only for the species asked for.

    Args:
        labels: A label file or project of any format that `read_labels` takes, or what it gave.
        split: "train" or "val". A folder's `train.json` or `val.json` is used where it has both,
            and so are a data set's own parts. Anything else is split by picture.
        species: The species to keep, or the name to give where the file has none.
        keypoints: The names to keep, or "paper" for the paper's 17. By default, all.
        keypoint_map: The file's names to the model's, as a dictionary or a file of one.
        images: The images' folder, if they are not where the format keeps them.
    """

    def __init__(
        self,
        labels: str | Path | Labels,
        split: str | None = None,
        species: Sequence[str] = (),
        keypoints: str | Sequence[str] | None = None,
        keypoint_map: str | Path | Mapping[str, str | None] | None = None,
        images: str | Path | None = None,
    ) -> None:
        if split not in (None, "train", "val"):
            raise UserError(f"The dataset's split must be 'train' or 'val', not {split!r}.")
        self.path = labels.source if isinstance(labels, Labels) else Path(labels)
        self._split = split
        if split and all((self.path / f"{name}.json").is_file() for name in ("train", "val")):
            self.path, self._split = self.path / f"{split}.json", None
        elif split and _may_be_animal_pose(self.path):
            self.path /= "keypoints.json"
        self._species = species
        self._keypoints = keypoints
        self._keypoint_map = Path(keypoint_map) if isinstance(keypoint_map, str) else keypoint_map
        self._images = Path(images) if images else None
        self._identity = repr(vars(self))
        self._given = labels if isinstance(labels, Labels) else None
        self._checked: dict[tuple[str, ...], Labels] = {}

    @cached_property
    def labels(self) -> Labels:
        """The whole file, on the chosen keypoints."""
        labels = self._given or make_once(self._identity, self._read, self._split or "train")
        return with_keypoints(labels, self._keypoints)

    def usable(self, species: Sequence[str]) -> Labels:
        """The usable animals of `species` in this split, after the usual checks."""
        key = (self._identity, *species)
        if key not in self._checked:
            self._checked[key] = make_once(key, self._usable, species)
        return self._checked[key]

    def match(self, species: str, skeleton: Skeleton) -> KeypointMatch:
        """How one species' own keypoints fit `skeleton`. Those that it lacks are ignored."""
        labels, own = self.labels, self.labels.skeleton_of(species)
        pairs = dict(match_keypoints(skeleton, labels.skeleton, self._keypoint_map).pairs)
        in_file = labels.skeleton.keypoints
        if species in labels.own_skeletons:
            in_file = tuple(in_file[index] for index in labels.own_skeletons[species].indices)
        mapping = dict(zip(own.keypoints, map(pairs.get, in_file), strict=True))
        return match_keypoints(skeleton, own, mapping)

    def animals(self, species: Sequence[str], skeleton: Skeleton) -> Labels:
        """The `usable` animals of `species`, on `skeleton`."""
        matches = {name: self.match(name, skeleton) for name in species}
        key = (self._identity, *species, skeleton)
        return make_once(key, on_outputs, self.usable(species), matches, skeleton)

    def _usable(self, species: Sequence[str]) -> Labels:
        usable = checked(self.labels.of_species(species))
        if self._split and not self._has_own_split:
            train, val = split_labels(usable, VAL_FRACTION, SPLIT_SEED)
            return val if self._split == "val" else train
        return usable

    @cached_property
    def _has_own_split(self) -> bool:
        """Whether the data set comes with a validation part, as a YOLO one may."""
        if self.labels.split == "train" and self._split == "train":
            return self._read("val").split == "val"
        return self.labels.split == "val"

    def _read(self, split: str) -> Labels:
        return read_labels(self.path, species=self._species, images=self._images, split=split)


def with_keypoints(labels: Labels, names: str | Sequence[str] | None) -> Labels:
    """Keep the keypoints `names`, the paper's 17 for "paper", or all for None."""
    if not names:
        return labels
    return labels.with_keypoints(PAPER_KEYPOINTS if names == "paper" else names)


def checked(labels: Labels) -> Labels:
    """The usable animals that have a keypoint. What is wrong with the labels is reported."""
    report = check_labels(labels)
    for finding in report.findings:
        notice(f"{labels.source.name}: {finding}")
    report.raise_if_untrainable()
    return report.usable.keeping(a for a in report.usable.animals if a.labelled.any())


def on_outputs(labels: Labels, matches: Mapping[str, KeypointMatch], skeleton: Skeleton) -> Labels:
    """The animals of the species in `matches`, each moved by its match onto `skeleton`.

    Keypoints that `skeleton` lacks are dropped, and so are animals that then have none.
    """
    moves = {}
    for species, match in matches.items():
        own = labels.skeleton_of(species).keypoints
        kept = [name for name in own if match.renames.get(name) in skeleton.keypoints]
        targets = [skeleton.keypoints.index(match.renames[name]) for name in kept]
        moves[species] = [own.index(name) for name in kept], targets
    animals = [
        labels.on_own_skeleton(animal)[0].moved(*moves[animal.species], len(skeleton))
        for animal in labels.animals
        if animal.species in matches
    ]
    moved = replace(labels, skeleton=skeleton, own_skeletons={})
    return moved.keeping(animal for animal in animals if animal.labelled.any())


def _may_be_animal_pose(path: Path) -> bool:
    """Whether it is the published folder, or an absent one, whose message says where to get it."""
    return (path / "keypoints.json").is_file() or not (path.suffix or path.exists())
