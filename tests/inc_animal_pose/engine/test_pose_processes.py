"""Training in other processes: MMPose's own script, two ranks, and kills."""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import mmpose
import pytest

import inc_animal_pose.plugin  # noqa: F401
import mmfauna
from inc_animal_pose.storage.folder import ModelFolder
from mmfauna_runtime.running import build_runner


def finish(*processes):
    for process in processes:
        process.join(300)
        assert process.exitcode == 0


def stored(model):
    """The bytes of the weights and the memory, and the records less their times."""
    network = ModelFolder(model).network()
    files = {name: file for name, file in network.files.items() if name.endswith("safetensors")}
    records = [step.to_dict() | {"seconds": None} for step in network.description.steps]
    return {name: file.read_bytes() for name, file in files.items()}, records


def run_script(script, *arguments):
    sys.argv = [str(script), *map(str, arguments)]
    runpy.run_path(str(script), run_name="__main__")


@pytest.fixture
def train(forked, repo, tiny_config, quadrupeds):
    data = [f"{part}_dataloader.dataset.labels={quadrupeds}" for part in ("train", "val")]

    def start(work_dir, *flags, script=repo / "tools" / "train.py"):
        arguments = (tiny_config, "--work-dir", work_dir, *flags, "--cfg-options", *data)
        return forked(run_script, script, *arguments)

    return start


def test_mmposes_own_script_gives_the_same_model(train, tmp_path):
    stock = Path(mmpose.__file__).parent / ".mim" / "tools" / "train.py"
    finish(train(tmp_path / "ours"), train(tmp_path / "stock", script=stock))
    assert stored(tmp_path / "ours" / "model") == stored(tmp_path / "stock" / "model")


def test_a_killed_run_resumes_to_the_same_end(train, tmp_path, killed_at_random):
    for work_dir in killed_at_random(train, tmp_path / "whole"):
        finish(train(work_dir, "--resume"))
        assert stored(work_dir / "model") == stored(tmp_path / "whole" / "model")
        assert len(json.loads((work_dir / "metrics.json").read_text())["steps"]) == 2


def test_a_killed_learn_is_all_or_nothing(
    forked, tiny_model, quadrupeds, tmp_path, killed_at_random
):
    def learn(model):
        if not model.exists():
            shutil.copytree(tiny_model, model)
        return forked(mmfauna.learn, quadrupeds / "train.json", model, species=["zebra"])

    for model in killed_at_random(learn, tmp_path / "whole"):
        if stored(model) == stored(tiny_model):
            finish(learn(model))
        assert stored(model) == stored(tmp_path / "whole")


def test_two_learns_at_once_both_count(forked, tiny_model, quadrupeds, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    labels = quadrupeds / "train.json"
    finish(*(forked(mmfauna.learn, labels, model, species=[name]) for name in ("zebra", "giraffe")))
    assert mmfauna.info(model).exemplars == {"fox": 2, "zebra": 2, "giraffe": 2}


def test_two_ranks_hold_the_same_weights_and_memory(forked, pose_config, free_port, tmp_path):
    def run(rank):
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port), WORLD_SIZE="2")
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
        steps = {"train_cfg.steps": [["fox"], ["zebra", "giraffe"]]}
        runner = build_runner(pose_config(tmp_path, launcher="pytorch", **steps))
        weights = runner.train().head.out.weight.tolist()
        keys = [crop.key for crop in runner.train_loop.learned.memory.crops]
        (tmp_path / f"{rank}.json").write_text(json.dumps([weights, keys]))

    finish(forked(run, 0), forked(run, 1))
    assert (tmp_path / "0.json").read_text() == (tmp_path / "1.json").read_text()


def test_two_nodes_count_each_animal_once(dist_train, pose_config, quadrupeds, tmp_path):
    steps = {"train_cfg.steps": [["fox"], ["zebra", "giraffe"]]}
    pose_config(tmp_path / "work", **steps).dump(tmp_path / "config.py")
    dist_train(tmp_path / "config.py", nodes=2)
    last = json.loads((tmp_path / "work/metrics.json").read_text())["steps"][-1]
    alone = mmfauna.evaluate(quadrupeds / "val.json", tmp_path / "work/model")
    assert last["pck"] == pytest.approx(alone.pck, abs=0.01)
