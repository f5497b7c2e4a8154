"""The label files that a config names."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from inc_animal_pose.run_cache import shared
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


class LabelSource:
    """Labels that are read once, and whose images are opened only for the species asked for.

    Args:
        labels: A label file or project of any format that `read_labels` takes.
        split: "train" or "val". A folder's `train.json` or `val.json` is used where it has both.
            Anything else, such as a folder's `keypoints.json`, is split by picture.
        species: The species to keep, or the name to give where the file has none.
        keypoints: The names to keep, or "paper" for the paper's 17. By default, all.
        keypoint_map: The file's names to the model's, as a dictionary or a file of one.
        images: The images' folder, if they are not where the format keeps them.
    """

    def __init__(
        self,
        labels: str | Path,
        split: str | None = None,
        species: Sequence[str] = (),
        keypoints: str | Sequence[str] | None = None,
        keypoint_map: str | Path | Mapping[str, str | None] | None = None,
        images: str | Path | None = None,
    ) -> None:
        if split not in (None, "train", "val"):
            raise UserError(f"The dataset's split must be 'train' or 'val', not {split!r}.")
        self.path, self._split = Path(labels), split
        if split and all((self.path / f"{name}.json").is_file() for name in ("train", "val")):
            self.path, self._split = self.path / f"{split}.json", None
        elif split and not self.path.suffix and not _is_project(self.path):
            self.path /= "keypoints.json"
        self._species = species
        self._keypoints = PAPER_KEYPOINTS if keypoints == "paper" else keypoints
        self._keypoint_map = Path(keypoint_map) if isinstance(keypoint_map, str) else keypoint_map
        self._images = Path(images) if images else None
        self._identity = repr(vars(self))

    @cached_property
    def labels(self) -> Labels:
        """The whole file, on the chosen keypoints."""
        read = partial(read_labels, self.path, species=self._species, images=self._images)
        labels = shared(self._identity, read)
        return labels.on(labels.skeleton.subset(self._keypoints)) if self._keypoints else labels

    def match(self, known: Skeleton) -> KeypointMatch:
        """How the file's keypoints fit a model's."""
        return match_keypoints(known, self.labels.skeleton, self._keypoint_map)

    def animals(self, species: Sequence[str], skeleton: Skeleton) -> Labels:
        """The usable animals of `species` in this split, on `skeleton`, after the usual checks."""
        return shared((self._identity, *species, skeleton), self._usable, species, skeleton)

    def _usable(self, species: Sequence[str], skeleton: Skeleton) -> Labels:
        report = check_labels(self.labels.of_species(species))
        for finding in report.findings:
            notice(f"{self.path.name}: {finding}")
        report.raise_if_untrainable()
        usable = report.usable
        if self._split:
            usable = split_labels(usable, VAL_FRACTION, SPLIT_SEED)[self._split == "val"]
        moved = usable.on(skeleton, self.match(skeleton))
        return moved.keeping(animal for animal in moved.animals if animal.labelled.any())


def _is_project(folder: Path) -> bool:
    return any(folder.glob("*.y*ml")) or any(folder.glob("CollectedData*"))
