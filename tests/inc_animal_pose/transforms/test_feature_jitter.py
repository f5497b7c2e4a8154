import numpy as np
import pytest
import torch

from inc_animal_pose.transforms.features import FeatureJitter


@pytest.mark.parametrize("seed", range(12))
def test_labels_follow_the_features(seed):
    np.random.seed(seed)
    points = np.array([[[50.0, 45.0], [85.0, 55.0]]])
    ys, xs = (np.mgrid[:24, :32] + 0.5) * 4 - 0.5
    blobs = torch.tensor(
        np.array([np.exp(-(np.hypot(xs - x, ys - y) ** 2) / 50) for x, y in points[0]])
    )
    results = {"features": (blobs,), "transformed_keypoints": points, "input_size": (128, 96)}
    results |= {"keypoints_visible": np.array([[1, 0]]), "flip_indices": [1, 0]}
    results = FeatureJitter(warp_prob=1)(results | {"can_flip": seed > 3})

    order = np.argsort(
        -results["keypoints_visible"][0]
    )  # The first blob's label is the visible one.
    found = [
        [(blob * z).sum() / blob.sum() for z in (xs, ys)] for blob in results["features"][0].numpy()
    ]
    assert np.abs(found - results["transformed_keypoints"][0, order]).max() < 0.3
    assert seed > 3 or order.tolist() == [0, 1]
