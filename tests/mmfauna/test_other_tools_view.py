"""Results as other tools see them: doubtful points, and images with an orientation tag."""

import json

import numpy as np
import pandas as pd
import pytest
import sleap_io
from PIL import ExifTags, Image

from mmfauna.results import Pose, Prediction, Results
from mmfauna_data.frames import Frame
from mmfauna_data.labels import Picture, Skeleton, read_labels

SPOT = 5, 3


def results_on(picture):
    """A nose on the bright pixel of the picture as it is read, and a doubtful tail."""
    frame = Frame.of(picture, picture.read())
    (nose,) = np.argwhere(frame.grey > 128)[:, ::-1]
    points = {"keypoints": np.float32([nose, [9, 9]]), "scores": np.float32([0.9, 0.1])}
    results = Results({"mouse": Skeleton(("nose", "tail"))})
    results.append(Prediction(frame.picture, [Pose(species="mouse", box=frame.box, **points)]))
    return results


def tagged(folder, tag, size=(32, 20)):
    image, exif = Image.new("L", size), Image.Exif()
    image.putpixel(SPOT, 255)
    exif[ExifTags.Base.Orientation] = tag
    image.save(folder / "a.png", exif=exif)
    return folder / "a.png"


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize(
    ("size", "read_as"),
    [
        ((32, 20), {}),
        ((20, 20), {}),
        ((32, 20), {"upright": False}),
        ((32, 20), {"stated_size": (32, 20)}),
    ],
)
def test_sleap_and_deeplabcut_get_the_stored_images_coordinates(tmp_path, tag, size, read_as):
    results = results_on(Picture(tagged(tmp_path, tag, size), "a.png", **read_as))
    for name in ("a.slp", "a.csv", "a.json"):
        results.save(tmp_path / name)

    (frame,) = sleap_io.load_slp(str(tmp_path / "a.slp"))
    assert tuple(frame[0]["nose"]["xy"]) == SPOT and frame.image[SPOT[1], SPOT[0], 0] == 255
    assert tuple(frame.video.backend_metadata["shape"][1:3]) == size[::-1]
    table = pd.read_csv(tmp_path / "a.csv", header=[0, 1, 2], index_col=0)
    assert tuple(table["mmfauna", "nose"].iloc[0, :2]) == SPOT

    (animal,) = read_labels(tmp_path / "a.json").animals
    x, y = animal.keypoints[0].astype(int)
    assert animal.picture.read()[y, x, 0] == 255


def test_a_doubtful_point_keeps_its_place_but_is_no_label(tmp_path):
    results_on(Picture(tagged(tmp_path, 1), "a.png")).save(tmp_path / "a.json")
    (annotation,) = json.loads((tmp_path / "a.json").read_text())["annotations"]
    assert annotation["keypoints"] == [*SPOT, 2, 9, 9, 0] and annotation["num_keypoints"] == 1
    labels = read_labels(tmp_path / "a.json")
    assert labels.animals[0].labelled.tolist() == [True, False]
    assert "look like predictions, read as labels" in labels.notes[0]


@pytest.mark.parametrize(("score", "is_noted"), [(0.7, True), (1.0, False), (None, False)])
def test_a_detectors_boxes_are_not_labels_unawares(tmp_path, score, is_noted):
    content = {
        "images": [{"id": 1, "file_name": tagged(tmp_path, 1).name}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8], "score": score}],
        "categories": [{"id": 1, "name": "mouse"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(content))
    assert bool(read_labels(tmp_path / "a.json").notes) == is_noted
