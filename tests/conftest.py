import faulthandler
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPO = Path(__file__).parents[1]
KILLS = int(os.environ.get("MMFAUNA_KILLS", "2"))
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


@pytest.fixture(scope="session", autouse=True)
def _own_feature_cache(tmp_path_factory):
    """Features that tests compute stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMFAUNA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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

    import cv2
    import torch

    def start(function, *args, **kwargs):
        def run():
            torch.set_num_threads(1)
            function(*args, **kwargs)

        process = multiprocessing.get_context("fork").Process(target=run)
        # OpenCV's threads do not survive a fork, and the copy would wait for them. This ends them.
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        process.start()
        cv2.setNumThreads(threads)
        return process

    if torch.cuda.is_available():
        pytest.skip("CUDA does not survive a fork")
    return start


@pytest.fixture(scope="session")
def killed_at_random():
    """Lets the process `start(whole)` finish, then yields folders in which it was killed."""

    def folders(start, whole):
        began = time.perf_counter()
        (process := start(whole)).join(300)
        assert process.exitcode == 0
        seconds, moments, kills = time.perf_counter() - began, random.Random(0), 0
        for attempt in range(20 * KILLS):
            process = start(folder := whole.with_name(f"killed-{attempt}"))
            process.join(moments.uniform(0.1, 1) * seconds)
            process.kill()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            if process.exitcode:
                yield folder
                if (kills := kills + 1) == KILLS:
                    return
        pytest.fail("The runs ended before they could be killed.")

    return folders


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def dist_train(free_port):
    """Runs tools/dist_train.sh as two CPU processes on loopback, and gives what they printed."""

    def run(config, *options, nodes=1):
        command = [REPO / "tools/dist_train.sh", config, str(2 // nodes), *options]
        settings = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CUDA_VISIBLE_DEVICES": "",
            "GLOO_SOCKET_IFNAME": "lo",
            "MASTER_ADDR": "127.0.0.1",
            "PORT": str(free_port),
            "NNODES": str(nodes),
        }
        environments = [settings | {"NODE_RANK": str(node)} for node in range(nodes)]
        started = [subprocess.Popen(command, env=e, stdout=subprocess.PIPE) for e in environments]
        try:
            printed = b"".join(node.communicate(timeout=300)[0] for node in started)
        finally:
            for node in started:
                node.terminate()
        assert [node.returncode for node in started] == [0] * nodes
        return printed.decode()

    return run


@pytest.fixture
def capped():
    """Allows a test two minutes, and 1 GiB more memory than its process has so far."""
    if sys.platform != "linux":
        pytest.skip("caps memory as Linux does")
    import resource

    used = int(re.search(r"VmData:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + (1 << 30), limits[1]))
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    resource.setrlimit(resource.RLIMIT_DATA, limits)


@pytest.fixture(scope="session")
def places():
    """Yields the container and the key of everything in JSON data."""

    def walk(value):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield value, key
                yield from walk(value[key])

    return walk


@pytest.fixture(scope="session")
def write_beetles():
    """Writes a COCO file of generated beetles, which the tiny model learns well in a second.

    Each has a red, a green and a blue spot, which are the keypoints `names` in that order.
    """
    import cv2
    import numpy as np

    from mmfauna_data.images import write_image
    from mmfauna_data.labels import Animal, Labels, Picture, Skeleton
    from mmfauna_data.labels.formats.coco_writer import write_labels

    def write(path, species, count, names=("nose", "left_ear", "right_ear"), **options):
        """Options: boxed, per_picture, seed, suffix, ground (a grey), order (of the labels)."""
        rng, animals = np.random.default_rng(options.get("seed", 0)), []
        crowd, order = options.get("per_picture", 1), list(options.get("order", (0, 1, 2)))
        for number in range(count):
            pixels = np.full((80, 80 * crowd, 3), options.get("ground", 30), np.uint8)
            image = path.with_name(f"{path.stem}-{number}{options.get('suffix', '.png')}")
            picture = Picture(image, image.name, (80 * crowd, 80))
            for place in range(crowd):
                points = [[40 + 80 * place, 22], [22 + 80 * place, 55], [58 + 80 * place, 55]]
                points = np.array(points) + rng.integers(-9, 10, (3, 2))
                for point, colour in zip(points.tolist(), 255 * np.eye(3), strict=True):
                    cv2.circle(pixels, point, 6, colour.tolist(), -1)
                box = np.array([6, 6, 74, 74]) + [80 * place, 0] * 2
                box = box if options.get("boxed", True) else None
                animals.append(Animal.from_points(picture, species, 1.0 * points[order], box))
            write_image(image, pixels)
        pictures = tuple(dict.fromkeys(animal.picture for animal in animals))
        write_labels(Labels(path, Skeleton.from_names(names), pictures, tuple(animals)), path)
        return path

    return write


@pytest.fixture(scope="session")
def beetle_config(tmp_path_factory, tiny_config):
    """The tiny model with plain replay, no flips and enough epochs to learn `write_beetles`."""
    path = tmp_path_factory.mktemp("config") / "beetles.py"
    path.write_text(
        f"_base_ = [{str(tiny_config)!r}]\n"
        "pipeline = [*_base_.crop, _base_.warp, _base_.target, _base_.pack]\n"
        "train_dataloader = dict(dataset=dict(pipeline=pipeline, views=1, replay_share=0.4))\n"
        "phase = dict(epochs=20)\n"
        "train_cfg = dict(base=phase, incremental=phase, method=dict(type='Replay'))\n"
        "default_hooks = dict(memory=dict(size=30))\n"
    )
    return path
