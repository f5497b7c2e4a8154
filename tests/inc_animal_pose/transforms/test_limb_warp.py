import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from inc_animal_pose.transforms.limbs import control_points, swing_limbs, swung_pose
from inc_animal_pose.transforms.spline import source_map, warp_image
from mmfauna_data.labels import read_labels

LIMBS = [(1, 2, 3), (4, 5, 6)]
POSE = np.array([[40, 50], [70, 110], [66, 150], [72, 190], [170, 110], [180, 150], [170, 190.0]])
ALL = np.ones(7, bool)
PIXELS = np.dstack(np.meshgrid(np.arange(256.0), np.arange(224.0)))


def dotted(pose):
    squared = ((PIXELS[:, :, None] - pose) ** 2).sum(axis=3).min(axis=2)
    return np.dstack([255 * np.exp(-squared / 8)] * 3).astype(np.uint8)


def assert_dots_at(image, pose):
    for point in pose:
        weights = image[..., 0] * (np.linalg.norm(PIXELS - point, axis=2) < 10)
        centre = np.average(PIXELS.reshape(-1, 2), axis=0, weights=weights.ravel())
        assert np.linalg.norm(centre - point) < 1


@pytest.mark.parametrize("seed", range(5))
def test_dots_land_within_a_pixel_of_the_labels(seed):
    angles = np.random.default_rng(seed).uniform(-25, 25, 2)
    image, moved = swing_limbs(dotted(POSE), POSE, ALL, LIMBS, angles)
    assert_dots_at(image, moved)
    assert (moved != POSE).any(axis=1).tolist() == [0, 0, 1, 1, 0, 1, 1]


def test_a_limb_turns_rigidly_about_its_elbow():
    before, after = (
        p @ [1, 1j] for p in (POSE, swung_pose(POSE, ALL, LIMBS, [10, -5], (256, 224)))
    )
    turns = (after[[2, 3, 5, 6]] - after[[1, 1, 4, 4]]) / (
        before[[2, 3, 5, 6]] - before[[1, 1, 4, 4]]
    )
    np.testing.assert_allclose(turns, np.exp(1j * np.radians([10, 10, -5, -5])))


def test_a_leg_does_not_swing_through_another():
    pose = POSE.copy()
    pose[4:] = pose[1:4] + np.array([36, 0])
    moved = swung_pose(pose, ALL, LIMBS, [-40, 0], (256, 224))
    assert moved[6, 0] - moved[3, 0] > 10


def test_a_limb_with_an_unlabelled_point_stays_still():
    pose, labelled, image = POSE.copy(), ALL.copy(), dotted(POSE)
    pose[2], labelled[2] = np.nan, False
    warped, moved = swing_limbs(image, pose, labelled, LIMBS[:1], [15])
    np.testing.assert_array_equal(moved, pose)
    np.testing.assert_array_equal(warped, image)


def test_keypoints_may_share_a_pixel():
    pose = np.concatenate([POSE, POSE[:1]])
    image, moved = swing_limbs(dotted(pose), pose, np.ones(8), LIMBS, [15, -15])
    assert (moved != pose).any()
    assert_dots_at(image, moved)


def test_holes_are_filled_from_their_surroundings():
    image = np.full((64, 64, 3), 200, np.uint8)
    image[:, 0] = 0  # Repeating the edge, or padding with zeros, would make the hole black.
    corners = np.array([[0, 0], [63, 0], [0, 63], [63, 63.0]])
    assert warp_image(image, corners, corners + np.array([7.6, 0]))[:, :7].min() > 60


def test_real_animals_warp_within_half_a_pixel_of_the_exact_spline_and_never_fold(data_root):
    labels = read_labels(data_root / "animalpose/train.json")
    limbs = [[labels.skeleton.keypoints.index(n) for n in limb] for limb in labels.skeleton.limbs]
    rng, size, swung = np.random.default_rng(0), (256, 224), 0
    for animal in [animal for animal in labels.animals if animal.labelled.sum() > 15][::20]:
        low, high = animal.box.reshape(2, 2).astype(float)
        pose = (animal.keypoints - low) * 180 / (high - low).max() + 20
        moved = swung_pose(pose, animal.labelled, limbs, rng.uniform(-20, 20, len(limbs)), size)
        source, target = (control_points(p, animal.labelled, limbs, size) for p in (pose, moved))
        exact = RBFInterpolator(target, source, smoothing=1e-6)(PIXELS.reshape(-1, 2))
        origins = source_map(source, target, *size)
        assert np.linalg.norm(origins.reshape(-1, 2) - exact, axis=1).max() < 0.5
        assert np.linalg.det(np.stack(np.gradient(origins, axis=(1, 0)), axis=-1)).min() > 0
        swung += (moved != pose).any()
    assert swung > 10


def run(transform, image, seed=0):
    from inc_animal_pose.transforms.augmentations import TRANSFORMS

    np.random.seed(seed)
    sample = {"keypoints": POSE[None].astype(np.float32), "keypoints_visible": ALL[None]}
    return TRANSFORMS.build(transform)({**sample, "img": image, "limbs": LIMBS})


def test_the_transform_moves_labels_with_pixels_and_follows_the_seed():
    image = dotted(POSE)
    first, again, other = (run({"type": "LimbTPS"}, image, seed) for seed in (0, 0, 1))
    assert_dots_at(first["img"], first["keypoints"][0])
    np.testing.assert_array_equal(first["img"], again["img"])
    assert (first["keypoints"] != other["keypoints"]).any()
    np.testing.assert_array_equal(image, dotted(POSE))
    assert run({"type": "LimbTPS", "prob": 0}, image)["img"] is image


def test_noise_has_the_spread_asked_for_and_does_not_wrap_round():
    noise = {"type": "GaussianNoise", "prob": 1, "sigma": 10}
    grey, white = (run(noise, np.full((99, 99, 3), v, np.uint8))["img"] for v in (100, 255))
    assert (grey.mean(), grey.std()) == pytest.approx((100, 10), abs=0.2)
    assert white.min() > 200
