import runpy
import sys

import pytest

from mmfauna.cli import main
from mmfauna_data.errors import UserError
from mmfauna_runtime.running import build_runner, load_config, scaled_for_members, shipped_config

#: A line of a config, and words of the message that it must give.
SLIPS = {
    "train_cgf = dict(base=dict(epochs=1))": "Did you mean 'train_cfg'",
    "train_cfg = dict(incremantal=dict(epochs=1))": "Did you mean 'incremental'",
    "train_cfg = dict(base=dict(epoch=1))": "'epoch'",
    "train_cfg = dict(base=dict(epochs='ten'))": "train_cfg.base.epochs is 'ten'",
    "train_cfg = dict(method=dict(type='Distilation'))": "Did you mean 'Distillation'",
    "train_dataloader = dict(batchsize=2)": "Did you mean 'batch_size'",
    "train_dataloader = dict(batch_size=0)": "1 or more",
    "train_dataloader = dict(dataset=dict(view=2))": "Did you mean 'views'",
    "default_hooks = dict(memroy=dict(size=2))": "Did you mean 'memory'",
    "default_hooks = dict(memory=dict(selector=dict(type='Randon')))": "Did you mean 'Random'",
    "optim_wrapper = dict(optimizer=dict(type='AdammW'))": "Did you mean 'AdamW'",
    "optim_wrapper = dict(optimizer=dict(lr='1e-3'))": "optimizer.lr is '1e-3'",
    "model = dict(head=dict(widht=32))": "unknown key 'widht' in model.head",
    "model = dict(head=dict(blocks=['glboal']))": "model.head can't be built",
    "model = dict(head=dict(in_channels=7))": "Check the values",
    "model = dict(test_cfg=dict(flip_tset=True))": "Did you mean 'flip_test'",
    "model = dict(head=dict(width=thirty))": "at line 2",
    "model = dict(head=": "SyntaxError",
    "custom_imports = dict(imports=['my_plugn'])": "No module named 'my_plugn'",
}


@pytest.fixture
def train_tool(repo, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
        runpy.run_path(str(repo / "tools/train.py"), run_name="__main__")

    return run


@pytest.mark.parametrize(("line", "words"), SLIPS.items(), ids=range(len(SLIPS)))
def test_a_slip_is_named(line, words, tiny_config, quadrupeds, train_tool, tmp_path, capsys):
    (config := tmp_path / "mine.py").write_text(f"_base_ = [{str(tiny_config)!r}]\n{line}\n")
    data = [f"{part}_dataloader.dataset.labels={quadrupeds}" for part in ("train", "val")]
    learn = ["learn", quadrupeds / "val.json", "--model", tmp_path / "model", "--config", config]
    for run in (
        lambda: main(list(map(str, learn))),
        lambda: train_tool(config, "--work-dir", tmp_path / "work", "--cfg-options", *data),
    ):
        with pytest.raises(SystemExit, match="2"):
            run()
        assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("epochs=3", "train_cfg.base.epochs"),
        ("epochs", "KEY=VALUE"),
        ("default_scope.name=a", "no such dictionary"),
        ("randomness.seed=-1", "The seed is -1"),
    ],
)
def test_a_slip_in_an_option_is_named(option, words, tiny_config, train_tool, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        train_tool(tiny_config, "--work-dir", tmp_path, "--cfg-options", option)
    assert words in capsys.readouterr().err


def test_an_error_in_the_users_own_code_keeps_its_traceback(pose_config, tmp_path, monkeypatch):
    monkeypatch.setattr("inc_animal_pose.models.head.LocalBlock.__init__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        build_runner(pose_config(tmp_path))


def test_a_byte_order_mark_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("a = 1\n", encoding="utf-8-sig")
    with pytest.raises(UserError, match="byte-order mark"):
        load_config(tmp_path / "mine.py")


@pytest.mark.parametrize("folder", [r"C:\data\new", r"\\server\Ünï 1", '/it\'s "here"', ""])
def test_any_data_folder_reaches_the_config(folder, monkeypatch):
    monkeypatch.setenv("MMFAUNA_DATA", folder)
    config = load_config(shipped_config("_base_/pose_runtime.py"))
    assert config.labels == f"{folder or 'data'}/animalpose"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("learn.py", {}, (32, 28, 12.0)),
        ("learn_quick.py", {}, (8, 7, 3.0)),
        ("learn_large.py", {}, (32, 28, 12.0)),
        ("learn.py", {"model.head.members": 3}, (24, 21, 9.0)),
        ("learn.py", {"train_cfg.incremental.epochs": 10}, (32, 10, 12.0)),
    ],
)
def test_the_schedule_follows_the_members_unless_it_is_given(name, options, expected):
    config = scaled_for_members(load_config(shipped_config(name), options))
    loop = config.train_cfg
    found = config.train_dataloader.batch_size, loop.incremental.epochs, loop.method.strength
    assert found == expected
