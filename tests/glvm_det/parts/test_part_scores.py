from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from glvm_det.features.pyramid import Pyramid
from glvm_det.parts import filtering
from glvm_det.parts.detector import Detector
from glvm_det.parts.evidence import explain
from glvm_det.parts.model import Component, Part, PartModel
from glvm_det.parts.scoring import Scorer


def random_case(seed):
    """A pyramid and a model that vary in every property."""
    random = np.random.default_rng(seed)
    channels, octave, interval = [1, 5, 16, 32, 37][seed % 5], seed % 2, random.integers(1, 3)

    def cells(rows, columns):
        return random.normal(0, channels**-0.25, (rows, columns, channels)).astype(np.float32)

    def part():
        costs = random.uniform([0.01, -0.3] * 2, 0.3).astype(np.float32)
        anchor = tuple(random.integers(-2, 6, 2).tolist())
        return Part(cells(*random.integers(1, 7, 2)), anchor, costs, random.random() < 0.5)

    def mixture(count):
        return tuple(
            Component(
                cells(*random.integers(1, 9, 2)),
                tuple(part() for _ in range(random.integers(5))),
                random.normal(),
                random.normal(size=random.integers(1, 3)),
            )
            for _ in range(count)
        )

    mirror = np.arange(channels)[::-1] if seed % 3 else None
    padding = cells(1, 1)[0, 0] * (seed % 4 > 0)
    scales = 2 ** (np.arange(2 * interval + 1) / interval)
    size = random.integers(11, 17, 2)
    pyramid = Pyramid(
        levels=tuple(cells(*np.ceil(size / scale).astype(int)) for scale in scales),
        strides=np.outer(scales, random.integers(4, 17, 2)),
        interval=interval,
        padding=padding if mirror is None else padding + padding[mirror],
        image_size=(400, 400),
    )
    mixtures = mixture(random.integers(1, 3)), mixture(random.integers(3))
    margin = tuple(random.integers(2, 6, 2).tolist())
    return pyramid, PartModel("thing", *mixtures, mirror, octave, random.integers(4), margin)


class BruteForce:
    """Equation 18 and the negative components, by trying every placement."""

    PAD = 40

    def __init__(self, pyramid, model):
        self.pyramid, self.model = pyramid, model
        border = [(self.PAD, self.PAD)] * 2 + [(0, 0)]
        self.levels = [
            np.pad(level.astype(float) - pyramid.padding, border) + pyramid.padding
            for level in pyramid.levels
        ]

    def response(self, weights, level, y, x):
        rows, columns = weights.shape[:2]
        return np.vdot(weights, self.levels[level][y + self.PAD :, x + self.PAD :][:rows, :columns])

    def component(self, view, level, y, x):
        octave, radius, interval = self.model.part_octave, self.model.radius, self.pyramid.interval
        prior = view.scale_prior[min(level // interval - octave, len(view.scale_prior) - 1)]
        score = self.response(view.root, level, y, x) + view.bias + prior
        for part in view.parts:
            top, left = y * 2**octave + part.anchor[0], x * 2**octave + part.anchor[1]
            best = max(
                self.response(part.filter, level - octave * interval, top - dy, left - dx)
                - part.deformation @ [dx * dx, dx, dy * dy, dy]
                for dy, dx in product(range(-radius, radius + 1), repeat=2)
            )
            score += -best if part.negative else best
        return score

    def score(self, view, level, y, x):
        rivals = [
            self.component(rival, level, *((y, x) + np.subtract(view.shape, rival.shape) // 2))
            for rival in self.model.negative_views
        ]
        return self.component(view, level, y, x) - max(rivals, default=0)

    def positions(self, view, level):
        """The roots that, with their anchored parts, keep within the margin."""
        octave, margin = self.model.part_octave, self.model.margin
        fine = level - octave * self.pyramid.interval
        filters = [(level, 1, (0, 0), view.shape)]
        filters += [(fine, 2**octave, part.anchor, part.shape) for part in view.parts]

        def allowed(axis, root):
            return fine >= 0 and all(
                -margin[axis]
                <= root * step + anchor[axis]
                <= self.pyramid.levels[on].shape[axis] + margin[axis] - shape[axis]
                for on, step, anchor, shape in filters
            )

        return list(product(*([r for r in range(-20, 30) if allowed(a, r)] for a in (0, 1))))


def by_root(maps):
    return {
        (found.view, found.level, y + found.origin[0], x + found.origin[1]): score
        for found in maps
        for (y, x), score in np.ndenumerate(found.scores)
    }


def check_scores(seed, device):
    pyramid, model = random_case(seed)
    truth, scores = BruteForce(pyramid, model), by_root(Scorer(model, device).score(pyramid))
    roots = [
        (index, level, y, x)
        for index, view in enumerate(model.views)
        for level in range(len(pyramid.levels))
        for y, x in truth.positions(view, level)
    ]
    assert roots
    assert set(scores) == set(roots)
    chosen = [roots[0], roots[-1], *np.random.default_rng(0).choice(roots, 40).tolist()]
    for root, (own, rival) in zip(chosen, explain(model, pyramid, np.array(chosen)), strict=True):
        expected = truth.score(model.views[root[0]], *root[1:])
        assert scores[tuple(root)] == pytest.approx(expected, abs=2e-3)
        assert own.score - (rival.score if rival else 0) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("seed", range(30))
def test_scores_and_evidence_equal_brute_force(seed):
    check_scores(seed, "cpu")


@pytest.mark.cuda
@pytest.mark.parametrize("seed", range(10))
def test_scores_on_cuda_equal_brute_force(seed):
    check_scores(seed, "cuda")


@pytest.mark.parametrize("seed", range(5))
def test_the_pytorch_path_equals_brute_force(seed, monkeypatch):
    monkeypatch.setattr(filtering, "Winograd", lambda w: filtering.Convolution(w, "cpu"))
    check_scores(seed, "cpu")


@pytest.mark.parametrize(("channels", "count"), [(32, 48), (3, 1), (70, 17)])
def test_winograd_equals_convolution_across_batches_of_tiles(channels, count):
    random = np.random.default_rng(0)
    level = random.random((33, 47, channels), np.float32)
    pyramid = Pyramid((level,), np.ones((1, 2)), 1, level[0, 0], (33, 47))
    weights = random.normal(0, 0.05, (6, 6, channels, count)).astype(np.float32)
    expected = filtering.Convolution(weights, "cpu")(pyramid, 0)
    found = filtering.FilterBank(list(np.moveaxis(weights, 3, 0))).responses(pyramid, 0)
    np.testing.assert_allclose(found[:40, :54, :count], expected, atol=2e-4)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 8])
def test_a_mirrored_view_scores_the_flipped_pyramid_alike(seed):
    pyramid, model = random_case(seed)
    model = replace(model, negative_components=())
    sized = [np.resize(pyramid.levels[0], (16 >> i, 16 >> i, len(model.mirror))) for i in range(2)]
    pyramid = replace(pyramid, levels=sized, interval=1)
    flipped = replace(pyramid, levels=[level[:, ::-1, model.mirror] for level in sized])
    scores, mirrored = (by_root(Scorer(model).score(one)) for one in (pyramid, flipped))
    assert len(scores) == len(mirrored) > 0
    for (view, level, y, x), score in scores.items():
        opposite = (16 >> level) - x - model.views[view].shape[1]
        assert mirrored[view ^ 1, level, y, opposite] == pytest.approx(score, abs=2e-3)


def test_a_part_is_reported_where_it_earned_its_contribution():
    pyramid, model = random_case(3)
    truth, level = BruteForce(pyramid, model), pyramid.interval
    index, view = max(enumerate(model.views), key=lambda pair: len(pair[1].parts))
    ((evidence, _),) = explain(model, pyramid, np.array([[index, level, 1, 2]]))
    assert view.parts
    for part, found in zip(view.parts, evidence.parts, strict=True):
        y, x = np.rint(found.box[1::-1] / pyramid.strides[0]).astype(int)
        dy, dx = 2 + part.anchor[0] - y, 4 + part.anchor[1] - x
        gain = truth.response(part.filter, 0, y, x) - part.deformation @ [dx**2, dx, dy**2, dy]
        assert found.contribution == pytest.approx(-gain if part.negative else gain, abs=1e-4)


def test_classes_that_share_a_pyramid_do_not_affect_each_other():
    pyramid, first = random_case(2)
    second = replace(random_case(12)[1], name="other")

    def found(*models):
        detections = Detector(None, models).detect_in(pyramid, threshold=-np.inf)
        return sorted((d.name, d.score, *d.box) for d in detections)

    assert found(first, second) == found(second) + found(first) != []


def test_a_projection_picks_a_class_its_own_channels():
    pyramid, model = random_case(2)
    *levels, padding = (np.r_["-1", 2 * c, c - 7] for c in (*pyramid.levels, pyramid.padding))
    shared = replace(pyramid, levels=levels, padding=padding)
    (found,) = Detector(None, (replace(model, projection=np.eye(32, 16) / 2),)).score(shared)
    assert by_root(found) == by_root(Scorer(model).score(pyramid))


def test_filters_of_other_features_are_refused():
    with pytest.raises(ValueError, match="channels"):
        Scorer(random_case(0)[1]).score(random_case(2)[0])
