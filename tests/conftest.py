import os
import sys
from pathlib import Path

import pytest

REPO = Path(__file__).parents[1]
if "MMFAUNA_DATA" in os.environ:  # some tests change folder
    os.environ["MMFAUNA_DATA"] = str(Path(os.environ["MMFAUNA_DATA"]).resolve())


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="module", autouse=True)
def _no_default_scope():
    """MMEngine's default scope is global. Each file starts without the previous file's."""
    if "mmengine.registry" in sys.modules:
        sys.modules["mmengine.registry"].DefaultScope._instance_dict.clear()


@pytest.fixture(scope="session")
def repo():
    return REPO


@pytest.fixture(scope="session")
def data_root():
    if "MMFAUNA_DATA" not in os.environ:
        pytest.skip("set MMFAUNA_DATA to the real data")
    return Path(os.environ["MMFAUNA_DATA"])


@pytest.fixture(scope="session")
def quadrupeds(tmp_path_factory):
    """Generated foxes, zebras and giraffes: train.json, val.json and images/. Do not change it."""
    from inc_animal_pose.generated import write_quadrupeds

    folder = tmp_path_factory.mktemp("quadrupeds")
    write_quadrupeds(folder, train=12, val=3)
    return folder


@pytest.fixture(scope="session")
def tiny_config():
    return REPO / "tests" / "tiny_pose.py"


@pytest.fixture(scope="session")
def pose_config(quadrupeds, tiny_config):
    """Makes a config that trains on generated animals: (work_dir, config=, **dotted options)."""
    from mmfauna_runtime.running import load_config

    def make(work_dir, config=tiny_config, labels=quadrupeds, **options):
        splits = ("train", "val", "test")
        data = {f"{split}_dataloader.dataset.labels": str(labels) for split in splits}
        return load_config(config, {"work_dir": str(work_dir), **data, **options})

    return make


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, quadrupeds, tiny_config):
    """A model folder that has barely learned foxes. Copy it before changing it."""
    import mmfauna

    folder = tmp_path_factory.mktemp("tiny") / "model"
    val = quadrupeds / "val.json"
    mmfauna.learn(quadrupeds / "train.json", folder, species=["fox"], val=val, config=tiny_config)
    return folder


@pytest.fixture(scope="session")
def forked():
    """Starts a function in a one-thread copy of this process, which has its imports already."""
    import multiprocessing

    import torch

    def start(function, *args, **kwargs):
        def run():
            torch.set_num_threads(1)
            function(*args, **kwargs)

        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        return process

    if torch.cuda.is_available():
        pytest.skip("CUDA does not survive a fork")
    return start
