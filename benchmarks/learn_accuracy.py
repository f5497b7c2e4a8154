"""Score five `learn` calls against joint training, or a new species against its label count.

    python benchmarks/learn_accuracy.py steps DATA/animalpose WORK --seeds 0 1 2
    python benchmarks/learn_accuracy.py joint DATA/animalpose WORK --seeds 0 1 2
    python benchmarks/learn_accuracy.py labels DATA/animalpose WORK --seeds 0 1 2
    python benchmarks/learn_accuracy.py commands DATA/animalpose WORK --seeds 0

`commands` runs and times `mmfauna learn` with no options, and ends with DATA/birds. Finished steps
are kept in WORK, and `labels` starts from those of `steps`. Give each `--config` its own WORK.
"""

import argparse
import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import mmfauna
from inc_animal_pose.storage.folder import ModelFolder
from mmfauna_data.errors import entry_point
from mmfauna_data.labels import PAPER_KEYPOINTS
from timing import command

SPECIES = ("cat", "horse", "cow", "dog", "sheep")
MEMORY = 85


def steps_done(model: Path) -> int:
    return len(mmfauna.info(model).steps) if ModelFolder(model).exists() else 0


def teach(data: Path, model: Path, steps: Sequence[Sequence[str]], **options: Any) -> Path:
    for species in steps[steps_done(model) :]:
        labels, val = data / "train.json", data / "val.json"
        mmfauna.learn(labels, model, species=species, memory=MEMORY, val=val, **options)
    return model


def in_steps(data: Path, work: Path, seed: int, config: Path | None) -> Iterator[Path]:
    steps = [[name] for name in SPECIES]
    yield teach(data, work / f"steps-{seed}", steps, seed=seed, config=config)


def jointly(data: Path, work: Path, seed: int, config: Path | None) -> Iterator[Path]:
    yield teach(data, work / f"joint-{seed}", [SPECIES], seed=seed, config=config)


def with_few_labels(data: Path, work: Path, seed: int, config: Path | None) -> Iterator[Path]:
    """The last step again, on a random few of its animals."""
    content = json.loads((data / "train.json").read_text())
    last = next(entry["id"] for entry in content["categories"] if entry["name"] == SPECIES[-1])
    animals = [a for a in content["annotations"] if a["category_id"] == last]
    animals = [a for a in animals if any(visible for *_, visible in a["keypoints"])]
    order = np.random.default_rng(seed).permutation(len(animals))
    for count in (10, 25, 50):
        model, labels = work / f"labels-{count}-{seed}", work / "few.json"
        if not model.exists():
            mmfauna.restore(shutil.copytree(work / f"steps-{seed}", model))
        if steps_done(model) < len(SPECIES):
            few = [animals[index] for index in order[:count]]
            labels.write_text(json.dumps(content | {"annotations": few}))
            val, images = data / "val.json", data / "images"
            mmfauna.learn(labels, model, val=val, images=images, seed=seed, config=config)
        yield model


def by_commands(data: Path, work: Path, seed: int, config: Path | None) -> Iterator[Path]:
    """As users learn: some of the labels are held out, and the feature cache starts empty."""
    model, birds = work / f"commands-{seed}", data.parent / "birds"
    options = ["--model", model, "--seed", seed, *(["--config", config] if config else [])]
    steps = [*((data, name) for name in SPECIES), (birds, "bird")]
    for folder, name in steps[steps_done(model) :]:
        labels = folder / "train.json", "--species", name
        cost = command("learn", *labels, *options, MMFAUNA_CACHE=work / f"cache-{seed}")
        print(f"{cost.printed}{cost}", flush=True)
        if steps_done(model) >= len(SPECIES):
            yield model
    print(f"birds: {mmfauna.evaluate(birds / 'val.json', model).pck:.2f}")


def report(model: Path, data: Path) -> str:
    """The PCK on the validation animals, on all keypoints and pooled over the paper's."""
    scores, val = mmfauna.evaluate(data / "val.json", model), mmfauna.read_labels(data / "val.json")
    paper = val.on(val.skeleton.subset(PAPER_KEYPOINTS))
    counts = np.sum([animal.labelled for animal in paper.animals], axis=0)
    pooled = np.average([scores.per_keypoint[n] for n in paper.skeleton.keypoints], weights=counts)
    species = ", ".join(f"{name} {pck:.1f}" for name, pck in scores.per_species.items())
    return f"{model.name}: {scores.pck:.2f} on 20 keypoints, {pooled:.2f} on 17 ({species})"


def main() -> None:
    tasks = {
        "steps": in_steps,
        "joint": jointly,
        "labels": with_few_labels,
        "commands": by_commands,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--config", type=Path)
    args = parser.parse_args()
    with entry_point(parser.prog):
        for seed in args.seeds:
            for model in tasks[args.task](args.data, args.work, seed, args.config):
                print(report(model, args.data), flush=True)


if __name__ == "__main__":
    main()
