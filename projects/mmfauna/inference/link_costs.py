"""What it costs to take a pose for an animal that was seen before, by motion and by its looks.

Costs are negative log-likelihood ratios, so they add up. Points are complex numbers, x + iy.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmfauna.results import Pose

#: The cost of a pose that continues nothing. No link that costs more is made by motion.
NEW_TRACK_COST = 15.0
#: In body lengths: how far a point is from where it was expected, at the least.
MIN_NOISE = 0.03
#: An animal's appearance is the mean over about this many of its latest poses.
APPEARANCE_MEMORY = 100
#: An unseen animal is expected to slow down and stop within about this many frames.
_COASTING_FRAMES = 10
_MAX_APPEARANCE_COST = 3.0
_MIN_WEIGHT = 1e-4


class Motion(NamedTuple):
    """Where an animal was seen, and how it was moving.

    Attributes:
        points: (K,) in pixels, with their (K,) `weights`.
        centre: Of its box.
        size: Its body length, in pixels.
        velocity: In pixels a frame. None for an animal that was seen only once.
    """

    frame: int
    points: np.ndarray
    weights: np.ndarray
    centre: complex
    size: float
    velocity: complex | None = None

    def shift(self, frame: int) -> complex:
        """How far it should have moved by `frame`."""
        gap = frame - self.frame
        return (self.velocity or 0j) * gap / (1 + (gap - 1) / _COASTING_FRAMES)


def motion_of(pose: Pose, frame: int) -> Motion:
    """A pose as a motion with no velocity yet. A point that is NaN stands at the centre."""
    left, top, right, bottom = pose.box.tolist()
    centre = complex(left + right, top + bottom) / 2
    # A copy, since a view would keep the whole block of poses in memory.
    points = np.array(pose.keypoints, np.float32, order="C").view(np.complex64).ravel()
    weights = pose.scores * pose.scores + _MIN_WEIGHT
    if not math.isfinite(abs(points.dot(weights))):
        placed = np.isfinite(points * weights)
        points, weights = np.where(placed, points, centre), np.where(placed, weights, _MIN_WEIGHT)
    return Motion(frame, points, weights, centre, max(right - left, bottom - top, 1))


def motion_costs(earlier: Sequence[Motion], now: Sequence[Motion], noise: float) -> np.ndarray:
    """The cost of each earlier motion going on as each of one frame's, (earlier, now).

    A keypoint's distance from its expected place follows Student's t, so that a few wild points
    do not break a track. Its spread grows with the animal's speed and the time it was unseen.

    Args:
        noise: The recording's usual distance from the expected place, in body lengths.
    """
    frame = now[0].frame
    expected, scales, offsets = [], [], []
    for motion in earlier:
        gap = frame - motion.frame
        speed = 6 * noise if motion.velocity is None else abs(motion.velocity) / motion.size
        spread = (noise + 0.3 * speed) * gap**0.75
        expected.append(motion.points + motion.shift(frame))
        scales.append([[1 / (spread * motion.size)]])
        offsets.append([2 * math.log(spread / MIN_NOISE) + 1.5 * math.log(gap)])
    distances = np.abs(np.array(expected)[:, None] - np.array([m.points for m in now]))
    distances *= np.array(scales, np.float32)
    weights = np.array([m.weights for m in earlier])[:, None] * np.array([m.weights for m in now])
    surprise = np.vecdot(np.log1p(distances * distances), weights) / weights.sum(axis=2)
    return 2 * surprise + np.array(offsets)


class AppearanceModel:
    """Learns from a recording how well appearance tells its animals apart.

    The similarities of a pose to its own track, and to the other tracks, are taken to be two
    Gaussians of one variance. Where they coincide, appearance costs nothing and decides nothing.
    """

    def __init__(self) -> None:
        self._moments = np.zeros((2, 3))
        self._slope = self._midpoint = 0.0

    @property
    def is_useful(self) -> bool:
        return self._slope > 0

    def learn(self, same: np.ndarray, different: np.ndarray) -> None:
        """Add similarities between poses and tracks that motion left no doubt about."""
        self._moments += [(len(s), s.sum(), s.dot(s)) for s in (same, different)]
        counts, sums, squares = self._moments.T
        if counts.min() < 10:
            return
        means = sums / counts
        variance = float((squares / counts - means**2).mean()) + 1e-9
        # Two standard errors are taken off, so that chance earns no trust.
        separation = means[0] - means[1] - 2 * math.sqrt(variance * (1 / counts).sum())
        self._slope, self._midpoint = max(separation, 0) / variance, means.mean()

    def costs(self, similarities: np.ndarray) -> np.ndarray:
        """The cost of each similarity for one pose. It is negative where they look alike."""
        costs = self._slope * (self._midpoint - similarities)
        return np.minimum(np.maximum(costs, -_MAX_APPEARANCE_COST), _MAX_APPEARANCE_COST)


class NameTrust:
    """Learns from a recording how far to believe the names that its poses look like.

    Two animals in one frame can't have one name. A network that knows them seldom says that they
    do, and one that guesses says so as often as chance has it.
    """

    def __init__(self) -> None:
        self._votes: Counter[str] = Counter()
        self._pairs = self._clashes = 0

    def learn(self, names: Sequence[str]) -> None:
        """Add the likeliest name of each pose in a frame."""
        self._votes.update(names)
        self._pairs += len(names) * (len(names) - 1)
        self._clashes += sum(map(names.count, names)) - len(names)

    @property
    def trust(self) -> float:
        """From nearly 0 to 1. It is 1 until there is something to go by."""
        chance = sum(votes**2 for votes in self._votes.values()) / max(self._votes.total(), 1) ** 2
        return max(1 - self._clashes / (chance * self._pairs + 5), 0.02)
