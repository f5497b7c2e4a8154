import shutil

import numpy as np
import pytest

import mmfauna


def test_select_takes_the_commands_options(quadrupeds, tmp_path):
    out, sheet = tmp_path / "picked.json", tmp_path / "picked.png"
    for k in (2, 3):  # The second replaces the first's results.
        picked = mmfauna.select(quadrupeds / "train.json", k, species=["fox"], out=out, sheet=sheet)
    saved = mmfauna.read_labels(out)
    assert saved.species == ("fox",) and len(saved.animals) == 3 and sheet.is_file()
    assert {a.picture.path.resolve() for a in saved.animals} == {
        a.picture.path.resolve() for a in picked.animals
    }
    again = mmfauna.select(mmfauna.read_labels(quadrupeds / "train.json"), 3, species=["fox"])
    np.testing.assert_array_equal([a.box for a in again.animals], [a.box for a in picked.animals])


@pytest.mark.parametrize("option", ["out", "sheet"])
def test_select_replaces_nobodys_file(quadrupeds, tmp_path, option):
    theirs = quadrupeds / "val.json" if option == "out" else next(quadrupeds.glob("images/*"))
    copy = shutil.copy(theirs, tmp_path)
    with pytest.raises(mmfauna.UserError, match="unchanged result"):
        mmfauna.select(quadrupeds / "train.json", 2, **{option: copy})
    assert (tmp_path / theirs.name).read_bytes() == theirs.read_bytes()
