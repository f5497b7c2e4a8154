"""Find labels that can't be meant, from the points alone.

Each test compares an animal with the others of its species. It is set to stay silent on sound
labels, so it finds gross slips and not small errors.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.boxes import distance_outside
from mmfauna_data.labels.model import Labels
from mmfauna_data.labels.names import same_spellings, sided_pairs, spelling
from mmfauna_data.labels.notes import Notes

#: A point is far from its box when it is outside by this share of the box's longer side.
_FAR_FROM_BOX = 0.5
#: A point is far from its animal when the gap is this many usual animal sizes over the usual gap.
_FAR_FROM_ANIMAL = 1.0
#: A species is filmed at one scale if its animals' sizes typically differ by less than this share.
_ONE_SCALE = 0.2
#: Left and right are compared only if they vary by less than this share of their distance.
_STEADY_PAIR = 0.3
#: A pose fits another if what is left after aligning them is under this share of its spread.
_GOOD_FIT = 0.3
#: Two poses in a picture are one animal if their points differ by this share of its size.
_SAME_ANIMAL = 0.02
#: With fewer animals than this, nothing is usual.
_ENOUGH = 3

#: (N, K) the points of N animals as x + iy, NaN where unlabelled.
_Poses = NDArray[np.complex128]


def note_implausible(labels: Labels, notes: Notes) -> None:
    """Add the findings on `labels`, each of whose animals has a labelled point."""
    notes.add("Names that may be one name spelled two ways", *_similar_species(labels.species))
    for species in labels.species:
        own = labels.of_species([species])
        poses = np.stack([animal.points for animal in own.animals]).astype(float) @ (1, 1j)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)  # The median of no points is NaN.
            notes.add("Points far outside their box", *_far_from_box(own))
            notes.add("Points far from the rest of their animal", *_far_from_animal(own, poses))
            notes.add("Animals whose left and right look mirrored", *_mirrored(own, poses))
            notes.add("Animals with every point on one spot", *_collapsed(own, poses))
            notes.add("Animals that are labelled twice", *_repeated(own, poses))
        notes.add("Names that may be one name spelled two ways", *_similar_keypoints(own, poses))
        notes.add("Flip pairs that contradict the names", *_odd_flip_pairs(own))


def _far_from_box(labels: Labels) -> Iterator[str]:
    for animal in labels.animals:
        if animal.boxed:
            limit = _FAR_FROM_BOX * (animal.box[2:] - animal.box[:2]).max()
            for index in np.flatnonzero(distance_outside(animal.points, animal.box) > limit):
                yield f"{labels.skeleton.keypoints[index]} in {animal.picture.name}"


def _sizes(poses: _Poses) -> NDArray[np.float64]:
    """(N,) the diagonal of the box around each animal's points."""
    width, height = (np.nanmax(v, axis=1) - np.nanmin(v, axis=1) for v in (poses.real, poses.imag))
    return np.asarray(np.hypot(width, height))


def _at_one_scale(poses: _Poses) -> bool:
    sizes = _sizes(poses)
    return bool(np.median(np.abs(sizes / np.median(sizes) - 1)) < _ONE_SCALE)


def _far_from_animal(labels: Labels, poses: _Poses) -> Iterator[str]:
    """The gap to the nearest other point must be unusual in pixels, and for this animal's size.

    A wide gap may only mean that the points between are hidden, so the animal must have most of
    its points. Where sizes vary, as in photographs, both tests are stricter.
    """
    if len(poses) < _ENOUGH or poses.shape[1] < 2:
        return
    usual_size, one_scale = np.median(_sizes(poses)), _at_one_scale(poses)
    counts = np.isfinite(poses).sum(axis=1)
    for index, name in enumerate(labels.skeleton.keypoints):
        others = np.delete(poses, index, axis=1)
        gaps = np.nanmin(np.abs(others - poses[:, [index]]), axis=1)
        shares = gaps / _sizes(others)
        far = gaps > np.nanmedian(gaps) + _FAR_FROM_ANIMAL * usual_size
        if not one_scale:
            far &= (shares > max(2, 3 * np.nanmedian(shares))) & (counts >= 0.75 * counts.max())
        elif poses.shape[1] > 2:
            far &= (shares > max(1, 2 * np.nanmedian(shares))) & (counts > counts.max() / 2)
        for row in np.flatnonzero(far):
            yield f"{name} in {labels.animals[row].picture.name}"


def _mirrored(labels: Labels, poses: _Poses) -> Iterator[str]:
    """Seen from above or below, a species' left is always on the same side of its body's axis.

    The animals are aligned by the points that a swap does not move: those on the midline, and the
    middle of each pair. Nothing is said of views from all sides, or of pairs that swing about.
    """
    names = labels.skeleton.keypoints
    pairs = labels.skeleton.flip_pairs or sided_pairs(names)
    if not pairs or len(poses) < _ENOUGH:
        return
    left, right = ([names.index(pair[side]) for pair in pairs] for side in (0, 1))
    middles = (poses[:, left] + poses[:, right]) / 2
    turns, errors = _align(np.hstack([np.delete(poses, left + right, axis=1), middles]))
    # Photographs must nearly all fit before they are taken for views from one side.
    if np.mean(errors < _GOOD_FIT) < (0.6 if _at_one_scale(poses) else 0.9):
        return
    across = (poses[:, left] - poses[:, right]) * turns[:, None]
    across[~(errors < _GOOD_FIT)] = complex(np.nan, np.nan)
    usual = np.nanmedian(across.real, axis=0) + 1j * np.nanmedian(across.imag, axis=0)
    relative = across / usual  # About 1 for a usual pair, and -1 for a swapped one.
    steady = np.nanquantile(np.abs(relative - 1), 0.5, axis=0, method="lower") < _STEADY_PAIR
    steady &= np.isfinite(relative).sum(axis=0) >= _ENOUGH
    swapped = steady & (np.abs(relative + 1) < 0.75)
    for row in np.flatnonzero(swapped.any(axis=1)):
        shown = ", ".join("/".join(pairs[index]) for index in np.flatnonzero(swapped[row])[:2])
        yield f"{labels.animals[row].picture.name} ({shown})"


def _align(shapes: _Poses) -> tuple[np.ndarray, np.ndarray]:
    """Fit the shapes to a typical one among the most complete. Return what `_fit` does."""
    complete = np.argsort(-np.isfinite(shapes).sum(axis=1), kind="stable")[:9]
    fits = [_fit(shapes, shapes[index]) for index in complete]
    return max(fits, key=lambda fit: np.sum(fit[1] < _GOOD_FIT))


def _fit(shapes: _Poses, model: NDArray[np.complex128]) -> tuple[np.ndarray, np.ndarray]:
    """Procrustes' fit to a (K,) model: (N,) factors, and errors as shares of the model's spread."""
    both = np.isfinite(shapes + model)
    source, target = (np.where(both, points, np.nan) for points in (shapes, model))
    source, target = (v - np.nanmean(v, axis=1, keepdims=True) for v in (source, target))
    turns = np.nansum(source.conj() * target, axis=1) / np.nansum(np.abs(source) ** 2, axis=1)
    residual = np.sum(np.abs(source * turns[:, None] - target) ** 2, axis=1, where=both)
    return turns, np.sqrt(residual / np.nansum(np.abs(target) ** 2, axis=1))


def _collapsed(labels: Labels, poses: _Poses) -> Iterator[str]:
    for row in np.flatnonzero((_sizes(poses) < 1.5) & (np.isfinite(poses).sum(axis=1) > 2)):
        yield labels.animals[row].picture.name


def _repeated(labels: Labels, poses: _Poses) -> Iterator[str]:
    rows = {animal: row for row, animal in enumerate(labels.animals)}
    limits = _SAME_ANIMAL * _sizes(poses)
    for picture, animals in labels.by_picture().items():
        own = [rows[animal] for animal in animals]
        for count, row in enumerate(own[1:], 1):
            distances = np.abs(poses[own[:count]] - poses[row])
            comparable = np.isfinite(distances).sum(axis=1) > 1
            if (comparable & (np.nanmax(distances, axis=1) <= limits[row])).any():
                yield picture.name


def _similar_species(names: Sequence[str]) -> Iterator[str]:
    for first, second in combinations(names, 2):
        if spelling(first) == spelling(second) or _one_slip_apart(first, second):
            yield f"{first!r} and {second!r}"


def _similar_keypoints(labels: Labels, poses: _Poses) -> Iterator[str]:
    """Names that differ only in spelling, or by a slip of the keys if no animal has both."""
    names = labels.skeleton.keypoints
    for group in same_spellings(names):
        yield " and ".join(map(repr, group))
    labelled = np.isfinite(poses).astype(np.float32)
    together = labelled.T @ labelled
    for first, second in np.argwhere(np.triu(together == 0, 1)):
        a, b = spelling(names[first]), spelling(names[second])
        both_used = together[first, first] and together[second, second]
        if both_used and (a.side, a.end) == (b.side, b.end) and _one_slip_apart(a.part, b.part):
            yield f"{names[first]!r} and {names[second]!r}"


def _one_slip_apart(first: str, second: str) -> bool:
    """Whether a letter is missing or letters trade places. A changed one makes another word."""
    first, second = sorted((re.sub(r"\d", "", name) for name in (first, second)), key=len)
    if len(first) == len(second):
        return first != second and sorted(first) == sorted(second)
    kept = sum(block.size for block in SequenceMatcher(a=first, b=second).get_matching_blocks())
    return kept == len(first) == len(second) - 1 and len(second) > 3


def _odd_flip_pairs(labels: Labels) -> Iterator[str]:
    named = {frozenset(pair) for pair in sided_pairs(labels.skeleton.keypoints)}
    sided = frozenset().union(*named)
    for pair in labels.skeleton.flip_pairs or ():
        if frozenset(pair) not in named and sided & set(pair):
            yield "/".join(pair)
