from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import ortho_group
from sklearn.linear_model import LogisticRegression

from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.evaluation.voc_ap import ScoredBoxes
from glvm_det.features.resampling import resampled_pyramid
from glvm_det.parts.model import Component, PartModel
from glvm_det.training.backbone.adapter import ProjectedFeatures, fit_calibration
from glvm_det.training.backbone.projection import fit_projection, reprojected
from glvm_det.training.backbone.unlabelled import with_unlabelled

AXES = ortho_group.rvs(30, random_state=0)
SPREAD = np.geomspace(1, 0.02, 30)
FLIP = np.where(np.isin(np.arange(30), [1, 4]), -1, 1)


def cells(latent):
    return np.c_[latent * SPREAD @ AXES + 0.3, np.ones(len(latent))].astype(np.float32)


def fitted(channels=12):
    """The class differs along the weakest direction, and a flip negates two strong ones."""
    own, others = np.random.default_rng(0).normal(size=(2, 20_000, 30))
    own[:, -1] += 5
    pairs = cells(others), cells(others * FLIP)
    return fit_projection(cells(own), cells(others), pairs, channels), own, others


def test_a_flip_permutes_the_projected_channels():
    (matrix, mirror), _, others = fitted()
    plain, flipped = cells(others) @ matrix, cells(others * FLIP) @ matrix
    assert (mirror != np.arange(12)).sum() == 4
    assert np.square(plain[:, mirror] - flipped).mean() < 0.01 * plain.var()


def test_the_projection_keeps_a_weak_direction_that_tells_the_class():
    (matrix, _), own, others = fitted()
    inputs, labels = cells(np.r_[own, others]) @ matrix, np.repeat([1, 0], len(own))
    assert LogisticRegression().fit(inputs, labels).score(inputs, labels) > 0.97


def test_training_and_detection_see_the_same_pyramid():
    projection, own, _ = fitted()
    grid, image = cells(own[:108]).reshape(9, 12, -1), np.zeros((90, 120, 3))
    trained = ProjectedFeatures(lambda _: grid, projection).pyramid(image)
    model = PartModel("a", (), projection=projection.matrix)
    detected = model.projected(resampled_pyramid(grid, (90, 120)))
    assert np.array_equal(trained.padding, detected.padding)
    for one, other in zip(trained.levels, detected.levels, strict=True):
        assert np.allclose(one, other, atol=1e-4)


def test_translated_filters_respond_as_the_originals():
    (narrow, _), _, others = fitted(8)
    wide, sample = fitted(16)[0].matrix, cells(others)
    root = np.random.default_rng(1).normal(size=(1, 1, 8)).astype(np.float32)
    (moved,) = reprojected(
        PartModel("a", (Component(root),), projection=narrow), wide, sample
    ).views
    assert np.allclose(sample @ wide @ moved.root[0, 0], sample @ narrow @ root[0, 0], atol=1e-2)


def test_calibration_recovers_the_true_curve():
    random = np.random.default_rng(0)
    margins = random.uniform(-1, 1, 20_000)
    correct = random.random(len(margins)) < expit(3 * margins + 1)
    assert np.allclose(fit_calibration(margins, correct), (3, 1), atol=0.12)


def test_calibration_rises_and_is_finite_whatever_the_detections():
    margins = np.array([-0.5, 0.5] * 50)
    for scores, correct in [(margins, margins > 0), (margins, margins < 0), ([], [])]:
        slope, offset = fit_calibration(np.array(scores), np.array(correct))
        assert 0 < slope < 50 and abs(offset) < 50


def test_only_strong_unexplained_detections_in_incomplete_images_are_set_aside():
    labels = [LabelledBox("fox", (0, 0, 40, 40)), LabelledBox("cat", (100, 0, 140, 40))]
    images = [LabelledImage.of(Path("a.png"), labels, complete) for complete in (False, True)]
    boxes = [[0, 0, 40, 40], [5, 5, 20, 20], [100, 0, 140, 40], [50, 50, 90, 90], [0, 60, 30, 90]]
    found = ScoredBoxes(np.array(boxes, float), np.array([0.5, 0.9, 0.9, 0.8, -0.7]))
    marked, complete = with_unlabelled("fox", images, [found, found])
    assert marked.boxes_of("fox", difficult=True).tolist() == [[50, 50, 90, 90]]
    assert complete is images[1]
