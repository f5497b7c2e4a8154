"""Whatever a label file holds, reading it gives labels or a message, within a cap."""

import json
import os
import random
import re

import numpy as np
import pytest

from mmfauna_data.errors import UserError
from mmfauna_data.labels import read_labels

ROUNDS = int(os.environ.get("MMFAUNA_FUZZ_ROUNDS", "150"))
ODD_VALUES = [None, True, -1, 0, 1e30, 10**400, float("nan"), "", "x" * 5000, "\0", "\ud800"]
ODD_VALUES += [[], [[]], [None], [[1, 2]], [[1], [2, 3]], ["a"], {}, {"id": {}}]
ODD_TEXTS = ["", '"', "\n", "\0", "nan", "-1", "1e99", "[]", "{}", "[[a]]", "&a [*a]", "x" * 5000]


def mutate_json(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value


def mutate(content, suffix, rng):
    if suffix == ".json":
        return json.dumps(mutate_json(json.loads(content), rng)).encode()
    breaks = r'((?<==")[^"]*)' if suffix == ".xml" else r"(\[.*\]|[\s,:])"
    pieces = re.split(breaks, content.decode())
    for _ in range(rng.randint(1, 3)):
        pieces[rng.randrange(len(pieces))] = rng.choice(rng.choice([ODD_TEXTS, pieces]))
    return "".join(pieces).encode()


@pytest.mark.parametrize(
    ("form", "target"),
    [
        ("coco", "labels.json"),
        ("deeplabcut", "labeled-data/v1/CollectedData_Ada.csv"),
        ("deeplabcut", "config.yaml"),
        ("yolo", "data.yaml"),
        ("yolo", "labels/train/a.txt"),
        ("labelme", "frames/a.json"),
        ("label_studio", "project-3.json"),
        ("cvat", "annotations.xml"),
    ],
)
def test_fuzzed_files(data, form, target, capped):
    path, target = getattr(data, form)(), data.root / target
    path = target if target.name == "config.yaml" else path
    content = target.read_bytes()
    for seed in range(ROUNDS):
        target.write_bytes(mutate(content, target.suffix, random.Random(seed)))
        try:
            labels = read_labels(path)
        except UserError as error:
            assert str(path.parent) in str(error), (seed, error)
            continue
        for animal in labels.animals:
            assert animal.keypoints.shape == (len(labels.skeleton), 2), seed
            assert np.isfinite(animal.keypoints).all(), seed
            assert (animal.box[2:] > animal.box[:2]).all(), seed


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("deep.json", "[" * 100_000, "nested too deeply"),
        ("deep.yaml", "a: " + "[" * 1000, "nested too deeply|not valid YAML"),
        ("wide.yaml", "names: [cat]\nkpt_shape: [1000000000, 3]", "at most 1000"),
        ("cut.slp", "\x89HDF", "not a readable SLEAP file"),
    ],
    ids=lambda value: value[:12],
)
def test_files_past_a_limit_are_refused(data, name, text, message):
    with pytest.raises(UserError, match=message):
        read_labels(data.write(name, text))


def test_too_many_keypoints(data):
    names = [f"k{number}" for number in range(1001)]
    with pytest.raises(UserError, match="over the 1000 limit"):
        read_labels(data.coco(lambda content: content["categories"][0].update(keypoints=names)))


@pytest.mark.parametrize("name", ["big.json", "big.csv", "big.yaml", "big.slp"])
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(UserError, match=r"Split it|not a readable SLEAP"):
        read_labels(tmp_path / name)


def test_yaml_runs_no_code(data):
    path, witness = data.yolo(), data.root / "ran"
    path.write_text(f"{path.read_text()}x: !!python/object/apply:os.mkdir ['{witness}']\n")
    data.assert_read(read_labels(path))
    assert not witness.exists()
