from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from inc_animal_pose.generated import write_quadrupeds
from mmfauna.cli import main
from mmfauna.pose.check import check
from mmfauna_data.drawing import draw_poses
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Skeleton, read_labels
from mmfauna_data.labels.check import check_labels


def findings(path):
    return " ".join(check_labels(read_labels(path)).findings)


def test_clean_labels_have_no_findings(data):
    assert findings(data.coco()) == ""


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA", "P"])
def test_other_pixel_formats_are_usable(data, mode):
    path, image = data.coco(), data.root / "images/a.png"
    Image.open(image).convert("L").convert(mode).save(image)
    assert findings(path) == ""


def test_labels_of_the_upright_image_and_of_the_stored_one_both_pass(data):
    path, image = data.coco(), data.root / "images/a.png"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = Image.open(image).copy()
    upright.rotate(90, expand=True).save(image, exif=exif)
    assert findings(path) == ""
    upright.save(image, exif=exif)
    assert findings(path) == ""


def test_a_missing_or_corrupt_image_costs_only_its_own_animals(data):
    path, image = data.coco(), data.root / "images/b.png"
    image.write_bytes(image.read_bytes()[:99])
    assert "Unusable images, left out (1)" in findings(path)
    image.unlink()
    report = check_labels(read_labels(path))
    assert report.findings == ("Missing images, left out (1): b.png.",)
    assert len(report.usable.animals) == 2
    (data.root / "images/a.png").unlink()
    with pytest.raises(UserError, match="--images FOLDER"):
        check_labels(read_labels(path)).raise_if_untrainable()


def test_a_point_outside_the_image(data):
    path = data.coco(lambda content: content["annotations"][2]["keypoints"].__setitem__(1, 45))
    assert "Points outside the image (1): nose in b.png" in findings(path)


@pytest.mark.parametrize("scale", [0.1, 0.01])
def test_every_point_in_one_corner(tmp_path, scale):
    write_quadrupeds(tmp_path, ["fox"], train=3, val=0)
    labels = read_labels(tmp_path / "train.json")
    assert check_labels(labels).findings == ()
    shrunk = [replace(a, keypoints=a.keypoints * scale / 3, boxed=False) for a in labels.animals]
    report = check_labels(labels.keeping(shrunk))
    assert "every point in one corner" in report.findings[0]
    assert ("shares of the image's size" in (report.obstacle or "")) == (scale == 0.01)


def test_check_says_why_a_species_is_not_flipped(data, capsys):
    def add_moles(content):
        names = ["left_ear", "right_ear", "left_wall"]
        content["categories"].append({"id": 2, "name": "mole", "keypoints": names})
        content["annotations"][2]["category_id"] = 2

    main(["check", str(data.coco(add_moles)), "--sheet", str(data.root / "sheet.png")])
    printed = capsys.readouterr().out
    assert "cat: Flip pairs: left_ear/right_ear." in printed
    assert "mole: Images are not flipped" in printed and "'left_wall'" in printed


def test_the_function_reports_and_replaces_only_its_own_sheet(data):
    path, sheet = data.coco(), data.root / "sheet.png"
    for _ in range(2):
        report = check(str(path), species=["cat"], sheet=str(sheet))
    assert (report.findings, report.obstacle, len(report.usable.animals)) == ((), None, 3)
    sheet.write_text("someone's own")
    with pytest.raises(UserError, match="an unchanged result"):
        check(path, sheet=sheet)
    assert "missing" in check(path, images=data.root / "nowhere").obstacle


def test_corners_in_place_of_sizes_are_reported_and_read_as_corners(data):
    def to_corners(content):
        for annotation in content["annotations"]:
            x, y, width, height = annotation["bbox"]
            annotation["bbox"] = [x, y, x + width, y + height]

    path = data.coco(to_corners)
    assert "The boxes look like corners" in findings(path)
    assert read_labels(path).animals[2].box.tolist() == [6, 6, 42, 34]


def test_a_copy_saved_as_jpeg_is_a_duplicate(data):
    path = data.coco()
    Image.open(data.root / "images/a.png").save(
        data.root / "images/b.png", "JPEG", quality=95, subsampling=0
    )
    assert "a.png = b.png" in findings(path)


def test_check_prints_counts_and_draws_a_sheet(data, capsys):
    main(["check", str(data.coco()), "--sheet", str(data.root / "sheet.png")])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Animals", "3"] in rows and ["right_ear", "2"] in rows
    assert Image.open(data.root / "sheet.png").size == (3 * 224, 224)


def test_check_exits_2_without_images_and_never_draws_over_one(data, capsys):
    path = str(data.coco())
    for arguments, message in (("--images", "missing"), ("--sheet", "also an input")):
        with pytest.raises(SystemExit, match="2"):
            main(["check", path, arguments, str(data.root / "images/a.png")])
        assert message in capsys.readouterr().err


def test_select_picks_one_of_each_pose(data, capsys):
    path = data.coco(lambda content: content["annotations"].extend(content["annotations"][:1] * 9))
    main(["select", str(path), "-k", "3", "--out", str(data.root / "picked.json")])
    assert len(capsys.readouterr().out.splitlines()) == 3
    picked = read_labels(data.root / "picked.json")
    assert sorted(animal.keypoints[0, 0] for animal in picked.animals) == [8, 10.5, 50]
    for arguments in (["-k", "13"], ["-k", "1", "--out", str(path)]):
        with pytest.raises(SystemExit, match="2"):
            main(["select", str(path), *arguments])


def test_doubtful_points_are_rings_without_bones():
    skeleton = Skeleton(("a", "b", "c", "d"), (("a", "b"), ("b", "c")))
    blank = np.zeros((40, 100, 3), np.uint8)
    drawn = draw_poses(blank, skeleton, [(x, 20) for x in (10, 35, 60, 85)], [1, 0.9, 0.1, 0])
    inked = drawn[20].max(axis=1) > 100
    assert inked[[10, 22, 35, 57, 63]].all()
    assert not inked[[48, 60]].any() and not inked[70:].any()
    assert not blank.any()
