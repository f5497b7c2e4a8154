"""Training one class, against the dense scorer and on pictures whose answer is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from glvm_det.datasets.coco import read_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.evaluation.precision import Scored, average_precision, match_detections
from glvm_det.features.hog import HOG_MIRROR, HogFeatures
from glvm_det.generated import write_lookalikes
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import mirror_cells
from glvm_det.parts.scoring import Scorer
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.roots import face_one_way
from glvm_det.training.scenes import class_scenes
from glvm_det.training.trainer import ClassTrainer, train_class
from mmfauna_data.boxes import box_iou
from mmfauna_data.errors import UserError

HOG = HogFeatures(interval=4)
QUICK = Recipe(
    groups=1,
    parts=2,
    negative_parts=1,
    root_rounds=(10, None),
    part_rounds=(None,),
    final_rounds=(None, None),
    windows_per_round=150,
)


@dataclass(frozen=True)
class OtherFeatures:
    """Like a backbone's: few channels, padding of their own, and no way to mirror them."""

    mirror = None

    def pyramid(self, image):
        pyramid = HogFeatures(interval=2).pyramid(image)
        levels = tuple(np.ascontiguousarray(level[..., 18:29]) for level in pyramid.levels[2:])
        padding = np.full(11, 0.05, np.float32)
        return replace(pyramid, levels=levels, strides=pyramid.strides[2:], padding=padding)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return read_coco_boxes(write_lookalikes(tmp_path_factory.mktemp("train"), 60, seed=2))


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return read_coco_boxes(write_lookalikes(tmp_path_factory.mktemp("test"), 40, seed=3))


@pytest.fixture(scope="module")
def pyramids():
    return Pyramids(HOG)


def ap(model, images, pyramids):
    detector, found = Detector(pyramids.features, (model,)), []
    for scene in class_scenes(model.name, images, add_flips=False):
        best = detector.detect_in(pyramids[scene], limit=2)
        found.append(Scored(np.array([d.box for d in best]), np.array([d.score for d in best])))
    return average_precision(match_detections(images, found, model.name))


def test_a_negative_part_finds_the_moving_mark_that_positive_parts_cannot(images, unseen, pyramids):
    dpm = train_class("plain", images, pyramids, replace(QUICK, parts=3, negative_parts=0))
    gdpm = train_class("plain", images, pyramids, QUICK)
    assert ap(gdpm, unseen, pyramids) > max(ap(dpm, unseen, pyramids) + 10, 85)


@pytest.mark.parametrize(
    ("features", "changes"),
    [
        (HOG, dict(groups=2, boxes_per_group=4, negative_init="root", loss="squared_hinge")),
        (HOG, dict(negative_components=2, radius=1, negative_component_parts=(1, 1))),
        (OtherFeatures(), dict(part_octave=0, part_size=3, radius=2, negative_components=1)),
        (OtherFeatures(), dict(part_octave=0, parts=0, negative_parts=0, part_rounds=())),
    ],
)
def test_cached_windows_score_as_the_detector_does_and_no_round_raises_the_objective(
    images, features, changes
):
    recipe, pyramids = replace(QUICK, windows_per_round=40, **changes), Pyramids(features)
    trainer = ClassTrainer("plain", images[:10], pyramids, recipe)
    while not trainer.finished:
        figures = trainer.run_round()
        assert figures["objective"] <= figures["objective_before"]
    model = trainer.result()
    assert len(model.negative_components) == recipe.negative_components

    scenes = class_scenes("plain", images[:10], features.mirror is None)
    scorer, weights = Scorer([model]), trainer.cache.layout.pack(model)
    maps = [{(m.view, m.level): m for m in scorer.score(pyramids[scene])} for scene in scenes]
    cached, expected = [], []
    for window, _, example in trainer.cache.entries():
        dense = maps[window.scene][window.view, window.level]
        place = np.subtract(window[3:], dense.origin)
        if (place >= 0).all() and (place < dense.scores.shape).all():  # parts narrow the search
            cached.append(example.score(weights, example.features))
            expected.append(dense.scores[tuple(place)])
    assert len(cached) > 40
    assert cached == pytest.approx(expected, abs=1e-3)


def test_a_lookalike_lends_a_part_and_a_negative_component(images, pyramids):
    marked = train_class("marked", images[:12], pyramids, replace(QUICK, negative_parts=0))
    recipe = replace(QUICK, negative_init="lookalike", negative_components=1, radius=2)
    plain = train_class("plain", images[:12], pyramids, recipe, [marked])
    assert [part.negative for part in plain.components[0].parts] == [False, False, True]
    assert plain.negative_components[0].shape == marked.components[0].shape
    assert ap(plain, images[:12], pyramids) > 90
    with pytest.raises(UserError, match="'zebra', which is not known"):
        train_class("plain", images, pyramids, replace(recipe, lookalikes=["zebra"]), [marked])


def test_memory_limits_hold_and_the_pyramids_limit_changes_nothing(images):
    recipe, models = replace(QUICK, cache_megabytes=4), []
    for room in (0, 1e9):
        trainer = ClassTrainer("plain", images[:8], Pyramids(HOG, room), recipe)
        while not trainer.finished:
            trainer.run_round()
            assert sum(e.features.nbytes for e in trainer.cache.negatives.values()) <= 4e6
        models.append(trainer.cache.layout.pack(trainer.model))
    assert np.array_equal(*models)


def test_an_unlabelled_object_counts_once_as_background(images, pyramids):
    def first_only(image):
        box = LabelledBox("animal", tuple(image.boxes[0]))
        return LabelledImage.of(image.path, [box], complete=False)

    trainer = ClassTrainer("animal", [first_only(image) for image in images[:12]], pyramids, QUICK)
    while not trainer.finished:
        trainer.run_round()
    scenes, counts = class_scenes("plain", images[:12], False), np.zeros(12)
    for scene, view, level, y, x in trainer.cache.negatives:
        shape = trainer.model.views[view].shape
        box = pyramids[scenes[scene]].boxes(level, np.array([y, x]), shape)
        counts[scene] += box_iou(box, images[scene].boxes[1]).item() > 0.65
    assert counts.max() == 1


def test_flipped_scenes_have_flipped_boxes(images):
    plain, flipped = class_scenes("plain", images[:5], add_flips=True)[:2]
    left, top, right, bottom = plain.boxes[0]
    assert flipped.boxes.tolist() == [[192 - right, top, 192 - left, bottom]]


def test_examples_are_turned_to_face_one_way():
    random = np.random.default_rng(0)
    cells = random.normal(size=(4, 5, 32)) + random.normal(size=(20, 4, 5, 32))
    mixed = np.where(random.random((20, 1, 1, 1)) < 0.5, cells, mirror_cells(cells, HOG_MIRROR))
    turned = face_one_way(mixed, HOG_MIRROR, random)
    assert any(np.array_equal(turned, way) for way in (cells, mirror_cells(cells, HOG_MIRROR)))


def test_labels_that_cannot_train_a_detector_get_a_reason(images, pyramids):
    def relabelled(edges):
        return [LabelledImage.of(i.path, [LabelledBox("plain", edges)]) for i in images[:6]]

    for labelled, recipe, message in [
        (images[:3], QUICK, "has 3 of the 5 boxes"),
        (relabelled((20, 20, 28, 28)), QUICK, "too small or too thin"),
        (images[:6], replace(QUICK, negative_overlap=None), "no background"),
    ]:
        with pytest.raises(UserError, match=message):
            train_class("plain", labelled, pyramids, recipe)


def test_features_that_are_not_finite_stop_training_with_a_reason(images):
    class Broken(OtherFeatures):
        def pyramid(self, image):
            pyramid = super().pyramid(image)
            pyramid.levels[0][2, 2] = np.nan
            return pyramid

    with pytest.raises(UserError, match=r"0000\.png are not finite"):
        train_class("plain", images[:6], Pyramids(Broken()), QUICK)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"prats": 3}, "no 'prats'"), ({"parts": -1}, "whole, from 0"), ({"C": "big"}, "wrong type")],
)
def test_a_bad_recipe_is_explained(settings, message):
    with pytest.raises(UserError, match=message):
        Recipe.of(settings)
