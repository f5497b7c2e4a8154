"""Taking a step's labels in: newer labels replace older ones, and some pictures are held out."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from inc_animal_pose.datasets.crop import Crop, cut_crops, whole_pictures
from inc_animal_pose.datasets.framing import as_scored
from inc_animal_pose.datasets.pipeline import resolution
from inc_animal_pose.engine.neighbours import held_out_near, is_near_trained, with_frames
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import Description
from mmfauna_data.fingerprint import Fingerprint, FingerprintIndex
from mmfauna_data.images import decode_image
from mmfauna_data.labels import Animal, Labels, Picture, Skeleton, split_labels
from mmfauna_data.labels.notes import Notes
from mmfauna_data.progress import notice

#: The share of a species' pictures that is held out, if it has `ENOUGH_PICTURES`.
HELD_OUT_SHARE, ENOUGH_PICTURES = 0.1, 20
#: About this many animals of a species are enough, if they are in `FEWEST_PICTURES` or more.
ENOUGH_ANIMALS, FEWEST_PICTURES = 24, 5
#: The most fingerprints that are kept of a species with no held-out pictures.
_MOST_FINGERPRINTS = 200

_HELD_OUT = "Pictures that are held out for scoring, with the labels given here, and not trained on"
_ALL_RELEASED = "Held-out pictures that are trained on from now on, as no others were given"
_NEIGHBOURS_RELEASED = "Frames that are no longer held out, as newly labelled ones are near them"


@dataclass(frozen=True)
class StoredPicture(Picture):
    """A held-out image. Crops that came from one picture have one `name`. See `Crop.scale`."""

    image: bytes = field(default=b"", repr=False)
    scale: float | None = None

    def read(self) -> NDArray[np.uint8]:
        return decode_image(self.image)

    def _measure(self) -> tuple[int, int]:
        return self.fingerprint.size


class _PictureIndex:
    """Recognises the pictures of some labels by what a model folder stores of a picture."""

    def __init__(self, labels: Labels) -> None:
        self._animals = labels.by_picture()
        self._pictures = labels.pictures
        self._index = FingerprintIndex(picture.fingerprint for picture in labels.pictures)
        self._format_1: dict[str, list[Picture]] = {}
        for picture in labels.pictures:
            digest = hashlib.sha256(picture.overview[1].tobytes()).hexdigest()[:16]
            self._format_1.setdefault(digest, []).append(picture)

    def find(self, stored: Iterable[str]) -> list[Picture]:
        """The pictures that are the same as any of the `stored` ones."""
        found = []
        for text in dict.fromkeys(stored):
            try:
                found += [self._pictures[i] for i in self._index.find(Fingerprint.from_text(text))]
            except ValueError:
                found += self._format_1.get(text, [])
        return found

    def relabelled(self, crop: Crop) -> list[Animal]:
        """The animals that the labels give for the crop's picture and species, if any."""
        for picture in self.find([crop.picture]):
            if animals := [a for a in self._animals[picture] if a.species == crop.species]:
                return animals
        return []


def take_in(
    learned: Learned, labels: Labels, val: Labels | None, seed: int
) -> tuple[Learned, Labels]:
    """Bring the memory and the held-out animals up to date. Return them, and what to train on.

    `labels` and `val` are on the skeleton of `learned`. With `val`, all of `labels` is trained on.
    """
    index, notes = _PictureIndex(labels), Notes()
    barred = index.find(crop.picture for crop in learned.held_out) if val is None else []
    # What a person has labelled is learned, so it is the held-out neighbour that gives way.
    near = held_out_near(learned, set(labels.pictures).difference(barred))
    notes.add(_NEIGHBOURS_RELEASED, *sorted(set(near.values())))
    learned = replace(learned, held_out=tuple(c for c in learned.held_out if c not in near))

    if val is None:
        held_out, training = _from_labels(learned, labels, index, seed, notes)
    else:
        held_out, training = _from_validation(learned, val, index, seed), labels
    for sentence in notes.sentences():
        notice(sentence)

    exemplars = tuple(crop for crop in learned.memory.crops if not index.relabelled(crop))
    memory = replace(learned.memory, crops=exemplars)
    learned = replace(learned, memory=memory, held_out=tuple(held_out))
    source = index if val is None else _PictureIndex(val)
    given = {crop: picture for crop in held_out for picture in source.find([crop.picture])[:1]}
    return _noting(with_frames(learned, training.pictures, given), labels, training), training


def label_digest(animal: Animal) -> str:
    """Identifies an animal's labelled points, whatever its picture's file or its species."""
    points = np.rint(animal.keypoints[animal.labelled] * 10).astype("<i8")
    return hashlib.sha256(points.tobytes()).hexdigest()[:12]


def few_pictures(labels: Labels, seed: int) -> Labels:
    """Random whole pictures of one species' labels, until they hold enough animals to score."""
    groups = list(labels.by_picture().values())
    chosen: set[Animal] = set()
    for count, index in enumerate(np.random.default_rng(seed).permutation(len(groups))):
        if len(chosen) >= ENOUGH_ANIMALS and count >= FEWEST_PICTURES:
            break
        chosen.update(groups[index])
    return labels.keeping(animal for animal in labels.animals if animal in chosen)


def as_labels(crops: Sequence[Crop], skeleton: Skeleton) -> Labels:
    """Held-out animals as labels, in pictures that need no file."""
    source, animals = Path("held-out"), []
    for crop in crops:
        name = hashlib.sha256(crop.picture.encode()).hexdigest()[:16]
        picture = StoredPicture(source, name, image=crop.image, scale=crop.scale)
        facts = crop.box, crop.keypoints, crop.labelled, crop.boxed, crop.individual
        animals.append(Animal(picture, crop.species, *facts))
    pictures = dict.fromkeys(animal.picture for animal in animals)
    return Labels(source, skeleton, tuple(pictures), tuple(animals))


def _noting(learned: Learned, labels: Labels, training: Labels) -> Learned:
    """Note which labels the network has been given, and which pictures it is trained on."""
    trained_on, digests = {}, {}
    for name in learned.description.species:
        given = [label_digest(animal) for animal in labels.animals if animal.species == name]
        digests[name] = sorted({*learned.label_digests.get(name, ()), *given})
        if all(crop.species != name for crop in learned.held_out):
            pictures = dict.fromkeys(a.picture for a in training.animals if a.species == name)
            texts = [picture.fingerprint.to_text() for picture in pictures]
            texts += learned.trained_on.get(name, ())
            trained_on[name] = list(dict.fromkeys(texts))[:_MOST_FINGERPRINTS]
    return replace(learned, trained_on=trained_on, label_digests=digests)


def _spared(labels: Labels, seed: int) -> Labels:
    """The part of one species' labels to hold out, which is none of too few pictures."""
    pictures = len(labels.pictures)
    if pictures < ENOUGH_PICTURES:
        return labels.keeping(())
    enough = max(ENOUGH_ANIMALS / len(labels.animals), FEWEST_PICTURES / pictures)
    return split_labels(labels, min(HELD_OUT_SHARE, enough), seed)[1]


def _stored(labels: Labels, description: Description) -> list[Crop]:
    """The animals as they are kept for scoring: with all the pixels that `predict` would use."""
    labels = as_scored(labels, description.needs_boxes)
    if not description.needs_boxes:
        return whole_pictures(labels)
    boxed = labels.keeping(animal for animal in labels.animals if animal.boxed)
    unboxed = labels.keeping(animal for animal in labels.animals if not animal.boxed)
    size = resolution(description.recipe["val_dataloader"]["dataset"]["pipeline"])
    return [*cut_crops(boxed, size), *whole_pictures(unboxed)]


def _corrected(
    held_out: Sequence[Crop], labels: Labels, index: _PictureIndex, description: Description
) -> list[Crop]:
    """The held-out animals, with those of any picture in `labels` as they are labelled there."""
    newer = {crop: index.relabelled(crop) for crop in held_out}
    replacements = dict.fromkeys(animal for animals in newer.values() for animal in animals)
    kept = [crop for crop in held_out if not newer[crop]]
    return kept + _stored(labels.keeping(replacements), description)


def _from_labels(
    learned: Learned, labels: Labels, index: _PictureIndex, seed: int, notes: Notes
) -> tuple[list[Crop], Labels]:
    """The held-out animals, with some of each species that has none, and the labels to train on."""
    held_out = _corrected(learned.held_out, labels, index, learned.description)
    for name in labels.species:
        if all(crop.species != name for crop in held_out):
            unseen = _never_trained(learned, labels, index, name)
            held_out += _stored(_spared(unseen, seed), learned.description)

    # A picture is barred for every species, as its animal may come again under another name.
    barred = set(index.find(crop.picture for crop in held_out))
    trainable = {animal.species for animal in labels.animals if animal.picture not in barred}
    released = {animal.picture for animal in labels.animals if animal.species not in trainable}
    held_out = [crop for crop in held_out if released.isdisjoint(index.find([crop.picture]))]
    barred = set(index.find(crop.picture for crop in held_out))
    notes.add(_ALL_RELEASED, *(picture.name for picture in labels.pictures if picture in released))
    notes.add(_HELD_OUT, *(picture.name for picture in labels.pictures if picture in barred))
    return held_out, labels.keeping(a for a in labels.animals if a.picture not in barred)


def _never_trained(learned: Learned, labels: Labels, index: _PictureIndex, species: str) -> Labels:
    """The labels of `species` in the pictures that no earlier step trained on, or near."""
    earlier = [crop.picture for crop in learned.memory.crops]
    earlier += [picture for pictures in learned.trained_on.values() for picture in pictures]
    trained = set(index.find(earlier))
    own = [animal for animal in labels.animals if animal.species == species]
    if digests := set(learned.label_digests.get(species, ())):
        trained.update(animal.picture for animal in own if label_digest(animal) in digests)
        trained.update(picture for picture in labels.pictures if is_near_trained(learned, picture))
    return labels.keeping(animal for animal in own if animal.picture not in trained)


def _from_validation(learned: Learned, val: Labels, index: _PictureIndex, seed: int) -> list[Crop]:
    """Release what is now trained on, and keep a few of `val` for each species that has none."""
    val_index = _PictureIndex(val)
    in_labels = {a for a in val.animals if index.find([a.picture.fingerprint.to_text()])}
    if in_labels:
        notice(f"{len(in_labels)} validation animals are in pictures that are also trained on.")
    untrained = [crop for crop in learned.held_out if not index.find([crop.picture])]
    held_out = _corrected(untrained, val, val_index, learned.description)
    remembered = set(val_index.find(crop.picture for crop in learned.memory.crops))
    for name in val.species:
        if all(crop.species != name for crop in held_out):
            own = [a for a in val.animals if a.species == name and a not in in_labels]
            unseen = val.keeping(a for a in own if a.picture not in remembered)
            held_out += _stored(few_pictures(unseen, seed), learned.description)
    return held_out
