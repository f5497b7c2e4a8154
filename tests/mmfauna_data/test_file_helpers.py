import errno
from pathlib import PurePath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mmfauna_data import images
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json, replacing
from mmfauna_data.paths import refuse_overwrite, safe_name
from mmfauna_runtime.stored_configs import check_types


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match=r"kept\.txt"), replacing(path) as partial:
        partial.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"a": "zèbre"}', encoding)
    assert read_json(tmp_path / "a.json") == {"a": "zèbre"}


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").symlink_to(tmp_path / "a")
    with pytest.raises(UserError, match="also an input"):
        refuse_overwrite([None, tmp_path / "b"], [tmp_path / "a"])


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_safe_names_are_single_distinct_components(first, second):
    name = safe_name(first)
    assert PurePath(name).parts == (name,)
    assert not name.startswith((".", "-"))
    assert (name == safe_name(second)) == (first == second)


def test_images_read_alike_however_they_were_saved(tmp_path):
    grey = np.arange(240, dtype=np.uint8).reshape(12, 20) + 15
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    for path in images.find_images([tmp_path]):
        assert np.array_equal(images.read_image(path), np.dstack([grey] * 3)), path
        assert images.image_size(path) == (20, 12)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 99)
    Image.new("L", (10, 10)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="Scale it down"):
        images.read_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    "part",
    [
        {"type": "os.system"},
        {"type": "antigravity"},
        {"type": "ResNet", "_scope_": "evil"},
        {"type": "DWPoseDistiller", "teacher_cfg": "evil.py"},
        {"type": "ResNet", "init_cfg": {"checkpoint": "elsewhere.pth"}},
    ],
)
def test_stored_configs_reach_nothing_outside(part):
    check_types({"model": [{"type": "mmpose.ResNet"}]})
    with pytest.raises(UserError, match="Do not use it"):
        check_types({"model": [part]})
