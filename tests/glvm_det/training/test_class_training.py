"""Training one class, against the dense scorer and on pictures whose answer is known."""

import tracemalloc
from dataclasses import dataclass, replace

import numpy as np
import pytest

from glvm_det.datasets.coco import read_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from glvm_det.evaluation.voc_ap import ScoredBoxes, average_precision, match_detections
from glvm_det.features.hog import HOG_MIRROR, HogFeatures
from glvm_det.generated import write_lookalikes
from glvm_det.glvm.solver import minimise
from glvm_det.parts.detector import Detector
from glvm_det.parts.model import mirror_cells
from glvm_det.parts.scoring import Scorer
from glvm_det.training.class_images import images_for_class
from glvm_det.training.init_roots import align_left_right
from glvm_det.training.mining import Miner
from glvm_det.training.pyramids import Pyramids
from glvm_det.training.recipe import Recipe
from glvm_det.training.trainer import ClassTrainer, train_class
from glvm_det.training.window_cache import Sample, WindowCache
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
MAXIMUM = dict(groups=2, boxes_per_group=4, max_over_components=True, negative_init="root")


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


@pytest.fixture
def problems(monkeypatch):
    """Records the examples, starting weights and objective that each round gives the solver."""
    recorded = []

    def recording(examples, weights, objective, *limits):
        recorded.append((examples, weights, objective))
        return minimise(examples, weights, objective, *limits)

    monkeypatch.setattr("glvm_det.training.trainer.minimise", recording)
    return recorded


def ap(model, images, pyramids):
    detector, found = Detector(pyramids.features, (model,)), []
    for image in images_for_class(model.name, images, add_flips=False):
        best = detector.detect_in(pyramids[image], limit=2)
        found.append(
            ScoredBoxes(np.array([d.box for d in best]), np.array([d.score for d in best]))
        )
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
        (HOG, MAXIMUM),
    ],
)
def test_cached_windows_score_as_the_detector_does_and_no_round_raises_the_objective(
    images, features, changes, problems
):
    recipe, pyramids = replace(QUICK, windows_per_round=40, **changes), Pyramids(features)
    trainer, gains = ClassTrainer("plain", images[:10], pyramids, recipe), []
    while not trainer.finished:
        figures = trainer.run_round()
        examples, start, objective = problems[-1]
        before = objective(start, examples)
        after = objective(trainer.cache.layout.pack(trainer.model), examples)
        assert figures["objective_before"] == pytest.approx(before)
        assert after <= figures["objective"] * (1 + 1e-6)
        gains.append(before - after)
    assert min(gains) >= 0 and np.median(gains) > 0
    model = trainer.result()
    assert len(model.negative_components) == recipe.negative_components

    class_images = images_for_class("plain", images[:10], features.mirror is None)
    scorer, weights = Scorer(model), trainer.cache.layout.pack(model)
    maps = [{(m.view, m.level): m for m in scorer.score(pyramids[image])} for image in class_images]
    cached, expected = [], []
    for window, _, example in trainer.cache.entries():
        dense = maps[window.image][window.view, window.level]
        place = np.subtract(window[3:], dense.origin)
        if (place >= 0).all() and (place < dense.scores.shape).all():  # parts narrow the search
            cached.append(example.score(weights, example.features))
            expected.append(dense.scores[tuple(place)])
    assert len(cached) > 40
    assert cached == pytest.approx(expected, abs=1e-3)


def test_the_papers_background_has_one_loss_on_the_best_view_of_each_position(
    images, pyramids, problems
):
    recipe = replace(QUICK, windows_per_round=60, **MAXIMUM)
    trainer = ClassTrainer("plain", images[:10], pyramids, recipe)
    for _ in recipe.rounds[:-1]:
        trainer.run_round()
    class_images = images_for_class("plain", images[:10], add_flips=False)

    def view_scores(image, level, y, x):
        """Each view's score at one position, from the dense scorer."""
        scores = {}
        for dense in Scorer(trainer.model).score(pyramids[class_images[image]], [level]):
            place = np.subtract((y, x), dense.origin)
            if (place >= 0).all() and (place < dense.scores.shape).all():
                scores[dense.view] = dense.scores[tuple(place)]
        return scores

    # Mining takes a position's best view. Cache all the others there too.
    miner = Miner(trainer.model, class_images, recipe, best_view_only=True)
    pyramid, layout = pyramids[class_images[0]], trainer.cache.layout
    mined = [window for *_, window in miner.negatives(0, pyramid, (), 10, [-9, -9])]
    cache, expected = WindowCache(layout, 1e9), []
    for window in mined:
        scores = view_scores(0, *window[2:])
        assert scores[window.view] == max(scores.values())
        expected.append(scores[window.view])
        others = [window._replace(view=view) for view in scores]
        cache.add(Sample(other, layout.cut(pyramid, *other[1:])) for other in others)
    assert len(cache.negatives) > 2 * len(mined) > 10
    weights = layout.pack(trainer.model)
    found = [example.score(weights, example.features) for example in cache.examples_by_position()]
    assert found == pytest.approx(expected, abs=1e-3)

    # The solver gets those maxima, and a resumed trainer ends the same.
    trainer.cache.negatives |= cache.negatives
    resumed = ClassTrainer("plain", images[:10], pyramids, recipe, snapshot=trainer.snapshot())
    trainer.run_round()
    assert sum(example.score not in layout.scores for example in problems[-1][0]) >= len(mined) / 2
    resumed.run_round()
    assert np.array_equal(layout.pack(resumed.model), layout.pack(trainer.model))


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
    class_images, counts = images_for_class("plain", images[:12], False), np.zeros(12)
    for image, view, level, y, x in trainer.cache.negatives:
        shape = trainer.model.views[view].shape
        box = pyramids[class_images[image]].boxes(level, np.array([y, x]), shape)
        counts[image] += box_iou(box, images[image].boxes[1]).item() > 0.65
    assert counts.max() == 1


def test_nothing_inside_a_crowd_is_an_object_or_background(images, pyramids):
    crowd = LabelledBox("plain", (0, 0, 192, 104), crowd=True)
    crowded = [LabelledImage.of(image.path, [crowd]) for image in images[6:9]]
    trainer = ClassTrainer("plain", images[:6] + crowded, pyramids, QUICK)
    trainer.run_round()
    used = {window.image for window, *_ in trainer.cache.entries()}
    assert used == set(range(6))

    inside = ScoredBoxes(np.array([[10.0, 10, 50, 50]]), np.array([1.0]))
    assert len(match_detections(crowded[:1], [inside], "plain").scores) == 0


def test_flipped_images_have_flipped_boxes(images):
    plain, flipped = images_for_class("plain", images[:5], add_flips=True)[:2]
    left, top, right, bottom = plain.boxes[0]
    assert flipped.boxes.tolist() == [[192 - right, top, 192 - left, bottom]]


def test_examples_are_turned_to_face_one_way():
    random = np.random.default_rng(0)
    cells = random.normal(size=(4, 5, 32)) + random.normal(size=(20, 4, 5, 32))
    mixed = np.where(random.random((20, 1, 1, 1)) < 0.5, cells, mirror_cells(cells, HOG_MIRROR))
    turned = align_left_right(mixed, HOG_MIRROR, random)
    assert any(np.array_equal(turned, way) for way in (cells, mirror_cells(cells, HOG_MIRROR)))


def test_turning_many_examples_takes_linear_memory():
    random, mirror = np.random.default_rng(0), np.array([1, 0])
    cells = 3 * random.normal(size=(1, 3, 2)) + random.normal(size=(5000, 1, 3, 2))
    tracemalloc.start()
    align_left_right(cells, mirror, random)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2000 * len(cells)  # A float for each pair would be 40,000 bytes an example.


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
