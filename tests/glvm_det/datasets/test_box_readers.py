import json
import random

import numpy as np
import pytest

from glvm_det.datasets.coco import read_coco_boxes, write_coco_boxes
from glvm_det.datasets.labelled import LabelledBox, LabelledImage, class_names
from glvm_det.datasets.pets import read_pet_heads
from glvm_det.datasets.voc import read_voc_split, read_voc_xml
from mmfauna_data.errors import UserError
from mmfauna_data.images import write_image

XML = """<annotation><object><name> cow </name>
<part><name>head</name><bndbox><xmin>3</xmin><ymin>3</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>
<bndbox><xmin>1.5</xmin><ymin>2</ymin><xmax>30.25</xmax><ymax>40</ymax></bndbox></object>
<object><name>horse</name><difficult>1</difficult>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>"""
COCO = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
    "categories": [{"id": 3, "name": "cow"}],
    "annotations": [
        {"image_id": 7, "category_id": 3, "bbox": [1, 2, 3.5, 4]},
        {"image_id": 7, "category_id": 3, "bbox": [0, 0, 9, 9], "iscrowd": 1},
    ],
}


@pytest.fixture
def split(tmp_path):
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "Annotations/cow 2.xml").write_text(XML)
    (tmp_path / "JPEGImages/cow 2.png").touch()
    return tmp_path / "ImageSets/Main/train.txt"


@pytest.fixture
def coco(tmp_path):
    for folder in ("annotations", "train2017"):
        (tmp_path / folder).mkdir()
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / "train2017" / name).touch()
    return tmp_path / "annotations/instances_train2017.json"


@pytest.mark.parametrize("text", ["cow 2\n", "\ufeffcow 2\r\n\r\n", "cow 2 -1\n", "cow 2\ncow 2"])
def test_voc_takes_floats_parts_and_a_missing_difficult(split, text):
    split.write_bytes(text.encode())
    (image,) = read_voc_split(split)
    assert image.path.name == "cow 2.png"
    assert image.names == ("cow", "horse")
    assert image.boxes.tolist() == [[0.5, 1, 30.25, 40], [0, 0, 9, 9]]
    assert image.difficult.tolist() == [False, True]
    assert len(image.boxes_of("horse", difficult=False)) == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("30.25", "30,25", "object 1: <xmax>"),
        ("30.25", "nan", "object 1: the box is not in any image"),
        ("<xmax>9", "<xmax>-9", "object 2: .* negative"),
        ("<difficult>1", "<difficult>maybe", "object 2: <difficult>"),
        ("</annotation>", "", "not valid XML"),
        ("annotation>", "html>", "PASCAL VOC"),
    ],
)
def test_a_broken_xml_file_is_named(tmp_path, old, new, message):
    (tmp_path / "x.xml").write_text(XML.replace(old, new))
    with pytest.raises(UserError, match=f"x.xml.*{message}"):
        read_voc_xml(tmp_path / "x.xml")


def test_a_split_names_its_missing_image(split):
    split.write_text("absent\n")
    with pytest.raises(UserError, match="'absent'"):
        read_voc_split(split)


def test_coco_keeps_background_images_and_crowds(coco):
    coco.write_text(json.dumps(COCO))
    first, second = read_coco_boxes(coco)
    assert first.boxes.tolist() == [[1, 2, 4.5, 6], [0, 0, 9, 9]]
    assert first.difficult.tolist() == [False, True]
    assert first.crowds_of("cow").tolist() == [[0, 0, 9, 9]]
    assert second.boxes.shape == (0, 4)
    assert second.path.parent.name == "train2017"


def test_coco_names_its_missing_image(coco):
    coco.write_text(json.dumps(COCO).replace("b.jpg", "absent.jpg"))
    with pytest.raises(UserError, match=r"'absent\.jpg' was not found"):
        read_coco_boxes(coco)


def test_written_coco_reads_back(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((9, 9, 3), np.uint8))
    boxes = [LabelledBox("ñu", (1, 2, 3, 4.5)), LabelledBox("cow", (0, 0, 2, 2), difficult=True)]
    image = LabelledImage.of(tmp_path / "a.png", boxes, complete=False)
    write_coco_boxes(tmp_path / "elsewhere/boxes.json", [image])
    (back,) = read_coco_boxes(tmp_path / "elsewhere/boxes.json")
    assert (back.path.resolve(), back.names, back.complete) == (image.path, image.names, False)
    assert np.array_equal(back.boxes, image.boxes)
    assert back.difficult.tolist() == [False, True]


def test_damaged_files_are_read_or_refused_with_a_message(coco, capped):
    rng = random.Random(0)
    junk = ["", "null", "[]", "{}", "-1", "1e999", '"', "<", "&a;", "\0", "true"]
    refused = 0
    for text, read in ((XML, read_voc_xml), (json.dumps(COCO), read_coco_boxes)):
        for _ in range(500):
            start = rng.randrange(len(text))
            coco.write_text(text[:start] + rng.choice(junk) + text[start + rng.randrange(8) :])
            try:
                read(coco)
            except UserError as error:
                assert coco.name in str(error)
                refused += 1
    assert 500 < refused < 1000


def test_pets_split_each_breed_by_seed(data_root):
    root = data_root / "oxford-iiit-pet"
    train, test = read_pet_heads(root, "train"), read_pet_heads(root, "test")
    paths = [image.path for image in train + test]
    assert len(set(paths)) == len(paths) == len(list(root.glob("annotations/xmls/*.xml")))
    assert class_names(train) == ("Abyssinian", "Bengal", "american_bulldog")
    for breed in class_names(train):
        kept, held = (sum(breed in image.names for image in part) for part in (train, test))
        assert kept == round(2 * (kept + held) / 3)
    assert {image.path for image in read_pet_heads(root, "test", seed=1)} != set(
        paths[len(train) :]
    )
