"""The guard on outputs, the journal, and paths on other systems."""

import ntpath
import os
import shutil
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from mmfauna_data import paths
from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.journal import Journal, job_key, open_journal
from mmfauna_data.outputs import check_outputs, job_of, writing_output


@pytest.fixture(autouse=True)
def _own_register(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def write(path, text, job=""):
    check_outputs([path])
    with writing_output(path, job) as partial:
        partial.write_text(text)


def test_our_own_output_is_replaced_wherever_it_was_copied(tmp_path):
    write(tmp_path / "a.csv", "1,2", "first")
    shutil.copy(tmp_path / "a.csv", tmp_path / "b.csv")
    assert job_of(tmp_path / "b.csv") == "first"
    write(tmp_path / "b.csv", "3,4")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.csv": "1,2",
        "b.csv": "3,4",
    }


def test_one_changed_digit_makes_it_someones_labels(tmp_path):
    write(path := tmp_path / "a.csv", "1,2")
    before = path.stat()
    path.write_text("1,3")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match="someone's labels"):
        check_outputs([None, path])


def test_a_correction_made_during_the_work_is_kept(tmp_path):
    write(path := tmp_path / "a.csv", "1,2")
    with pytest.raises(UserError, match="someone's labels"), writing_output(path) as partial:
        partial.write_text("5,6")
        path.write_text("1,3")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["1,3"]


def test_one_name_for_two_outputs_is_refused(tmp_path):
    with pytest.raises(UserError, match="two outputs"):
        check_outputs([tmp_path / "a.png", tmp_path / "b/../a.png"])


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    never_left = writing_output(tmp_path / "a.csv")
    never_left.__enter__().write_text("1,")
    write(tmp_path / "a.csv", "1,2")
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_home_that_cannot_be_written_changes_nothing(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home/.cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write(tmp_path / "a.csv", "1,2")
    write(tmp_path / "a.csv", "3,4")
    assert (tmp_path / "a.csv").read_text() == "3,4"


def test_a_journal_cut_at_any_byte_keeps_its_whole_records(tmp_path):
    records, ends = {"a": b"first", "é/2": b"", "c": bytes(range(20))}, []
    with (path := tmp_path / "journal").open("w+b") as file:
        journal = Journal(file)
        for key, content in records.items():
            journal[key] = content
            ends.append(path.stat().st_size)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        kept = dict(list(records.items())[: sum(end <= length for end in ends)])
        for rest in (b"", b"\xff" * 40):
            path.write_bytes(whole[:length] + rest)
            with path.open("r+b") as file:
                Journal(file)["later"] = b"more"
                journal = Journal(file)
                assert {key: journal[key] for key in journal} == kept | {"later": b"more"}


def test_a_journal_outlives_a_failure_and_no_more(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_journal(tmp_path / "out", job_key(1)) as journal:
        journal["a"] = b"done"
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), open_journal(tmp_path / "out", job_key(2)) as journal:
        assert "a" not in journal
        raise KeyboardInterrupt
    with open_journal(tmp_path / "out", job_key(1)) as journal:
        assert journal["a"] == b"done"
    assert not list(tmp_path.iterdir())


def test_paths_on_two_drives(monkeypatch):
    folders = [PureWindowsPath(p) for p in (r"C:\lab\a", r"c:\lab\b", r"D:\a", r"\\nas\lab\a")]
    tails = [tail.as_posix() for tail in paths.below_common_folder(folders)]
    assert tails == ["C/lab/a", "c/lab/b", "D/a", "nas_lab/a"]
    same_drive = [PureWindowsPath(r"C:\lab\a"), PureWindowsPath(r"C:\lab\b\c")]
    assert [tail.as_posix() for tail in paths.below_common_folder(same_drive)] == ["a", "b/c"]

    monkeypatch.setattr(paths, "os", SimpleNamespace(path=ntpath, sep="\\"))
    assert paths.relative_path(r"C:\lab\a.png", r"C:\lab\out") == "../a.png"
    assert paths.relative_path(r"D:\lab\a.png", r"C:\lab\out") == "D:/lab/a.png"


@pytest.mark.parametrize(
    ("affinity", "variable", "cores"),
    [(8, "1", 1), (1, "", 1), (8, "", 8), (2, "4,2", 2), (4, "x", 4)],
)
def test_cores_follow_the_affinity_and_the_environment(monkeypatch, affinity, variable, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert usable_cores() == cores
