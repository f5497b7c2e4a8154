import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

import mmfauna
from glvm_det.parts.detector import Detector
from mmfauna.cli import main
from mmfauna_data.images import read_image

BOXES = [[100, 52, 40, 40], [20, 20, 40, 40]]


@pytest.fixture(autouse=True)
def folder(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(repo / "tests/stored/detector_v1.safetensors", "model")
    shutil.copy(repo / "tests/stored/shapes.png", "shapes.png")


def detect(*arguments):
    main(["detect", "--model", "model", "--out", "found.json", *arguments])
    return json.loads(Path("found.json").read_text())


def all_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def boxes(found):
    return [annotation["bbox"] for annotation in found["annotations"]]


def test_the_output_is_coco_with_the_evidence(capsys):
    detect("shapes.png")
    assert capsys.readouterr().out == "Found 1 square, 1 disc in 1 image: found.json\n"
    coco = COCO("found.json")
    disc, square = coco.loadAnns(coco.getAnnIds(imgIds=1))
    assert coco.imgs[1] == {"id": 1, "file_name": "shapes.png", "width": 240, "height": 112}
    assert [coco.cats[one["category_id"]]["name"] for one in (disc, square)] == ["disc", "square"]
    assert [disc["bbox"], square["bbox"]] == BOXES
    own, rival = (
        sum(piece["score"] for piece in [square[side]["root"], *square[side]["parts"]])
        for side in ("evidence", "rival")
    )
    assert square["score"] == pytest.approx(own - rival, abs=1e-3)


def test_the_threshold_and_the_root_window():
    found = detect("shapes.png", "--threshold", "0.8", "--no-box-regression")
    assert boxes(found) == [[96, 48, 48, 48]]


@pytest.mark.parametrize("kind", ["grey", "16-bit", "12-bit", "rgba", "palette", "exif"])
def test_any_kind_of_image_gives_the_same_boxes(kind):
    image = Image.open("shapes.png")
    grey, exif = np.array(image.convert("L"), np.uint16), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if kind == "exif" else 1
    {
        "grey": image.convert("L"),
        "16-bit": Image.fromarray(grey * 257),
        "12-bit": Image.fromarray(grey * 16),
        "rgba": image.convert("RGBA"),
        "palette": image.quantize(),
        "exif": image.transpose(Image.Transpose.ROTATE_90),
    }[kind].save("odd.png", exif=exif)
    assert boxes(detect("odd.png")) == BOXES


@pytest.mark.parametrize("size", [(1, 1), (39, 500), (44, 44)])
def test_an_image_smaller_than_the_model_has_no_detections(size):
    Image.new("RGB", size).save("small.png")
    assert boxes(detect("small.png", "--threshold", "-100")) == []


def test_a_crowd_is_reported_in_full():
    Image.fromarray(np.tile(read_image("shapes.png")[:64, :64], (12, 12, 1))).save("crowd.png")
    assert len(boxes(detect("crowd.png", "--threshold", "0.65"))) >= 121


def test_folders_keep_their_order_and_names_on_threads():
    for index in range(6):
        Path(f"site/{index}").mkdir(parents=True)
        Image.open("shapes.png").crop((0, 0, 240 - 30 * index, 112)).save(f"site/{index}/a.png")
    found = detect("site", "--threads", "3", "--render", "drawn", "--draw-model", "model.png")
    assert found == detect("site", "--threads", "1")
    for index, image in enumerate(found["images"]):
        assert image["file_name"] == f"site/{index}/a.png"
        assert read_image(f"drawn/{index}/a.png").shape == (112, 240 - 30 * index, 3)
    assert read_image("model.png").any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.png", "missing.png does not exist"),
        ("empty", "no images in empty"),
        ("model", "model is not a readable image"),
        ("shapes.png --render .", "shapes.png is also an input"),
        ("shapes.png --draw-model shapes.png", "shapes.png is also an input"),
        ("shapes.png --out labels.json", "labels.json is not known as an unchanged result"),
        ("shapes.png --render mine", "shapes.png is not known as an unchanged result"),
        ("shapes.png --draw-model mine/shapes.png", "is not known as an unchanged result"),
        ("shapes.png --draw-model model.pdf", "End --draw-model in .png"),
        ("shapes.png --out found.csv", "End --out in .json"),
        ("shapes.png --model shapes.png", "shapes.png is not a usable detector"),
        ("shapes.png --model model", "as an earlier model does"),
        ("shapes.png --threshold nan", "--threshold"),
        ("shapes.png --threads 0", "--threads"),
        ("shapes.png --device abacus", "no device 'abacus'"),
    ],
)
def test_a_mistake_exits_2_and_changes_nothing(arguments, message, capsys):
    Path("empty").mkdir()
    Path("mine").mkdir()
    Path("mine/shapes.png").write_text("a recording")
    Path("labels.json").write_text('{"images": [], "annotations": [], "categories": []}')
    before = all_files()
    with pytest.raises(SystemExit, match="2"):
        detect(*arguments.split())
    assert message in capsys.readouterr().err
    assert all_files() == before


@pytest.fixture
def photos():
    Path("photos").mkdir()
    for index in range(6):
        Image.open("shapes.png").crop((0, 0, 240 - 9 * index, 112)).save(f"photos/{index}.jpg")
    return ["photos", "--threads", "1", "--render", "photos/drawn"]


def test_a_truncated_image_costs_only_itself(photos, capsys):
    Path("photos/2.jpg").write_bytes(Path("photos/2.jpg").read_bytes()[:900])
    found = detect(*photos)
    assert [image["file_name"][7] for image in found["images"]] == list("01345")
    assert len(boxes(found)) >= 5
    assert "2.jpg is not a readable image" in capsys.readouterr().err.replace("photos/", "")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_to_the_same_bytes(photos, how, forked, monkeypatch):
    detect(*photos)
    unbroken = all_files()
    Path("found.json").unlink()
    shutil.rmtree("photos/drawn")

    def interrupted():
        save = Image.Image.save

        def save_or_stop(image, path, **options):
            save(image, path, **options)
            if len(list(Path("photos/drawn").glob("[0-9].jpg"))) == 3:
                signal.raise_signal(how)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        Image.Image.save = save_or_stop
        detect(*photos)

    forked(interrupted).join(60)
    assert not Path("found.json").exists()
    search, searched = Detector.detect, []
    monkeypatch.setattr(Detector, "detect", lambda *a, **k: searched.append(1) or search(*a, **k))
    detect(*photos)
    assert len(searched) == 2
    assert all_files() == unbroken


@pytest.mark.parametrize("change", ["threshold", "image"])
def test_unfinished_work_is_not_used_after_a_change(photos, change, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("glvm_det.parts.drawing.draw_detections", lambda *_: sys.exit(1))
        with pytest.raises(SystemExit):
            detect(*photos)
    if change == "image":
        Image.new("RGB", (240, 112)).save("photos/0.jpg")
    found = detect(*photos, *(["--threshold", "2"] if change == "threshold" else []))
    assert 1 not in [annotation["image_id"] for annotation in found["annotations"]]


def test_python_takes_the_options_of_the_command(photos):
    expected = detect("photos", "--threshold", "0.8", "--no-box-regression")
    options = dict(threshold=0.8, box_regression=False, render="drawn", draw_model="model.png")
    for detector in ("model", mmfauna.open_detector("model")):
        results = mmfauna.detect("photos", detector, out="python.json", threads=2, **options)
        assert json.loads(Path("python.json").read_text()) == expected
        assert [len(results), len(list(Path("drawn").iterdir()))] == [6, 6]


def test_a_named_video_is_searched_frame_by_frame():
    with av.open("clip.avi", "w") as video:
        stream = video.add_stream("ffv1", 10, width=240, height=112, pix_fmt="bgr0")
        frames = [av.VideoFrame.from_ndarray(read_image("shapes.png")) for _ in range(2)]
        for frame in (*frames, None):
            video.mux(stream.encode(frame))
    found = detect("clip.avi", "--render", "drawn")
    assert [image["frame_id"] for image in found["images"]] == [0, 1]
    assert boxes(found) == 2 * BOXES
    assert Path("drawn/clip.avi/000001.jpg").exists()


def test_release5_models_run_together_without_torch_or_noise(data_root):
    image = data_root / "VOCdevkit/VOC2007/JPEGImages/002633.jpg"
    models = [f"--model={data_root}/dpm-release5/models/{n}_final.mat" for n in ("cow", "horse")]
    code = "import sys, mmfauna.cli; mmfauna.cli.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", code, "detect", image, *models, "--out", "found.json"]
    subprocess.run(command, check=True)  # A first run says that it compiles.
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    annotations = json.loads(Path("found.json").read_text())["annotations"]
    horse = next(annotation for annotation in annotations if annotation["category_id"] == 2)
    assert horse["score"] == pytest.approx(-0.35149, abs=1e-3)


def test_a_first_run_says_once_that_it_compiles(tmp_path):
    code = "from glvm_det.features.resizing import _overlaps as f; f(4, 2)"
    command, cache = [sys.executable, "-c", code], {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.run(command, capture_output=True, env=os.environ | cache) for _ in range(2)]
    assert [run.stderr.count(b"Compiling") for run in runs] == [1, 0]


def test_kernels_run_where_their_code_cannot_be_kept(tmp_path, monkeypatch):
    # Permissions do not stop root, so a file stands where each cache folder would go.
    Path("__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr("glvm_det.compiling._listener.message", "")
    source = "from glvm_det.simd import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    Path("kernels.py").write_text(source)
    double = runpy.run_path(str(tmp_path / "kernels.py"))["double"]
    assert double(21) == 42
    assert double.stats.cache_path is None


@pytest.mark.cuda
def test_cuda_gives_the_same_boxes():
    assert boxes(detect("shapes.png", "--device", "cuda")) == BOXES
