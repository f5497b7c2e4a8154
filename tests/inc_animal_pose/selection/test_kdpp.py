import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from inc_animal_pose.selection import default_gamma, kdpp, pose_features, rbf_kdpp
from mmfauna_data.labels import read_labels


def kernel(rows, gamma):
    return np.exp(-gamma * cdist(rows, rows, "sqeuclidean"))


def most_typical(rows):
    return np.linalg.norm(rows - rows.mean(axis=0), axis=1).argmin()


def brute_force(matrix, picks, k):
    while len(picks) < k:
        others = [row for row in range(len(matrix)) if row not in picks]
        sets = [np.ix_([*picks, row], [*picks, row]) for row in others]
        picks.append(others[np.argmax([np.linalg.slogdet(matrix[s])[1] for s in sets])])
    return picks


@pytest.fixture(scope="module")
def horses(data_root):
    animals = read_labels(data_root / "animalpose/train.json").of_species(["horse"]).animals
    return pose_features(*zip(*[(a.keypoints, a.labelled, a.box) for a in animals], strict=True))


@pytest.mark.parametrize("seed", range(8))
def test_picks_equal_brute_force_log_determinant_greedy(seed):
    rows = np.random.default_rng(seed).random((30, 5))
    expected = brute_force(kernel(rows, 1.5), [most_typical(rows)], 15)
    assert rbf_kdpp(rows, 15, 1.5).tolist() == expected


@pytest.mark.parametrize("seed", range(4))
def test_quality_scales_the_kernel(seed):
    rng = np.random.default_rng(seed)
    rows, quality = rng.random((30, 5)), rng.uniform(0.5, 2, 30)
    matrix = quality[:, None] * kernel(rows, 1.5) * quality
    assert rbf_kdpp(rows, 15, 1.5, quality).tolist() == brute_force(matrix, [], 15)


@pytest.mark.parametrize("block", [1, kdpp.BLOCK, 1000])
def test_the_block_size_changes_no_pick(monkeypatch, block):
    monkeypatch.setattr(kdpp, "BLOCK", block)
    rows = np.random.default_rng(0).random((900, 8))
    residual, expected = kernel(rows, default_gamma(rows)), [most_typical(rows)]
    for _ in range(199):
        column = residual[expected[-1]]
        residual = residual - np.outer(column, column / column[expected[-1]])
        expected.append(residual.diagonal().argmax())
    assert rbf_kdpp(rows, 200).tolist() == expected
    copies = rbf_kdpp(np.tile(rows[:150], (6, 1)), 200)
    assert len(set(copies)) == 200 and len(set(copies[:150] % 150)) == 150


@pytest.mark.parametrize("gamma", [None, 0.5, 50, 100])
def test_row_order_does_not_matter_on_real_poses(horses, gamma):
    chosen = horses[rbf_kdpp(horses, 85, gamma)]
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(horses)
        np.testing.assert_array_equal(shuffled[rbf_kdpp(shuffled, 85, gamma)], chosen)


@pytest.mark.parametrize("gamma", [50, 400])
def test_picks_are_exact_where_the_gain_rounds_to_one(gamma):
    mpmath = pytest.importorskip("mpmath")  # PyTorch brings it.
    rows = np.random.default_rng(0).random((14, 8))
    expected = [int(most_typical(rows))]
    with mpmath.workdps(1500):
        exact = [[mpmath.exp(-gamma * d) for d in row] for row in cdist(rows, rows, "sqeuclidean")]
        residual = np.array(exact)
        for _ in range(11):
            column = residual[expected[-1]]
            residual = residual - np.outer(column, column / column[expected[-1]])
            expected.append(int(residual.diagonal().argmax()))
    assert rbf_kdpp(rows, 12, gamma).tolist() == expected


def test_a_large_gamma_is_farthest_point_sampling():
    rows = np.random.default_rng(1).random((300, 6))
    expected = [most_typical(rows)]
    for _ in range(249):
        expected.append(cdist(rows, rows[expected]).min(axis=1).argmax())
    assert rbf_kdpp(rows, 250, 1e9).tolist() == expected


@pytest.mark.parametrize("gamma", [None, 0, 1e-9, 0.5, 100, 1e9])
def test_copies_come_last_and_there_are_exactly_k(gamma):
    rows = np.tile(np.random.default_rng(2).random((25, 4)), (10, 1))
    picks = rbf_kdpp(rows, 240, gamma)
    assert len(set(picks)) == len(picks) == 240
    assert len(set(picks[:25] % 25)) == 25


def test_the_default_gamma_ignores_the_unit_and_the_origin():
    rows = np.random.default_rng(3).random((80, 6))
    assert default_gamma(rows) == pytest.approx(1 / cdist(rows, rows, "sqeuclidean").mean())
    np.testing.assert_array_equal(rbf_kdpp(rows, 30), rbf_kdpp(640 * rows + 1e6, 30))


@pytest.mark.parametrize(
    "options", [{"gamma": -1}, {"gamma": np.nan}, {"quality": [1, 0, 1]}, {"quality": [1]}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rbf_kdpp(np.eye(3), 2, **options)


def test_selection_loads_no_framework():
    code = "import sys, inc_animal_pose.selection; print({'torch', 'mmengine'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
