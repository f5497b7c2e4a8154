"""The shipped pose configs: each builds at full size, and each network trains when made small."""

import json
import pickletools
import shutil
import zipfile
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmpose.registry import DATASETS, KEYPOINT_CODECS, MODELS

from inc_animal_pose.predictor import PosePredictor
from mmfauna_runtime.running import build_runner, load_config

CONFIGS = Path(__file__).parents[2] / "configs" / "pose"
NARROW_RESNET = {"model.backbone.base_channels": 8, "model.backbone.stem_channels": 8}
NARROW_HEAD = {"model.head.in_channels": 256, "model.head.deconv_out_channels": (8, 8, 8)}
SMALL = {
    "fastpose": NARROW_RESNET | {"model.head.in_channels": 256},
    "poseresnet": NARROW_RESNET | NARROW_HEAD,
    "mobilenet": {},
    "hrnet": {"model.head.in_channels": 8}
    | {
        f"model.backbone.extra.stage{n}": dict(
            num_modules=1, num_blocks=(1,) * n, num_channels=(8,) * n
        )
        for n in (1, 2, 3, 4)
    },
    "rtmpose": {
        "model.backbone.widen_factor": 0.125,
        "model.backbone.deepen_factor": 0.1,
        "model.head.in_channels": 128,
        "model.head.input_size": (64, 64),
        "model.head.in_featuremap_size": (2, 2),
    },
}


def at_64_pixels(node):
    if isinstance(node, dict):
        sizes = {"input_size": (64, 64), "heatmap_size": (16, 16)}
        node.update({key: size for key, size in sizes.items() if key in node})
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            at_64_pixels(child)


@pytest.fixture
def two_steps(tmp_path, pose_config):
    """Trains a shipped config on foxes, then zebras, and returns its Runner."""

    def train(name, **options):
        common = {"train_cfg.steps": [["fox"], ["zebra"]], "default_hooks.memory.size": 4}
        common |= {"train_cfg.base.epochs": 1, "train_cfg.incremental.epochs": 1}
        for loader in ("train_dataloader", "val_dataloader"):
            common |= {f"{loader}.num_workers": 0, f"{loader}.persistent_workers": False}
        config = pose_config(tmp_path, CONFIGS / f"{name}.py", **common | options)
        at_64_pixels([config.model, config.train_dataloader, config.val_dataloader])
        runner = build_runner(config)
        runner.train()
        steps = json.loads((tmp_path / "metrics.json").read_text())["steps"]
        assert [step["species"] for step in steps] == [["fox"], ["fox", "zebra"]]
        return runner

    return train


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.py")), ids=lambda path: path.stem)
def test_a_config_builds_and_its_network_fits_its_targets(path, pose_config, tmp_path):
    config = pose_config(tmp_path, path)
    assert config.test_evaluator == dict(type="SpeciesPCK")
    assert config.test_dataloader.dataset.keys() == config.val_dataloader.dataset.keys()
    init_default_scope("mmpose")
    data = {**config.train_dataloader.dataset, "split": "train", "images": None}
    dataset = DATASETS.build(data | {"species": ["fox"]})
    image = dataset[0]["inputs"]
    if config.model.backbone.type == "HubBackbone":
        model = MODELS.build(config.model)
    else:
        with torch.device("meta"):
            model = MODELS.build(config.model)
    device = next(model.parameters()).device
    outputs = model.eval()(image[None].float().to(device), None, mode="tensor")

    codec = KEYPOINT_CODECS.build(config.model.head.decoder)
    encoded = codec.encode(np.ones((1, 17, 2)), np.ones((1, 17)))
    if "heatmaps" in encoded:
        assert outputs.shape[2:] == encoded["heatmaps"].shape[1:]
    else:
        assert outputs[0].shape[2] == encoded["keypoint_x_labels"].shape[2]
    if path.stem in ("fastpose", "poseresnet"):
        assert (image.shape, outputs.shape) == ((3, 512, 512), (1, 17, 128, 128))


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("fastpose", "EEIL"),
        ("poseresnet", "EWC"),
        ("mobilenet", "Replay"),
        ("hrnet", "LwF"),
        ("rtmpose", "ICaRL"),
        ("rtmpose", "DERPP"),
    ],
)
def test_each_network_learns_two_steps_and_predicts(two_steps, tmp_path, name, method):
    options = {"model.backbone.init_cfg": None, "train_cfg.method": dict(type=method)}
    two_steps(name, **SMALL[name] | options)
    image, boxes = np.zeros((40, 50, 3), np.uint8), np.array([[2.0, 2, 40, 30]])
    [poses] = PosePredictor(tmp_path / "model").predict([image], [boxes])
    assert poses.keypoints.shape == (1, 17, 2) and np.isfinite(poses.keypoints).all()


def write_as_the_zoo_does(path, state):
    """With NumPy arrays among its metadata, under the names that NumPy 1 gave them."""
    meta = {"dataset_meta": {"sigmas": np.full(17, 0.05, np.float32)}, "epoch": np.int64(210)}
    torch.save({"meta": meta, "state_dict": state}, path.with_suffix(".new"))
    with zipfile.ZipFile(path.with_suffix(".new")) as new, zipfile.ZipFile(path, "w") as old:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith("data.pkl"):
                content = content.replace(b"numpy._core", b"numpy.core")
                assert any("numpy.core" in str(x) for _, x, _ in pickletools.genops(content))
            old.writestr(name, content)


@pytest.mark.parametrize("key", ["model.backbone.init_cfg.checkpoint", "load_from"])
def test_fifteen_lines_train_from_a_zoo_checkpoint(two_steps, tmp_path, key):
    assert len((CONFIGS / "zoo_resnet.py").read_text().splitlines()) <= 15
    narrow = NARROW_RESNET | NARROW_HEAD | {"model.head.out_channels": 17}
    init_default_scope("mmpose")
    model = MODELS.build(load_config(CONFIGS / "zoo_resnet.py", narrow).model)
    write_as_the_zoo_does(tmp_path / "zoo.pth", model.state_dict())

    options = narrow | {key: str(tmp_path / "zoo.pth"), "optim_wrapper.optimizer.lr": 1e-9}
    if key == "load_from":
        options["model.backbone.init_cfg"] = None
    trained = dict(two_steps("zoo_resnet", **options).model.named_parameters())
    for name, weight in model.named_parameters():
        if key == "load_from" or name.startswith("backbone."):
            torch.testing.assert_close(trained[name], weight)


def test_the_ap10k_config_reads_the_official_layout(tmp_path, data_root, monkeypatch):
    sample = data_root / "formats" / "coco" / "ap10k"
    shutil.copytree(sample, tmp_path / "ap10k" / "data")
    (tmp_path / "ap10k" / "annotations").mkdir()
    labels = tmp_path / "ap10k" / "annotations" / "ap10k-train-split1.json"
    shutil.copy(sample / "test_ap10k.json", labels)
    monkeypatch.setenv("MMFAUNA_DATA", str(tmp_path))

    config = load_config(CONFIGS / "ap10k.py")
    names = {category["name"] for category in json.loads(labels.read_text())["categories"]}
    assert {name for step in config.train_cfg.steps for name in step} <= names
    init_default_scope("mmpose")
    dataset = DATASETS.build({**config.train_dataloader.dataset, "species": ["antelope"]})
    assert dataset[0]["data_samples"].species == "antelope" and len(dataset.skeleton.limbs) == 4
