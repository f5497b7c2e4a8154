import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from glvm_det.parts.drawing import AGAINST, FOR, OBJECT, draw_detections, draw_model
from glvm_det.parts.storage import detector_from_bytes, load_detector, save_detector
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image


@pytest.fixture
def stored(repo):
    """Finds plain squares and discs. A negative part holds down a square with a hole."""
    return repo / "tests/stored/detector_v1.safetensors"


@pytest.fixture
def shapes(repo):
    return read_image(repo / "tests/stored/shapes.png")


def unpacked(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["mmfauna_detector"]), safetensors.numpy.load_file(path)


def packed(header, tensors):
    return safetensors.numpy.save(tensors, {"mmfauna_detector": json.dumps(header)})


def test_a_file_of_format_1_still_finds_the_same(stored, shapes):
    disc, square = load_detector(stored).detect(shapes)
    assert (disc.name, square.name) == ("disc", "square")
    assert disc.box == pytest.approx([100, 52, 140, 92], abs=1e-3)
    assert square.box == pytest.approx([20, 20, 60, 60], abs=1e-3)
    assert (disc.margin, disc.score) == pytest.approx((0.5, 1 / (1 + np.exp(-2))), abs=1e-4)
    assert square.score == pytest.approx(0.7078, abs=1e-4)


def test_the_evidence_shows_what_held_a_window_down(stored, shapes):
    _, _, holed = load_detector(stored).detect(shapes, threshold=-0.1, limit=2)[-3:]
    against = holed.evidence.parts[-1]
    assert holed.box == pytest.approx([180, 28, 220, 68], abs=1e-3)
    assert against.negative
    assert against.box == pytest.approx([192, 40, 208, 56])
    assert against.contribution < -0.5
    assert holed.margin == pytest.approx(holed.evidence.score - holed.rival.score, abs=1e-4)


def test_drawings_mark_evidence_for_and_against(stored, shapes):
    detector = load_detector(stored)
    picture = draw_detections(shapes, detector.detect(shapes))
    assert tuple(picture[32, 40]) == AGAINST
    assert tuple(picture[72, 100]) == OBJECT
    np.testing.assert_array_equal(draw_detections(shapes, []), shapes)
    assert {FOR, AGAINST, OBJECT} <= set(map(tuple, draw_model(detector).reshape(-1, 3).tolist()))


def test_saving_keeps_every_detection(stored, shapes, tmp_path):
    save_detector(load_detector(stored), tmp_path / "copy.any")
    before, after = (
        [(d.name, d.score, *d.box) for d in load_detector(path).detect(shapes, -1)]
        for path in (stored, tmp_path / "copy.any")
    )
    assert before == after


def test_a_model_with_nan_does_not_replace_a_file(stored, tmp_path):
    detector, path = load_detector(stored), tmp_path / "detector.safetensors"
    path.write_text("earlier")
    broken = replace(detector, models=(replace(detector.models[0], threshold=np.nan),))
    with pytest.raises(UserError, match="not finite"):
        save_detector(broken, path)
    assert path.read_text() == "earlier"


def test_a_later_format_asks_for_an_upgrade(stored):
    header, tensors = unpacked(stored)
    with pytest.raises(UserError, match="Upgrade"):
        detector_from_bytes(packed(header | {"version": 3}, tensors), "later")


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "trap.pth").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(UserError, match=r"trap\.pth"):
        load_detector(tmp_path / "trap.pth")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_file_is_refused(stored):
    content = stored.read_bytes()
    for length in (0, 7, 100, len(content) // 2, len(content) - 1):
        with pytest.raises(UserError, match="not a usable detector file"):
            detector_from_bytes(content[:length], "short")


@pytest.mark.parametrize("odd", [None, "x", -1, 0, 1.5, True, 10**30, 1e39, [], [[1]], {}])
def test_a_damaged_structure_is_refused_or_runs(stored, shapes, odd, places, capped):
    header, tensors = unpacked(stored)
    spots = list(places(header))
    for index in np.random.default_rng(len(repr(odd))).permutation(len(spots))[:40]:
        container, key = spots[index]
        sound, container[key] = container[key], odd
        check_refused_or_runs(packed(header, tensors), shapes)
        container[key] = sound


def test_a_damaged_tensor_is_refused_or_runs(stored, shapes, capped):
    header, tensors = unpacked(stored)
    for name, sound in sorted(tensors.items())[::2]:
        for odd in (sound[:0], sound[..., :-1], sound[None], sound * np.nan, sound.astype("i1")):
            check_refused_or_runs(packed(header, tensors | {name: odd.copy()}), shapes)


def check_refused_or_runs(content, image):
    try:
        detector = detector_from_bytes(content, "damaged")
    except UserError:
        return
    for detection in detector.detect(image[:72, :72], -np.inf, limit=2):
        assert np.isfinite([detection.score, *detection.box]).all()
