import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmengine.runner import CheckpointLoader


def overlap(a, b, offset):
    inner = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + offset).clip(0).prod()
    return inner / (sum((box[2:] - box[:2] + offset).prod() for box in (a, b)) - inner)


@pytest.mark.parametrize("offset", [0, 1])
def test_nms_equals_the_plain_algorithm(offset):
    from mmcv.ops import nms

    rng = np.random.default_rng(offset)
    for _ in range(20):
        corners = rng.uniform(0, 12, (25, 2))
        boxes = np.float32(np.hstack([corners, corners + rng.uniform(1, 8, (25, 2))]))
        scores, kept = np.float32(rng.random(25)), []
        for index in np.argsort(-scores):
            if all(overlap(boxes[index], boxes[other], offset) <= 0.4 for other in kept):
                kept.append(index)
        assert nms(boxes, scores, 0.4, offset)[1].tolist() == kept


def test_a_missing_compiled_op_is_named():
    from mmcv.ops import soft_nms

    with pytest.raises(NotImplementedError, match="softnms"):
        soft_nms(torch.ones(1, 4), torch.ones(1))


def test_xtcocotools_masks_work():
    from xtcocotools import mask

    assert mask.area(mask.encode(np.asfortranarray(np.eye(5, dtype=np.uint8)))) == 5


def test_hub_weights_load_by_name():
    weights = CheckpointLoader.load_checkpoint("hf://timm/resnet18.a1_in1k")
    assert weights["conv1.weight"].shape == (64, 3, 7, 7)


def test_the_opencv_visualiser_draws_a_point():
    from mmpose.visualization import PoseLocalVisualizer

    import mmfauna_runtime.pose_visualiser  # noqa: F401

    visualiser = PoseLocalVisualizer(backend="opencv")
    visualiser.set_image(np.zeros((9, 9, 3), np.uint8))
    visualiser.draw_circles(np.array([4, 4]), radius=np.array([2]), face_colors=(9, 9, 9))
    assert visualiser.get_image()[4].any(axis=1).sum() == 5
