import runpy
from itertools import product

import numpy as np
import pytest

from glvm_det.glvm.and_or import AndOrNor
from glvm_det.glvm.classifier import GLVMClassifier
from glvm_det.glvm.hough import HoughVotes, LatentHough
from glvm_det.glvm.score import Score


def score_of(form, bag, seed=0):
    score = Score(form(bag.shape))
    weights = np.random.default_rng(seed).normal(size=score.n_weights).astype(np.float32)
    return score(weights, bag.ravel()), weights


@pytest.mark.parametrize("seed", range(5))
def test_an_and_or_nor_tree_follows_equations_19_and_20(seed):
    cells = np.random.default_rng(seed).normal(size=(6, 8, 3)).astype(np.float32)
    found, weights = score_of(AndOrNor(1, 1, depth=1, shift=1), cells, seed)
    window, *templates = np.split(weights, np.cumsum([72, *[36] * 7]))

    def half(top, left, rows, columns):
        places = [
            cells[y : y + rows, x : x + columns].ravel()
            for y, x in product(range(top - 1, top + 2), range(left - 1, left + 2))
        ]
        return max(places @ templates.pop(0)) + min(places @ templates.pop(0))

    cuts = half(1, 1, 2, 6) + half(3, 1, 2, 6), half(1, 1, 4, 3) + half(1, 4, 4, 3)
    assert found == pytest.approx(window @ cells[1:5, 1:7].ravel() + max(cuts), abs=1e-4)


def test_regions_reached_by_two_orders_of_cuts_share_templates():
    strips, quarters = 8, 4
    assert Score(AndOrNor(1, 0)((10, 10, 1))).n_weights == 64 + 16 * (strips + quarters)


def test_a_map_too_small_to_cut_is_refused():
    with pytest.raises(ValueError, match="large enough"):
        AndOrNor()((5, 9, 3))


def test_a_nor_node_learns_a_mark_that_moves_in_the_look_alikes():
    random = np.random.default_rng(0)
    maps, labels = random.normal(size=(300, 6, 6, 1)), np.arange(300) % 2
    for cells in maps[::2]:
        cells[random.integers(1, 5), random.integers(1, 5)] += 6

    def accuracy(form):
        classifier = GLVMClassifier(form, C=0.1, random_state=0).fit(maps[:200], labels[:200])
        return classifier.score(maps[200:], labels[200:])

    assert accuracy(AndOrNor(0, 1, depth=2)) > max(accuracy(AndOrNor(1, 0, depth=2)) + 0.08, 0.9)


def test_votes_equal_a_count_of_matching_words():
    random = np.random.default_rng(0)
    examples, scene = random.integers(5, size=(4, 3, 3)), random.integers(5, size=(6, 7))
    votes = HoughVotes(np.eye(5)[examples], words=5, spread=0)(np.eye(5)[scene])
    assert votes.shape == (4, 5, 4)
    for (y, x, voter), vote in np.ndenumerate(votes):
        shared = examples[voter][scene[y : y + 3, x : x + 3] == examples[voter]]
        assert vote == pytest.approx(sum(1 / (examples == word).sum() for word in shared))


@pytest.mark.parametrize(("positive", "negative"), [(3, 0), (2, 2), (1, 3)])
def test_latent_hough_follows_equations_22_and_24(positive, negative):
    votes = np.random.default_rng(1).random((3, 2, 7), np.float32)
    found, weights = score_of(LatentHough(positive, negative), votes)
    groups = votes @ weights.reshape(-1, 7).T
    against = groups[..., positive:].max(axis=-1) if negative else 0
    assert found == pytest.approx((groups[..., :positive].max(axis=-1) - against).max(), abs=1e-5)


def test_the_documented_example_runs(repo, capsys):
    page = (repo / "docs/showcases.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})
    assert [float(line) > 0.9 for line in capsys.readouterr().out.split()] == [True, True]


def test_the_benchmark_beats_chance_on_a_few_images(repo, data_root, capsys):
    main = runpy.run_path(str(repo / "benchmarks/showcases.py"))["main"]
    main(["--images", "25", "--seeds", "1", "--resamples", "2"])
    *models, chance = (row.split("|")[6] for row in capsys.readouterr().out.splitlines()[3:])
    assert len(models) == 6
    assert float(models[1].split()[0]) > float(chance) + 10
