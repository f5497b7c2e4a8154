import cv2
import numpy as np
import pytest

from glvm_det.features.hog import HOG_MIRROR, HOG_PADDING, HogFeatures, hog
from glvm_det.features.resizing import resize
from glvm_det.parts.model import mirror_cells
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image


def noise(height, width, seed=0):
    return np.random.default_rng(seed).uniform(0, 255, (height, width, 3)).astype(np.float32)


def plain_hog(image, size):
    """The definition, a pixel and a cell at a time."""
    height, width = image.shape[:2]
    rows, columns = int(height / size + 0.5), int(width / size + 0.5)
    angles = np.radians(20 * np.arange(18))
    directions = np.stack([np.cos(angles), np.sin(angles)], 1).round(4)
    bins = np.zeros((rows, columns, 18))
    for y in range(1, rows * size - 1):
        for x in range(1, columns * size - 1):
            v, u = min(y, height - 2), min(x, width - 2)
            slopes = np.stack(
                [image[v, u + 1] - image[v, u - 1], image[v + 1, u] - image[v - 1, u]]
            )
            slope = slopes[:, (slopes**2).sum(0).argmax()]
            down = (1 - abs((y + 0.5) / size - 0.5 - np.arange(rows))).clip(0)
            across = (1 - abs((x + 0.5) / size - 0.5 - np.arange(columns))).clip(0)
            bins[..., (directions @ slope).argmax()] += np.hypot(*slope) * np.outer(down, across)
    unsigned = bins[..., :9] + bins[..., 9:]
    energy = (unsigned**2).sum(2)
    cells = np.zeros((rows, columns, 32))
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            for block, (i, j) in enumerate([(y, x), (y - 1, x), (y, x - 1), (y - 1, x - 1)]):
                norm = np.sqrt(energy[i : i + 2, j : j + 2].sum() + 1e-4)
                clipped = np.minimum(np.r_[bins[y, x], unsigned[y, x]] / norm, 0.2)
                cells[y, x, :27] += clipped / 2
                cells[y, x, 27 + block] = 0.2357 * clipped[:18].sum()
    return cells[1:-1, 1:-1]


def test_features_and_resizing_match_voc_release5(data_root):
    expected = np.load(data_root / "dpm-release5/hog_expected.npz")
    image = read_image(data_root / "dpm-release5/hog_input.png")
    np.testing.assert_allclose(hog(image, 8), expected["sbin8"], atol=1e-5)
    np.testing.assert_allclose(hog(image, 4), expected["sbin4"], atol=1e-5)
    np.testing.assert_allclose(resize(image, 2**-0.3), expected["resized"], atol=1e-3)


@pytest.mark.parametrize(("height", "width", "size"), [(37, 43, 8), (30, 21, 4), (27, 40, 6)])
def test_features_follow_their_definition(height, width, size):
    image = noise(height, width)
    np.testing.assert_allclose(hog(image, size), plain_hog(image, size), atol=1e-5)


def test_a_flipped_image_permutes_the_channels():
    image = noise(40, 48)
    flipped = mirror_cells(hog(image), HOG_MIRROR)
    np.testing.assert_allclose(hog(image[:, ::-1]), flipped, atol=1e-5)


@pytest.mark.parametrize("scale", [0.99, 0.71, 0.5, 0.13])
def test_resizing_averages_areas_as_opencv_does(scale):
    image = noise(61, 94)
    small = resize(image, scale)
    expected = cv2.resize(image, small.shape[1::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(small, expected, atol=0.05)


def test_each_level_holds_the_features_at_its_stride():
    image = noise(170, 200)
    pyramid = HogFeatures(8, 3).pyramid(image)
    assert len(pyramid.levels) == 3 + 7
    np.testing.assert_allclose(pyramid.strides[:, 0], 4 * 2 ** (np.arange(10) / 3))
    scaled = resize(image, 2 ** (-1 / 3))
    for level, cells in ((1, hog(scaled, 4)), (4, hog(scaled)), (7, hog(resize(scaled, 0.5)))):
        np.testing.assert_array_equal(pyramid.window(level, 1, 1, cells.shape[:2]), cells)
        assert (pyramid.window(level, -3, -3, (4, 70)) == HOG_PADDING).all()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (39, 39)])
def test_an_image_under_five_cells_has_no_levels(shape):
    assert HogFeatures().pyramid(noise(*shape)).levels == ()


def test_limits_are_named():
    with pytest.raises(UserError, match="64,000,000 pixels"):
        HogFeatures().pyramid(np.broadcast_to(np.uint8(0), (8001, 8000, 3)))
    with pytest.raises(UserError, match="even cell_size"):
        HogFeatures(cell_size=5)
