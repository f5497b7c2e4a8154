import numpy as np
import pytest

from mmfauna.inference.tracker import Tracker
from mmfauna.results import Pose


def follow(tracker, centres):
    """The identity that each named animal gets in a frame."""
    animals = [
        Pose(species=name, box=np.add((x, y, x, y), (0, 0, 40, 30)), keypoints=None, scores=None)
        for name, (x, y) in centres.items()
    ]
    return {animal.species: animal.identity for animal in tracker.follow(animals)}


@pytest.mark.parametrize("limit", [None, 3])
def test_identities_survive_crossing_flicker_and_any_order(limit):
    tracker, rng = Tracker(limit), np.random.default_rng(0)
    seen = set()
    for step in range(60):
        centres = {"east": (5 * step, 100), "west": (300 - 5 * step, 112), "late": (40, 300)}
        if step < 10 or 30 < step < 36:
            del centres["late"]
        shuffled = {name: rng.normal(centres[name], 1) for name in rng.permutation(list(centres))}
        seen |= follow(tracker, shuffled).items()
    assert sorted(identity for _, identity in seen) == [1, 2, 3]


@pytest.mark.parametrize(("limit", "expected"), [(None, 3), (2, 2)])
def test_an_animal_that_returns_elsewhere_is_new_unless_the_count_is_known(limit, expected):
    tracker = Tracker(limit)
    assert follow(tracker, {"a": (0, 0), "b": (500, 0)}) == {"a": 1, "b": 2}
    assert follow(tracker, {}) == {}
    assert follow(tracker, {"b": (500, 200)}) == {"b": expected}
