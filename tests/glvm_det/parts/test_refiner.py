from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from glvm_det.parts.refiner import BoxRefiner, grids_around
from glvm_det.parts.storage import detector_to_bytes, load_detector
from glvm_det.training.backbone.adapter import overlap_for
from glvm_det.training.backbone.refiner import Source, Start, fit_refiner
from glvm_det.training.class_images import ClassImage, flip_boxes
from mmfauna_data.boxes import box_iou

SIZE, MIRROR = (120, 200), np.array([1, 0, 2, 3])


def scene(random):
    """A map of 12 x 20 cells with one object, and that object's box in pixels."""
    cells = random.normal(0, 0.1, (12, 20, 4)).astype(np.float32) + np.float32([0, 0, -1, 0])
    (top, left), (rows, columns) = random.integers(1, 5, 2), random.integers(4, 8, 2)
    cells[top : top + rows, left : left + columns, :3] += 1.5
    cells[..., 3] = 0.5
    return cells, 10.0 * np.array([left, top, left + columns, top + rows])


def test_a_grid_samples_the_map_as_scipy_does():
    cells, box = np.random.default_rng(0).random((12, 20, 2), np.float32), [150.0, 20, 200, 90]
    (grid,) = grids_around(cells, SIZE, np.array([box])).numpy()
    steps = 1.8 * ((np.arange(14) + 0.5) / 14 - 0.5)
    y, x = np.meshgrid(55 + 70 * steps, 175 + 50 * steps, indexing="ij")
    expected = ndimage.map_coordinates(
        cells[..., 1], [y / 10 - 0.5, x / 10 - 0.5], order=1, mode="nearest"
    )
    assert grid[..., 1] == pytest.approx(expected * (x <= 200) * (y >= 0), abs=1e-5)


def test_it_learns_to_move_loose_boxes_onto_unseen_objects():
    random, before = np.random.default_rng(0), torch.get_rng_state()
    starts = [Start(cells, SIZE, box, box[None]) for cells, box in map(scene, [random] * 12)]
    sources = [Source(starts, 0.5, (0.05, 0.25)), Source([], 0.5, (0, 0))]
    refiner = BoxRefiner.of(fit_refiner(sources, MIRROR, 50, seed=0), 4)
    assert torch.equal(before, torch.get_rng_state())

    overlaps = []
    for cells, box in map(scene, [random] * 20):
        loose = (box + random.normal(0, 8, 4))[None]
        moved = refiner.refine(cells, SIZE, loose, MIRROR)
        overlaps.append(box_iou(np.r_[loose, moved], box)[:, 0])
        flipped = cells[:, ::-1, MIRROR].copy()
        mirrored = refiner.refine(flipped, SIZE, flip_boxes(loose, SIZE[1]), MIRROR)
        assert flip_boxes(mirrored, SIZE[1]) == pytest.approx(moved, abs=0.01)
    loose, moved = np.mean(overlaps, axis=0)
    assert loose < 0.7 and moved > 0.8


@pytest.mark.parametrize("fault", [np.zeros((2, 13)), np.full((2, 14), np.nan)])
def test_a_damaged_refiner_is_refused(repo, fault):
    detector = load_detector(repo / "tests/stored/deep_detector_v2.safetensors")
    (model,) = detector.models
    damaged = replace(model, refiner={**model.refiner, "prior": fault})
    with pytest.raises(ValueError, match="refiner"):
        detector_to_bytes(replace(detector, models=(damaged,)))


@pytest.mark.parametrize(("gap", "expected"), [(6, 0.35), (4, 0.45)])
def test_suppression_is_loose_only_for_a_class_whose_animals_overlap(gap, expected):
    pair = np.array([[0.0, 0, 10, 10], [gap, 0, 10 + gap, 10]])
    images = [
        ClassImage(None, False, own, own, own[:0], True) for own in (pair[:0], pair[:1], pair)
    ]
    assert overlap_for(images) == expected
