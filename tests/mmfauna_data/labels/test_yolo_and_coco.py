"""YOLO sets as Ultralytics takes them, and COCO files as exporters write them."""

import json
import shutil

import numpy as np
import pytest

from mmfauna_data.errors import UserError
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def move(data, old, new):
    shutil.copytree(data.root / old, data.root / new, dirs_exist_ok=True)
    shutil.rmtree(data.root / old)


@pytest.mark.parametrize("prefix", ["", "./", "data/", "/home/ada/set/", "C:\\set\\"])
def test_a_split_may_be_a_list_of_images(data, prefix):
    path = rewrite(data.yolo(), "images/train", "train.txt\npath: ./")
    data.write("train.txt", f"{prefix}images/train/b.png\n\n{prefix}images/train/a.png\n")
    data.assert_read(read_labels(path))


@pytest.mark.parametrize(
    ("entry", "images", "texts"),
    [
        ("flat", "flat", "flat"),
        ("../train/images", "train/images", "train/labels"),
        ("/content/set/train/images", "train/images", "train/labels"),
        ("[pics/images]", "pics/images/deep", "pics/labels/deep"),
        ("images/x\npath: /nowhere", "images/x", "labels/x"),
        ("images/x\npath: null\ntest:", "images/x", "labels/x"),
    ],
)
def test_yolo_layouts(data, entry, images, texts):
    path = rewrite(data.yolo(), "images/train", entry)
    move(data, "images/train", images)
    move(data, "labels/train", texts)
    data.assert_read(read_labels(path))


def test_path_wins_over_the_folder_of_the_yaml_file(data):
    path = rewrite(data.yolo(), "train: ", "path: v2\ntrain: ")
    for folder in ("images", "labels"):
        shutil.copytree(data.root / folder, data.root / "v2" / folder)
    assert read_labels(path).pictures[0].name == "v2/images/train/a.png"


def test_the_split_that_is_read_is_known(data):
    path = data.yolo()
    without = read_labels(path, split="val")
    assert without.split == "train" and "val" in without.notes[0]
    for folder, name in (("images", "b.png"), ("labels", "b.txt")):
        (data.root / folder / "val").mkdir()
        (data.root / folder / "train" / name).rename(data.root / folder / "val" / name)
    rewrite(path, "train: ", "val: images/val\ntrain: ")
    train, val = read_labels(path), read_labels(path, split="val")
    assert (train.split, len(train.animals), val.split, len(val.animals)) == ("train", 2, "val", 1)
    assert len(read_labels(data.root / "images/val").animals) == 1


def test_float_classes_repeats_strays_and_faulty_files(data):
    path, text = data.yolo(), data.root / "labels/train/b.txt"
    text.write_text(2 * f"0.0{text.read_text()[1:]}")
    shutil.copy(text, text.with_name("lost.txt"))
    shutil.copy(data.root / "images/train/b.png", data.root / "images/train/c.png")
    data.write("labels/train/c.txt", "0 0.5 0.5")
    labels = read_labels(path)
    data.assert_read(labels)
    for note, place in zip(labels.notes, ("b.txt, line 2", "c.txt: line 1", "lost"), strict=True):
        assert place in note


def test_each_yolo_class_has_its_own_names_and_flips(data):
    path = rewrite(
        data.yolo(), "0: cat\nkpt_names:", "0: cat\n  1: bird\nkpt_names:\n  1: [x, y, z]"
    )
    text = data.root / "labels/train/b.txt"
    text.write_text(f"1{text.read_text()[1:]}")
    labels = read_labels(path)
    assert labels.skeleton_of("cat").flip_pairs == (("left_ear", "right_ear"),)
    birds = labels.of_species(["bird"])
    assert (birds.skeleton.keypoints, birds.skeleton.flip_pairs) == (("x", "y", "z"), None)
    np.testing.assert_allclose(birds.animals[0].points, data.points[2], atol=1e-4)


def test_a_yolo_set_of_boxes_with_only_a_class_count(data):
    data.images("images")
    data.write("labels/a.txt", "0 0.5 0.5 0.25 0.5")
    labels = read_labels(data.write("data.yaml", "train: images\nnc: 1"), species=["rat"])
    assert not labels.has_poses and len(labels.pictures) == 2
    assert labels.animals[0].box.tolist() == [30, 10, 50, 30]


def without_visibility(content):
    for annotation in content["annotations"]:
        del annotation["keypoints"][2::3]


@pytest.mark.parametrize("change", [without_visibility, lambda content: None])
def test_coco_without_names_or_visibility(data, change):
    path = data.coco(change)
    data.assert_read(read_labels(path))
    labels = read_labels(rewrite(path, f'"keypoints": {json.dumps(data.names)}, ', ""))
    assert labels.skeleton.keypoints == ("keypoint_0", "keypoint_1", "keypoint_2")
    np.testing.assert_array_equal([animal.points for animal in labels.animals], data.points)


def test_a_bad_edge_or_a_placeholder_point_costs_only_itself(data):
    def change(content):
        content["categories"][0]["skeleton"] += [[3, 4], ["nose", "left_ear"]]
        content["annotations"][0]["keypoints"][6:] = [-1, -1, 2]

    labels = read_labels(data.coco(change))
    data.assert_read(labels)
    assert labels.skeleton.edges == (("nose", "right_ear"), ("nose", "left_ear"))
    assert "[3, 4]" in labels.notes[0] and "-1, -1" in labels.notes[1]


@pytest.mark.parametrize("poses", [True, False])
@pytest.mark.parametrize("flag", ["iscrowd", "ignore", "difficult"])
def test_a_crowd_is_no_animal_and_survives_writing(data, flag, poses):
    def change(content):
        content["annotations"].append(
            {"image_id": 2, "category_id": 1, "bbox": [1, 2, 3, 4], flag: 1}
        )
        content["images"][0]["complete"] = False
        for record in () if poses else content["annotations"] + content["categories"]:
            record.update(keypoints=[], skeleton=[])

    first = read_labels(data.coco(change))
    write_labels(first, data.root / "again.json")
    for labels in (first, read_labels(data.root / "again.json")):
        (crowd,) = labels.ignored
        assert (crowd.picture, crowd.box.tolist()) == (labels.pictures[1], [1, 2, 4, 6])
        assert (len(labels.animals), labels.has_poses) == (3, poses)
        assert labels.incomplete == {labels.pictures[0]}


def as_label_studio(content):
    """Its export has one pose for each picture, in a category of its own."""
    content["categories"] = [
        {"id": 1, "name": "cat"},
        content["categories"][0] | {"id": 2, "name": "default"},
    ]
    for annotation in list(content["annotations"]):
        pose = {"category_id": 2, "keypoints": annotation.pop("keypoints"), "bbox": [1, 1, 2, 2]}
        content["annotations"].append(annotation | pose)


def test_label_studios_coco_boxes_join_their_poses(data):
    labels = read_labels(data.coco(as_label_studio))
    data.assert_read(labels)
    assert labels.species == ("cat",) and labels.animals[2].box.tolist() == [6, 6, 42, 34]

    def mix(content):
        as_label_studio(content)
        content["annotations"][3]["keypoints"][3:] = content["annotations"].pop(4)["keypoints"][3:]

    mixed = read_labels(data.coco(mix))
    assert [animal.labelled.any() for animal in mixed.animals] == [False, False, True]
    assert "mix several animals" in mixed.notes[0]


def test_a_roboflow_folder_is_read_by_split(data):
    def change(content):
        content["categories"].insert(0, {"id": 0, "name": "cats", "supercategory": "none"})

    path = data.coco(change)
    for part in ("train", "valid"):
        shutil.copytree(data.root / "images", data.root / "set" / part)
        shutil.copy(path, data.root / "set" / part / "_annotations.coco.json")
    labels = read_labels(data.root / "set", split="val")
    data.assert_read(labels)
    assert (labels.split, labels.pictures[0].path.parent.name) == ("val", "valid")


def test_cvats_coco_folder_with_tracks(data):
    path = data.coco(lambda content: content["annotations"][0].update(attributes={"track_id": 0}))
    move(data, "images", "set/images/day_1")
    (data.root / "set/annotations").mkdir()
    path.rename(data.root / "set/annotations/person_keypoints_day_1.json")
    labels = read_labels(data.root / "set")
    data.assert_read(labels)
    assert [animal.individual for animal in labels.animals] == ["track_0", None, None]


def test_a_slip_of_the_keys_gets_the_near_spelling(data):
    with pytest.raises(UserError, match=r"has no 'caat'\. Did you mean 'cat'\?"):
        read_labels(data.coco(), species=["caat"])
    with pytest.raises(UserError, match=r"Did you mean 'labels\.json'\?"):
        read_labels(data.root / "lables.json")
