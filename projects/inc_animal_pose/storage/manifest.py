"""`model.json`, which lists the steps of a model folder and the files of each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inc_animal_pose.storage.network import PHOTO, files_in
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json, write_json

FORMAT, VERSION = "mmfauna-pose-model", 2
#: The subfolder that holds the files of all steps, and the form of their names.
STORE, STORED_NAME = "step-files", re.compile(r"[\w-]+-[0-9a-f]{16}(\.\w+)?")
#: Format 1 has a subfolder for each of its two steps.
FORMAT_1_STEP = re.compile(r"step-(\d+)-[0-9a-f]{8}")


@dataclass(frozen=True)
class StoredStep:
    """A state of the model that can be restored.

    Attributes:
        change: What made it, in a few words.
        networks: The files of each network, by the names that they were written under.
    """

    change: str
    networks: Mapping[str, Mapping[str, Path]]


@dataclass(frozen=True)
class Manifest:
    """The steps of a model folder, by number.

    Attributes:
        previous: The step that was current before `current`.
        latest: The highest number so far, even if that step was pruned. None is given twice.
    """

    steps: Mapping[int, StoredStep]
    current: int
    previous: int | None
    latest: int
    version: int = VERSION

    def write(self, path: Path) -> None:
        """Replace the manifest atomically. Every file must be in `STORE`."""
        steps = [
            {
                "number": number,
                "change": step.change,
                "networks": {
                    network: {name: file.name for name, file in files.items()}
                    for network, files in step.networks.items()
                },
            }
            for number, step in sorted(self.steps.items())
        ]
        numbers = {"current": self.current, "previous": self.previous, "latest": self.latest}
        write_json(path, {"format": FORMAT, "version": VERSION, **numbers, "steps": steps})

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        data = read_json(path)
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise UserError(f"{path} is not MMFauna's. Choose another folder.")
        if data.get("version") not in (1, VERSION):
            raise UserError(
                f"{path.parent} has format version {data.get('version')}, and this release "
                f"reads up to version {VERSION}. Upgrade MMFauna."
            )
        try:
            return (_format_1 if data["version"] == 1 else _format_2)(data, path.parent)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UserError(f"{path} is damaged. Copy it again.") from None


def _format_2(data: Mapping[str, Any], folder: Path) -> Manifest:
    def located(files: Mapping[str, str]) -> dict[str, Path]:
        return {name: folder / STORE / _match(STORED_NAME, file)[0] for name, file in files.items()}

    steps = {
        int(step["number"]): StoredStep(
            str(step["change"]), {name: located(files) for name, files in step["networks"].items()}
        )
        for step in data["steps"]
    }
    if not steps[data["current"]].networks:
        raise ValueError("the current step is empty")
    previous = data["previous"] if data["previous"] in steps else None
    return Manifest(steps, int(data["current"]), previous, max(int(data["latest"]), *steps))


def _format_1(data: Mapping[str, Any], folder: Path) -> Manifest:
    """Its "steps" are the subfolder of the current step, then that of the previous one."""
    current, *earlier = data["steps"]
    steps: dict[int, StoredStep] = {}
    for name in [*earlier, current]:
        number = int(_match(FORMAT_1_STEP, name)[1])
        while number in steps:  # Two runs of tools/train.py in one work folder.
            number += 1
        files = files_in(folder / name) if (folder / name).is_dir() else {}
        steps[number] = StoredStep("learned in format 1", {PHOTO: files})
    *before, number = steps
    return Manifest(steps, number, before[0] if before else None, max(steps), version=1)


def _match(pattern: re.Pattern[str], name: str) -> re.Match[str]:
    """Only names of our own form are followed, so that none leads out of the folder."""
    if not (match := pattern.fullmatch(name)):
        raise ValueError(name)
    return match
