"""How far AP would move on another sample of images: percentile bootstrap intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glvm_det.evaluation.voc_ap import Matches, average_precision

#: A kind of AP, of one class's matches with each image repeated as often as the second says.
Measure = Callable[[Matches, NDArray[np.integer]], float]


class Interval(NamedTuple):
    """A measured value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f} to {self.high:.1f})"


def ap_interval(
    classes: Sequence[Matches],
    samples: int = 1000,
    seed: int = 0,
    measure: Measure = average_precision,
) -> Interval:
    """The mean AP of classes that were scored on the same images."""
    return _bootstrap(lambda repeats: _mean_ap(classes, repeats, measure), classes, samples, seed)


def gain_interval(
    ours: Sequence[Matches],
    baseline: Sequence[Matches],
    samples: int = 1000,
    seed: int = 0,
    measure: Measure = average_precision,
) -> Interval:
    """Our mean AP minus the baseline's. Both see the same resampled images, so it is paired."""
    return _bootstrap(
        lambda repeats: _mean_ap(ours, repeats, measure) - _mean_ap(baseline, repeats, measure),
        [*ours, *baseline],
        samples,
        seed,
    )


def _mean_ap(classes: Sequence[Matches], repeats: NDArray[np.integer], measure: Measure) -> float:
    """A class with no object in the sample has no AP, and is left out."""
    scores = [measure(one, repeats) for one in classes if repeats @ one.objects]
    return float(np.mean(scores)) if scores else np.nan


def _bootstrap(
    statistic: Callable[[NDArray[np.integer]], float],
    classes: Sequence[Matches],
    samples: int,
    seed: int,
) -> Interval:
    count, *others = {len(one.objects) for one in classes}
    if others:
        raise ValueError("The detections to compare must come from the same images.")
    random = np.random.default_rng(seed)
    values = [
        statistic(np.bincount(random.integers(count, size=count), minlength=count))
        for _ in range(samples)
    ]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return Interval(statistic(np.ones(count, np.intp)), float(low), float(high))
