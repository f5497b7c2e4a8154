"""LabelMe, Label Studio and CVAT, whose points and boxes are separate shapes."""

import base64
import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
import sleap_io
from PIL import Image

from mmfauna_data.errors import UserError
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.formats.shapes import Shape, assemble, named_point
from mmfauna_data.labels.notes import Notes
from mmfauna_data.pictures import Picture
from mmfauna_data.video_writer import writing_video


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("grouped", [True, False])
@pytest.mark.parametrize("form", ["labelme", "label_studio", "cvat"])
def test_points_join_their_boxes_by_group_or_by_position(data, form, grouped):
    path = getattr(data, form)(grouped)
    for source in (path, data.root):
        labels = read_labels(source)
        data.assert_read(labels)
        assert labels.species == ("cat",) and not labels.notes
        np.testing.assert_allclose(labels.animals[2].box, [6, 6, 42, 34], atol=1e-4)


def test_shuffled_points_are_never_given_to_the_wrong_box(tmp_path):
    given = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        corners = rng.uniform(0, 100, (4, 1, 2))
        truth = (corners + rng.uniform(0, 40, (4, 3, 2))).astype(np.float32)
        boxes = [Shape("cat", np.r_[corner, corner + 40]) for corner in corners[:, 0]]
        points = [
            Shape(points=[named_point(name, xy)])
            for pose in truth
            for name, xy in zip("abc", pose, strict=True)
        ]
        shapes = boxes + [points[index] for index in rng.permutation(12)]
        labels = assemble(tmp_path, {Picture(tmp_path, "x"): shapes}, Notes())
        for animal, pose in zip(labels.animals, truth, strict=True):
            for name, xy in zip(labels.skeleton.keypoints, animal.points, strict=True):
                assert np.isnan(xy).all() or (xy == pose["abc".index(name)]).all()
        count = sum(animal.labelled.sum() for animal in labels.animals)
        assert count == 12 or f"({12 - count})" in labels.notes[0]
        given += count
    assert given > 0.8 * 30 * 12


def test_labelme_without_boxes_takes_one_animal_and_notes_several(data):
    folder = data.labelme(grouped=False)
    for file in folder.glob("*.json"):
        edit(file, lambda c: c.update(shapes=[s for s in c["shapes"] if s["label"] != "cat"]))
    labels = read_labels(folder, species=["cat"])
    np.testing.assert_array_equal([a.points for a in labels.animals], data.points[2:])
    assert "any of several animals" in labels.notes[0] and "a.png" in labels.notes[0]


def test_labelme_groups_that_are_used_for_visibility_do_not_split_an_animal(data):
    def change(content):
        for shape, visibility in zip(content["shapes"][1:], (2, 1, 2), strict=True):
            shape["group_id"] = visibility

    data.assert_read(read_labels(edit(data.labelme(False) / "b.json", change).parent))


def test_labelme_reads_typed_names_as_one_and_notes_other_shapes(data):
    def change(content):
        content["shapes"][1]["label"] = "Nose "
        content["shapes"].append({"label": "x", "points": [[0, 0], [5, 5]], "shape_type": "line"})

    labels = read_labels(edit(data.labelme() / "b.json", change).parent)
    data.assert_read(labels)
    assert "line in b.json" in labels.notes[0] and "'Nose' as 'nose'" in labels.notes[1]


def test_labelme_falls_back_on_the_image_inside_it(data):
    folder = data.labelme()
    pixels = np.array(Image.open(folder / "a.png"))
    encoded = base64.b64encode((folder / "a.png").read_bytes()).decode()
    edit(folder / "a.json", lambda content: content.update(imageData=encoded))
    (folder / "a.png").unlink()
    np.testing.assert_array_equal(read_labels(folder).pictures[0].read(), pixels)


def test_label_studio_takes_the_newest_annotation_and_notes_the_rest(data):
    def change(tasks):
        tasks[0]["annotations"].insert(0, {"created_at": "2020-01-01T00:00:00Z", "result": []})
        tasks[1]["annotations"].append({"was_cancelled": True, "created_at": "2099", "result": []})
        tasks.append({"data": {"img": "s3://lab/c.png"}, "annotations": [], "predictions": [1]})

    labels = read_labels(edit(data.label_studio(), change))
    data.assert_read(labels)
    assert "more than once" in labels.notes[0] and "c.png" in labels.notes[1]


def test_label_studio_json_min_and_local_files(data):
    tasks = json.loads(data.label_studio().read_text())
    size = {"original_width": 80, "original_height": 40}
    minimal = [
        {
            "img": f"/data/local-files/?d=my%20lab/{name}",
            "kp": [r["value"] | size for r in task["annotations"][0]["result"]],
        }
        for name, task in zip(("a.png", "b.png"), tasks, strict=True)
    ]
    data.assert_read(read_labels(data.write("min.json", json.dumps(minimal))))


def test_label_studio_as_sleap_io_writes_it(data):
    theirs = sleap_io.load_slp(str(data.sleap()))
    theirs.remove_predictions()
    sleap_io.save_labelstudio(theirs, str(data.root / "tasks.json"))
    labels = read_labels(data.root / "tasks.json")
    data.assert_read(labels)
    assert not any(animal.boxed for animal in labels.animals)


def test_a_turned_rectangle_gives_the_box_around_it(data):
    def turn(tasks):
        value = {"x": 50, "y": 25, "width": 25, "height": 25, "rotation": 90}
        tasks[1]["annotations"][0]["result"][0]["value"] |= value

    box = read_labels(edit(data.label_studio(), turn)).animals[2].box
    np.testing.assert_allclose(box, [30, 10, 40, 30], atol=1e-4)
    path = data.cvat()
    path.write_text(path.read_text().replace('xtl="6.0"', 'rotation="90" xtl="6.0"'))
    np.testing.assert_allclose(read_labels(path).animals[2].box, [10, 2, 38, 38], atol=1e-4)


def test_cvat_skeletons_have_bones_and_hidden_points_are_unlabelled(data):
    labels = read_labels(data.cvat())
    assert labels.skeleton.edges == (("nose", "right_ear"),)
    assert labels.animals[0].labelled.tolist() == [True, True, False]


@pytest.mark.parametrize("exported_frames", [True, False])
def test_cvat_tracks_give_their_keyframes(data, exported_frames):
    pixels = [np.full((48, 80, 3), 40 * number, np.uint8) for number in range(5)]
    with writing_video(data.root / "clip.mp4", Fraction(10)) as add:
        for frame in pixels:
            add(frame)
    if exported_frames:
        (data.root / "images").mkdir()
        for number, frame in enumerate(pixels):
            Image.fromarray(frame).save(data.root / f"images/frame_{number:06d}.PNG")
        (data.root / "clip.mp4").unlink()
    shapes = "".join(
        f'<skeleton frame="{frame}" keyframe="{key}"><points label="nose" keyframe="{key}" '
        f'outside="{outside}" points="{frame}.5,9"/></skeleton>'
        for frame, key, outside in ((1, 1, 0), (2, 0, 0), (3, 1, 0), (4, 1, 1))
    )
    meta = "<meta><task><source>clip.mp4</source></task></meta>"
    text = f'<annotations>{meta}<track id="7" label="rat">{shapes}</track></annotations>'
    labels = read_labels(data.write("annotations.xml", text))
    assert [(a.keypoints[0, 0], a.individual) for a in labels.animals] == [
        (1.5, "track_7"),
        (3.5, "track_7"),
    ]
    assert [round(picture.read().mean() / 40) for picture in labels.pictures] == [1, 3]
    assert "interpolated" in labels.notes[0]


def test_cvat_points_without_names_are_numbered(data):
    shutil.copy(data.images("images")[0], data.root / "images/c.png")
    shapes = {"a": "1,2;3,4;5,6", "b": "2,3;4,5;6,7", "c": "1,2;3,4"}
    images = "".join(
        f'<image name="{name}.png"><points label="rat" points="{points}"/></image>'
        for name, points in shapes.items()
    )
    labels = read_labels(data.write("a.xml", f"<annotations>{images}</annotations>"))
    assert labels.species == ("rat",) and len(labels.animals) == 2
    assert labels.animals[1].keypoints.tolist() == [[2, 3], [4, 5], [6, 7]]
    assert "c.png" in labels.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("voc.xml", "<annotation/>", "not CVAT's XML"),
        ("cut.xml", "<annotations>", "not valid XML"),
        ("text.json", '[{"data": {"text": "hello"}}]', "task 1: it names no image"),
        ("a.json", '{"imagePath": "a.png", "shapes": [{}]}', r"shapes\[0\]: 'label' is missing"),
        ("export.zip", "", "Unpack it"),
    ],
)
def test_other_files_are_refused_with_the_cause(data, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_labels(data.write(name, text))
