import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from inc_animal_pose.datasets.crop import Crop
from inc_animal_pose.memory.selectors import RBFKDPP, TypicalKDPP
from inc_animal_pose.selection import default_gamma, imputed_poses, pose_features, typicality

FLIPS = [1, 0, 3, 2, *range(4, 16)]
BOX = np.float32([-50, -50, 50, 50])


def herd(count, rng):
    """(N, 16, 2) poses that face one way, and vary in three ways."""
    modes = rng.normal(0, 3, (3, 16, 2))
    return rng.uniform(-35, 35, (16, 2)) + np.tensordot(rng.normal(size=(count, 3)), modes, 1)


def rows(points, labelled):
    return pose_features(points, labelled, [BOX] * len(points))


@pytest.mark.parametrize("seed", range(3))
def test_imputed_distances_are_those_of_the_whole_poses(seed):
    rng = np.random.default_rng(seed)
    points, labelled = herd(80, rng), rng.random((80, 16)) > 0.2
    whole, gapped = pdist(points.reshape(80, -1)), rows(points, labelled)
    imputed = imputed_poses(gapped)
    assert np.corrcoef(pdist(imputed), whole)[0, 1] > 0.95
    assert np.corrcoef(pdist(gapped), whole)[0, 1] < 0.2
    assert np.allclose(100 * imputed.reshape(80, 16, 2)[labelled], points[labelled])


def test_a_pose_and_its_mirror_image_are_one():
    rng = np.random.default_rng(0)
    points, labelled = herd(30, rng), rng.random((30, 16)) > 0.2
    plain = pdist(imputed_poses(rows(points, labelled), FLIPS))
    points[::2], labelled[::2] = points[::2, FLIPS] * (-1, 1), labelled[::2, FLIPS]
    assert np.allclose(pdist(imputed_poses(rows(points, labelled), FLIPS)), plain)
    assert plain.max() < 0.5 * pdist(imputed_poses(rows(points, labelled))).max()


@pytest.mark.parametrize("count", [1, 2, 60])
def test_typicality_is_the_mean_of_the_kernel(count):
    features = np.random.default_rng(0).normal(size=(count, 5))
    kernel = rbf_kernel(features, gamma=2 * default_gamma(features))
    assert np.allclose(typicality(features), kernel.mean(axis=1))


def crops_of(points, labelled):
    return [Crop("fox", b"", BOX, *pair, "") for pair in zip(points, labelled, strict=True)]


def test_odd_and_badly_labelled_animals_are_not_the_first_exemplars():
    rng = np.random.default_rng(0)
    points, labelled = herd(60, rng), np.ones((60, 16), bool)
    points[:5] = rng.uniform(-50, 50, (5, 16, 2))
    labelled[5:10] = rng.random((5, 16)) > 0.5
    crops = crops_of(points, labelled)
    assert sum(RBFKDPP().pick(crops, 6, seed=0) < 10) >= 4
    assert TypicalKDPP().pick(crops, 6, seed=0).min() >= 10


@pytest.mark.parametrize("flips", [FLIPS, None])
def test_any_few_animals_fill_their_quota(flips):
    rng, selector = np.random.default_rng(0), TypicalKDPP()
    selector.flips = {"fox": flips}
    for count in (1, 2, 3, 9):
        labelled = rng.random((count, 16)) > 0.7
        labelled[:, 0], labelled[:, 9] = True, False
        crops = crops_of(herd(2, rng)[rng.integers(2, size=count)], labelled)
        assert sorted(selector.pick(crops, count, seed=0)) == list(range(count))
