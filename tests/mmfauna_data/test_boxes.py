import numpy as np
import pytest
from pycocotools import mask

from mmfauna_data.boxes import (
    box_cover,
    box_iou,
    cxcywh_to_xyxy,
    suppress,
    xywh_to_xyxy,
    xyxy_to_xywh,
)

SIZED = np.random.default_rng(0).uniform(1, 50, (60, 4))
EDGES = xywh_to_xyxy(SIZED)


def coco_overlaps(measure):
    """COCO measures a crowd by cover."""
    return mask.iou(SIZED, SIZED, [measure == "cover"] * len(SIZED))


def test_overlaps_equal_pycocotools():
    np.testing.assert_allclose(box_iou(EDGES, EDGES), coco_overlaps("iou"))
    np.testing.assert_allclose(box_cover(EDGES, EDGES), coco_overlaps("cover"))
    assert box_iou([], EDGES).shape == (0, 60)


def test_conversions():
    np.testing.assert_allclose(xyxy_to_xywh(EDGES), SIZED)
    assert cxcywh_to_xyxy([10, 20, 4, 6]).tolist() == [8, 17, 12, 23]


@pytest.mark.parametrize("measure", ["iou", "cover"])
def test_suppression_equals_brute_force(measure):
    scores, overlaps = np.random.default_rng(1).integers(0, 9, 60), coco_overlaps(measure)
    kept = []
    for index in sorted(range(60), key=lambda index: -scores[index]):
        if all(overlaps[index, better] <= 0.3 for better in kept):
            kept.append(index)
    assert suppress(EDGES, scores, 0.3, measure).tolist() == kept
    assert suppress(EDGES, scores, 0.3, measure, limit=3).tolist() == kept[:3]
