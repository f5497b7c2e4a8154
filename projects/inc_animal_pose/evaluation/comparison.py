"""Matching predicted poses to labelled animals, and comparing two models on them. No torch."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import stdtrit

from inc_animal_pose.evaluation.scores import ScoredAnimal, pooled_pck
from mmfauna_data.labels import Animal

#: A pose is of an animal if its points are on average within this share of the box's longer side.
#: A pose that has head and tail swapped is within it, so it counts as found and as far off.
MATCH_DISTANCE = 0.75
_RESAMPLES = 2000

Animals = Sequence[ScoredAnimal]


def match_poses(animals: Sequence[Animal], poses: NDArray[np.floating]) -> dict[int, int]:
    """Pair one picture's labelled animals with (M, K, 2) poses, at the least total distance.

    Returns:
        The index of the pose of each animal that was found. The other poses are extra.
    """
    costs = np.zeros((len(animals), len(poses)))
    for row, animal in enumerate(animals):
        offsets = (poses - animal.keypoints)[:, animal.labelled]
        side = (animal.box[2:] - animal.box[:2]).max()
        costs[row] = np.linalg.norm(offsets, axis=2).mean(axis=1) / side
    # All pairs that are too far apart cost the same, so that none of them upsets a true pair.
    costs = np.fmin(costs, MATCH_DISTANCE)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {int(row): int(column) for row, column in pairs if costs[row, column] < MATCH_DISTANCE}


def change_interval(before: Animals, after: Animals) -> tuple[float, float] | None:
    """A 95% interval for the change in PCK on the same animals. None for a single picture."""
    return mean_change_interval([(before, after)])


def mean_change_interval(seeds: Sequence[tuple[Animals, Animals]]) -> tuple[float, float] | None:
    """The same for the mean change over seeds, each of which is scored before and after.

    Its width is a standard error times Student's t: plain percentiles would be far too narrow for
    a few pictures or seeds. The error joins that of a paired bootstrap over pictures with that over
    seeds, and the degrees of freedom are Welch's. Chance that both share counts twice.
    """
    totals: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for before, after in seeds:
        for old, new in zip(before, after, strict=True):
            totals[old.key] += int(new.correct.sum()) - int(old.correct.sum()), old.labelled.sum()
    gained, points = np.array(list(totals.values())).T
    count = len(points)
    if count < 2:
        return None
    draws = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    resampled = 100 * gained[draws].sum(axis=1) / points[draws].sum(axis=1)
    # A few pictures can all change alike by chance, so the error is at least one point's worth.
    variances = [(max(resampled.var() * count / (count - 1), (100 / points.sum()) ** 2), count - 1)]
    changes = np.array([pooled_pck(after) - pooled_pck(before) for before, after in seeds])
    if len(seeds) > 1:
        variances.append((changes.var(ddof=1) / len(seeds), len(seeds) - 1))
    total = sum(variance for variance, _ in variances)
    degrees = total**2 / sum(variance**2 / own for variance, own in variances)
    change, reach = changes.mean(), stdtrit(degrees, 0.975) * np.sqrt(total)
    return max(float(change - reach), -100.0), min(float(change + reach), 100.0)
