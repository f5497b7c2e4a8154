import csv
import io

import numpy as np
import pytest
from scipy.io import savemat

from glvm_det.datasets.voc import read_voc_split
from glvm_det.parts.storage import load_detector, save_detector
from mmfauna_data.boxes import box_iou
from mmfauna_data.errors import UserError
from mmfauna_data.images import read_image


def saved(variables, **options):
    file = io.BytesIO()
    savemat(file, variables, **options)
    return file.getvalue()


@pytest.fixture
def horse_file(data_root):
    return data_root / "dpm-release5/models/horse_final.mat"


def test_every_reference_detection_is_found_and_no_other(data_root):
    folder = data_root / "dpm-release5"
    pairs, rows = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("images.csv", "detections.csv")
    )
    assert len(pairs) == 24
    for pair in pairs:
        detector = load_detector(folder / f"models/{pair['class']}_final.mat")
        image = read_image(data_root / f"VOCdevkit/VOC2007/JPEGImages/{pair['image']}.jpg")
        found = detector.detect(image, threshold=-1, box_regression=False)
        expected = [row for row in rows if pair.items() <= row.items()]
        for detection, row in zip(found, expected, strict=True):
            one_based = [float(row[edge]) for edge in ("x1", "y1", "x2", "y2")]
            assert detection.box + np.array([1, 1, 0, 0]) == pytest.approx(one_based, abs=0.01)
            assert detection.score == pytest.approx(float(row["score"]), abs=1e-3)
            assert detection.evidence.view + 1 == int(row["component"])


def test_box_regression_moves_windows_towards_the_labels(data_root, horse_file, tmp_path):
    save_detector(load_detector(horse_file), tmp_path / "horse.safetensors")
    detector = load_detector(tmp_path / "horse.safetensors")
    images = read_voc_split(data_root / "VOCdevkit/VOC2007/ImageSets/Main/val.txt")
    overlaps = []
    for image in [image for image in images if image.names.count("horse") == 1][:20]:
        pyramid = detector.features.pyramid(read_image(image.path))
        best = [detector.detect_in(pyramid, -2, refine, limit=1)[0].box for refine in (False, True)]
        overlaps.append(box_iou(np.array(best), image.boxes_of("horse"))[:, 0])
    window, refined = np.mean(overlaps, axis=0)
    assert refined > window + 0.01


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", "-v7"),
        (saved({"other": 1}), "lacks 'model'"),
        (saved({"model": np.arange(99)})[:-9], "cut short"),
        (saved({"model": np.zeros(3)}), "not a usable voc-release5 model"),
    ],
    ids=["hdf5", "no model", "truncated", "numbers"],
)
def test_other_matlab_files_are_refused_with_the_reason(content, reason, tmp_path):
    (tmp_path / "odd.mat").write_bytes(content)
    with pytest.raises(UserError, match=rf"odd\.mat.*{reason}"):
        load_detector(tmp_path / "odd.mat")


def test_a_model_with_a_changed_bit_is_refused(horse_file, tmp_path, capped):
    content, random = horse_file.read_bytes(), np.random.default_rng(0)
    for place in random.integers(136, len(content), 30):
        damaged = bytearray(content)
        damaged[place] ^= 1 << random.integers(8)
        (tmp_path / "damaged.mat").write_bytes(damaged)
        with pytest.raises(UserError, match=r"damaged\.mat is not a usable"):
            load_detector(tmp_path / "damaged.mat")
