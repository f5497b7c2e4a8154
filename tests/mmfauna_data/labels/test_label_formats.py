import json
import shutil
import unicodedata

import numpy as np
import pytest
import sleap_io
from pycocotools.coco import COCO

from mmfauna_data.errors import UserError
from mmfauna_data.labels import UNNAMED, read_labels
from mmfauna_data.labels.formats.coco_writer import write_labels


@pytest.mark.parametrize("form", ["coco", "deeplabcut", "yolo", "sleap"])
def test_every_format_gives_the_same_animals(data, form):
    data.assert_read(read_labels(getattr(data, form)()))


@pytest.mark.parametrize("form", ["coco", "deeplabcut", "yolo"])
def test_byte_order_marks_and_windows_line_ends(data, form):
    path = getattr(data, form)()
    for file in data.root.rglob("*.*"):
        if file.suffix != ".png":
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    data.assert_read(read_labels(path))


@pytest.mark.parametrize("form", ["coco", "deeplabcut", "yolo", "sleap"])
def test_a_project_can_be_moved(data, form, tmp_path_factory):
    path = getattr(data, form)().relative_to(data.root)
    moved = shutil.move(data.root, tmp_path_factory.mktemp("elsewhere") / "größe 猫")
    data.assert_read(read_labels(moved / path))


def each(key, change):
    return lambda content: [change(record) for record in content[key]]


def renumber_category(number):
    def change(content):
        content["categories"][0]["id"] = number
        each("annotations", lambda a: a.update(category_id=number))(content)

    return change


def binary_visibility(annotation):
    annotation["keypoints"][2::3] = [min(v, 1) for v in annotation["keypoints"][2::3]]


def second_spelling(content):
    content["categories"].append(content["categories"][0] | {"id": 5, "name": "Cat "})
    content["annotations"][1]["category_id"] = 5


def animal_pose(content):
    content["images"] = {str(image["id"]): image["file_name"] for image in content["images"]}
    content["categories"][0]["skeleton"] = [[0, 2]]
    for annotation in content["annotations"]:
        binary_visibility(annotation)
        x, y, width, height = annotation["bbox"]
        triples = np.reshape(annotation["keypoints"], (-1, 3)).tolist()
        annotation.update(bbox=[x, y, x + width, y + height], keypoints=triples)
        del annotation["id"]


COCO_VARIATIONS = {
    "bare annotations": each(
        "annotations", lambda a: [a.pop(key) for key in ("area", "iscrowd", "num_keypoints", "id")]
    ),
    "empty cells as NaN": lambda c: c["annotations"][0].update(bbox=[float("nan")] * 4),
    "no sizes": each("images", lambda image: [image.pop("width"), image.pop("height")]),
    "categories from zero": renumber_category(0),
    "categories with gaps": renumber_category(17),
    "ids as text": each("annotations", lambda a: a.update(image_id=str(a["image_id"]))),
    "binary visibility": each("annotations", binary_visibility),
    "Cat and cat": second_spelling,
    "edges from zero": each("categories", lambda c: c.update(skeleton=[[0, 2]])),
    "Windows paths": each("images", lambda i: i.update(file_name=f"C:\\lab\\{i['file_name']}")),
    "Animal-Pose": animal_pose,
}


@pytest.mark.parametrize("variation", COCO_VARIATIONS)
def test_coco_variations(data, variation):
    labels = read_labels(data.coco(COCO_VARIATIONS[variation]))
    data.assert_read(labels)
    assert labels.species == ("cat",)
    assert labels.skeleton.edges == (("nose", "right_ear"),)
    assert labels.animals[2].box.tolist() == [6, 6, 42, 34]


def test_an_accented_name_is_found_in_either_unicode_form(data):
    path = data.coco(lambda content: content["images"][0].update(file_name="é.png"))
    (data.root / "images/a.png").rename(
        data.root / "images" / unicodedata.normalize("NFD", "é.png")
    )
    data.assert_read(read_labels(path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["annotations"][1].update(image_id=9), r"annotations\[1\]: image_id 9"),
        (lambda c: c["annotations"][0]["keypoints"].pop(), "8 numbers"),
        (lambda c: c["annotations"][0].update(bbox=[1, "x", 2, 3]), "'bbox' must hold numbers"),
        (lambda c: c["images"][1].update(id=1), "repeats id 1"),
        (lambda c: c["categories"][0].update(keypoints=["a", "b", "a"]), "'a' appears 2 times"),
        (lambda c: c.pop("images"), "not a COCO file"),
    ],
)
def test_a_faulty_coco_file_is_refused_with_the_place(data, change, message):
    with pytest.raises(UserError, match=f"labels.json.*{message}"):
        read_labels(data.coco(change))


def test_yolo_in_pixels_is_refused(data):
    path = data.yolo()
    data.write("labels/train/b.txt", "0 20 20 30 30" + " 10 10 2" * 3)
    with pytest.raises(UserError, match=r"b\.txt: line 1: the box is in pixels"):
        read_labels(path)


def test_species_names_the_animals_or_selects_them(data):
    table = data.deeplabcut()
    assert read_labels(table).species == (UNNAMED,)
    assert read_labels(table, species=["Rat"]).species == ("rat",)
    with pytest.raises(UserError, match="exactly one name"):
        read_labels(table, species=["rat", "mouse"])
    with pytest.raises(UserError, match=r"has no 'dog'\. Its species are: cat"):
        read_labels(data.coco(), species=["dog"])


@pytest.mark.parametrize("form", ["coco", "deeplabcut", "sleap"])
def test_written_labels_read_back(data, form):
    labels = read_labels(data.sleap(embed=True) if form == "sleap" else getattr(data, form)())
    write_labels(labels, data.root / "out/picked.json")
    again = read_labels(data.root / "out/picked.json")
    data.assert_read(again)
    assert again.species == labels.species
    assert [a.boxed for a in again.animals] == [a.boxed for a in labels.animals]
    assert len(COCO(data.root / "out/picked.json").anns) == 3


def points_of(labels):
    return [np.where(a.labelled[:, None], a.keypoints, np.nan) for a in labels.animals]


@pytest.mark.parametrize("name", ["animalpose", "ap10k", "horse10", "macaque", "zebra"])
def test_published_coco_samples(data_root, name):
    path = data_root / f"formats/coco/{name}/test_{name}.json"
    triples = [
        np.reshape(a["keypoints"], (-1, 3)) for a in json.loads(path.read_text())["annotations"]
    ]
    expected = [np.where(points[:, 2:] > 0, points[:, :2], np.nan) for points in triples]
    np.testing.assert_allclose(points_of(read_labels(path)), expected, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "deeplabcut/Reaching-Mackenzie-2018-08-30/labeled-data/reachingvideo1/CollectedData_Mackenzie.csv",
        "deeplabcut/openfield-Pranav-2018-10-30/labeled-data/m4s1/CollectedData_Pranav.csv",
        "sleap/minimal_instance.pkg.slp",
        "sleap/typical.slp",
    ],
)
def test_published_samples_agree_with_sleap_io(data_root, name):
    path = data_root / "formats" / name
    labels, theirs = read_labels(path), sleap_io.load_file(str(path))
    order = [theirs.skeleton.node_names.index(name) for name in labels.skeleton.keypoints]
    expected = [i.numpy()[order] for frame in theirs for i in frame.user_instances]
    np.testing.assert_allclose(points_of(labels), expected, atol=1e-3)
