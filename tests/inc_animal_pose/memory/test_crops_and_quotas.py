from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inc_animal_pose.datasets.crop import CropSquare, cut_crops
from inc_animal_pose.memory.selectors import RBFKDPP, poses_of
from inc_animal_pose.memory.store import Memory, divide_budget
from inc_animal_pose.selection import rbf_kdpp
from mmfauna_data.labels import read_labels


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 60), st.lists(st.integers(0, 30), min_size=1, max_size=6))
def test_sharing_is_dealing_one_place_at_a_time(budget, counts):
    quotas = divide_budget(budget, dict(enumerate(counts)))
    dealt = [0] * len(counts)
    for _ in range(min(budget, sum(counts))):
        dealt[min((n, i) for i, n in enumerate(dealt) if n < counts[i])[1]] += 1
    assert sorted(quotas.values()) == sorted(dealt)
    assert all(quotas[index] <= count for index, count in enumerate(counts))


@pytest.mark.parametrize("resolution", [400, 100, 37, 12])
@pytest.mark.parametrize("box", [(40, 60, 240, 150), (-30, 10, 150, 290)])
def test_a_window_moves_points_with_the_pixels(resolution, box):
    ys, xs = np.mgrid[:300, :280]
    point = np.array([101.3, 118.6])
    blob = 255 * np.exp(-((xs - point[0]) ** 2 + (ys - point[1]) ** 2) / 800)
    window = CropSquare.around(np.float32(box), resolution)
    cut = window.cut(np.dstack([blob] * 3).round().astype(np.uint8))[..., 0].astype(float)
    centre = (np.mgrid[: len(cut), : len(cut)] * cut).sum(axis=(1, 2))[::-1] / cut.sum()
    assert cut.shape == (window.size, window.size)
    assert np.abs(centre - window.inward(point)).max() < 0.15
    assert np.allclose(window.outward(window.inward(point)), point, atol=1e-3)


def test_beyond_the_picture_is_black():
    cut = CropSquare.around(np.float32([0, 0, 20, 10]), 64).cut(np.full((10, 20, 3), 200, np.uint8))
    assert Counter(cut[..., 0].ravel().tolist()) == {200: 200, 0: 700}


def test_old_species_shrink_to_their_first_picks(quadrupeds):
    crops = cut_crops(read_labels(quadrupeds / "train.json"), 64)
    foxes, zebras = ([c for c in crops if c.species == name] for name in ("fox", "zebra"))
    first = RBFKDPP().select(Memory(), foxes, {"fox": 8}, seed=0)
    memory = Memory(tuple(first), {"fox": 12})
    second = RBFKDPP().select(memory, zebras, {"fox": 4, "zebra": 4}, seed=0)
    assert second == [g[i] for g in (foxes, zebras) for i in rbf_kdpp(poses_of(g), 4)]
