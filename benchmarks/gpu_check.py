"""Run every CUDA test, then time each recipe on the GPU and on the CPU, and write one results file.

The animals are generated and the networks start from random weights, so nothing is downloaded.
The times are those of the real recipes, and the accuracy means nothing.
"""

import argparse
import json
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate

import mmfauna
from glvm_det.generated import write_lookalikes
from inc_animal_pose.generated import write_quadrupeds
from inc_animal_pose.generated_footage import write_arena
from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError, entry_point
from mmfauna_runtime.devices import choose_device
from mmfauna_runtime.running import load_config, shipped_config

REPO = Path(__file__).parents[1]
#: The most seconds for the tests, and for each device's jobs. Together they are under 8 minutes.
TEST_SECONDS, DEVICE_SECONDS = 170, 145

#: What was measured, and its value.
Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Trial:
    """Where a job runs. `small` asks for a tiny network and a few iterations."""

    folder: Path
    device: str
    small: bool

    def config(self, name: str, options: dict[str, Any]) -> Path:
        """A shipped config with dotted `options`, as a file."""
        path = self.folder / "config.json"
        load_config(shipped_config(name), options).dump(path)
        return path

    def dinov2(self, key: str) -> dict[str, Any]:
        """Options that make the backbone at `key` a DINOv2-small with random weights."""
        shape = dict(model_type="dinov2", hidden_size=384, num_attention_heads=6, image_size=518)
        options: dict[str, Any] = {"name": None, "architecture": shape | {"num_hidden_layers": 12}}
        if self.small:
            options["architecture"] |= {"hidden_size": 24, "image_size": 28}
            options["layers"] = [1]
        return {key: options}


def seconds_of(function: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def pose_figures(trial: Trial, config: Path, animals: int) -> Figures:
    """Learn one species, and predict in the boxes of its labels."""
    write_quadrupeds(trial.folder, ["fox"], train=animals, val=2)
    labels, model = trial.folder / "train.json", trial.folder / "model"
    options = {"val": trial.folder / "val.json", "config": config, "device": trial.device}
    yield f"learn {animals} animals, s", seconds_of(mmfauna.learn, labels, model, **options)
    seconds = seconds_of(mmfauna.predict, [], model, boxes=labels, device=trial.device)
    yield "predict, animals/s", animals / seconds


def photo(trial: Trial) -> Figures:
    options = trial.dinov2("model.backbone")
    if trial.small:
        options["model.head"] = dict(members=2, in_channels=24, width=32)
        options["train_cfg.base"] = dict(epochs=1, min_iters=0)
        options["train_dataloader.dataset.min_views"] = 0
    return pose_figures(trial, trial.config("learn.py", options), 4 if trial.small else 186)


def footage(trial: Trial) -> Figures:
    frames, model = 10 if trial.small else 600, trial.folder / "model"
    recording = write_arena(trial.folder / "arena.mp4", frames)
    labels = recording.write_labels(trial.folder / "labels.json", range(0, frames, 15))
    base = dict(epochs=1, min_iters=0 if trial.small else 200)
    config = trial.config("footage.py", {"model.backbone.init_cfg": None, "train_cfg.base": base})
    options = {"config": config, "device": trial.device}
    yield (
        f"learn for {base['min_iters']} iterations, s",
        seconds_of(mmfauna.learn, labels, model, **options),
    )
    seconds = seconds_of(mmfauna.predict, recording.video, model, device=trial.device)
    yield "predict, frames/s", frames / seconds


def fastpose(trial: Trial) -> Figures:
    """One epoch at 512 px."""
    options: dict[str, Any] = {"model.backbone.init_cfg": None, "train_cfg.base.epochs": 1}
    if trial.small:
        options["model.backbone"] = dict(stem_channels=4, base_channels=4)
        options["model.head.in_channels"] = 128
    config = trial.config("pose/fastpose.py", options)
    return pose_figures(trial, config, 2 if trial.small else 26)


def detector(trial: Trial, features: str) -> Figures:
    count = 6 if trial.small else 20
    labels, model = write_lookalikes(trial.folder / "images", count), trial.folder / "d.safetensors"
    options: dict[str, Any] = {}
    if features == "dinov2":
        options |= trial.dinov2("model.backbone.network") | {"model.backbone.cache_megabytes": 0}
    if trial.small:
        rounds = dict(root_rounds=(None,), part_rounds=(None,), final_rounds=(None,))
        options["train_cfg.recipe"] = dict(rounds, groups=1, windows_per_round=50)
    config = trial.config(f"detection/gdpm_{features}.py", options)
    learn = partial(mmfauna.learn_detector, config=config, device=trial.device)
    yield f"learn from {count} images, s", seconds_of(learn, labels, "marked", model)
    opened = mmfauna.open_detector(model, device=trial.device)
    seconds = seconds_of(lambda: list(mmfauna.detect([labels.parent], opened)))
    yield "detect, images/s", count / seconds


#: The quickest on a CPU come first, since it may not finish them all in its time.
JOBS: dict[str, Callable[[Trial], Figures]] = {
    "HOG detector": partial(detector, features="hog"),
    "Footage recipe": footage,
    "DINOv2 detector": partial(detector, features="dinov2"),
    "FastPose at 512 px": fastpose,
    "Photo recipe": photo,
}


def run_jobs(device: str, small: bool, log: Path) -> None:
    """Append a line of JSON to `log` for each figure, as soon as it is known."""
    for name, job in JOBS.items():
        (folder := log.parent / f"{log.stem} {name}").mkdir()
        for figure, value in job(Trial(folder, device, small)):
            with log.open("a") as file:
                print(json.dumps([name, figure, value]), file=file)


def outcome(seconds: float, *arguments: object) -> str:
    """Run this Python, and say how it ended."""
    with suppress(subprocess.TimeoutExpired):
        command = [sys.executable, *map(str, arguments)]
        status = subprocess.run(command, cwd=REPO, timeout=seconds).returncode
        return "failed" if status else "passed"
    return "ran out of time"


def check(gpu: torch.device, small: bool) -> tuple[str, bool]:
    """The report in Markdown, and whether all went well. Only the CPU may run out of time."""
    patience = 10 if small else 1  # A busy machine is no fault of the small form.
    tests = outcome(patience * TEST_SECONDS, "-m", "pytest", "-q", "-m", "cuda")
    if gpu.type != "cuda" and tests == "passed":
        tests = "skipped, as there is no CUDA device"
    outcomes, rows = {"CUDA tests": tests}, dict[tuple[str, str], dict[str, Any]]()
    with tempfile.TemporaryDirectory(prefix="mmfauna-") as scratch:
        for number, device in enumerate(dict.fromkeys([str(gpu), "cpu"])):
            (log := Path(scratch, f"{number}.jsonl")).touch()
            arguments = [__file__, "--device", device, "--jobs-log", log, *["--small"] * small]
            outcomes[f"Jobs on {device}"] = outcome(patience * DEVICE_SECONDS, *arguments)
            for job, figure, value in map(json.loads, log.read_text().splitlines()):
                rows.setdefault((job, figure), {"Job": job, "Figure": figure})[device] = value

    card = torch.cuda.get_device_name(gpu) if gpu.type == "cuda" else gpu.type
    versions = f"Python {platform.python_version()}, PyTorch {torch.__version__}"
    lines = [
        f"# GPU check{', small form' if small else ''}\n",
        f"{card}, {usable_cores()} cores, {platform.platform()}, {versions}\n",
        *(f"- {part}: {result}" for part, result in outcomes.items()),
        "\n" + tabulate(rows.values(), "keys", "pipe", floatfmt=".1f", missingval="-") + "\n",
    ]
    late = {part for part, result in outcomes.items() if result == "ran out of time"}
    return "\n".join(lines), "failed" not in outcomes.values() and late <= {"Jobs on cpu"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="the GPU to check (default: one that works)")
    parser.add_argument("--small", action="store_true", help="use tiny networks; needs no GPU")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/gpu-check.md"))
    parser.add_argument("--jobs-log", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    with entry_point(parser.prog):
        if args.jobs_log:
            return run_jobs(args.device, args.small, args.jobs_log)
        gpu = choose_device(args.device)
        if gpu.type == "cpu" and not args.small:
            raise UserError("There is no GPU that works. --small runs a tiny form on the CPU.")
        report, passed = check(gpu, args.small)
        args.out.parent.mkdir(parents=True, exist_ok=True)
        args.out.write_text(report, encoding="utf-8")
        print(report)
        sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
