"""A study's config, and the runs that it asks for."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_runtime.config_errors import RUNNER_KEYS, check_variables
from mmfauna_runtime.running import load_config

#: Dotted config keys, and the values that replace theirs.
Changes = Mapping[str, Any]

_KEYS = {"title", "config", "seeds", "options", "settings", "variants", "reference", "small"}


@dataclass(frozen=True, eq=False)
class Run:
    """One variant, in one setting, with one seed. `config` is whole, and plain data."""

    setting: str
    variant: str
    seed: int
    config: Mapping[str, Any]

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.variant, self.setting, f"seed {self.seed}"]))


@dataclass(frozen=True)
class Study:
    """Runs to compare, seed by seed.

    Attributes:
        name: The stem of the study's file.
        config: The file name of the training config that the runs change.
        reference: The variant that the others are compared with.
        has_smaller: Whether the study's small form would train another config.
    """

    name: str
    title: str
    config: str
    reference: str
    has_smaller: bool
    runs: Sequence[Run]


def read_studies(
    paths: Sequence[Path],
    *,
    small: bool = False,
    seeds: Sequence[int] = (),
    only: Collection[str] = (),
    options: Changes | None = None,
) -> list[Study]:
    """Read the configs of studies.

    Args:
        small: Whether the keys under a study's `small` replace its own.
        seeds: Replace each study's.
        only: Names of settings or of variants. A study that has any of them drops its others.
        options: Changes to every run, made after the setting's and before the variant's.
    """
    studies = [_read(path, small, seeds, only, options or {}) for path in paths]
    runs = [run for study in studies for run in study.runs]
    names = dict.fromkeys(name for run in runs for name in (run.setting, run.variant) if name)
    if unknown := [name for name in only if name not in names]:
        raise UserError(
            f"No setting or variant is called {unknown[0]!r}. Choose from: {'; '.join(names)}."
        )
    if len({study.name for study in studies}) < len(studies):
        raise UserError("Two studies have one file name, which names their results. Rename one.")
    return studies


def _read(
    path: Path, small: bool, seeds: Sequence[int], only: Collection[str], options: Changes
) -> Study:
    loaded = load_config(path)
    check_variables(loaded, _KEYS)
    study = loaded.to_dict()
    if small and "small" not in study:
        raise UserError(f"{path} has no small form. Add `small = dict(config=...)` to it.")
    study |= study["small"] if small else {}
    if not isinstance(study.get("config"), str) or not study.get("variants"):
        raise UserError(f"{path} is not a study. It needs `config`, a file name, and `variants`.")
    seeds = seeds or study.get("seeds", [0])
    if not (seeds and isinstance(seeds, list | tuple) and all(type(s) is int for s in seeds)):
        raise UserError(f"The seeds of {path} must be a list of whole numbers, such as [0, 1, 2].")

    beside = path.parent / study["config"]
    base = load_config(beside if beside.is_file() else study["config"]).to_dict()
    settings = _selected(study.get("settings") or {"": {}}, only, f"The settings of {path}")
    variants = _selected(study["variants"], only, f"The variants of {path}")

    reference = study.get("reference", list(variants)[-1])
    if reference not in map(str, study["variants"]):
        raise UserError(
            f"The reference of {path} must name a variant, which {reference!r} does not."
        )

    def run(setting: str, variant: str, seed: int) -> Run:
        layers = [study.get("options", {}), settings[setting], options, variants[variant]]
        config = _changed(base, layers, f"{variant!r} in {path}")
        if not config.get("train_cfg", {}).get("steps"):
            raise UserError(f"{variant!r} in {path} has no train_cfg.steps. Use a pose config.")
        config["randomness"] = {**config.get("randomness", {}), "seed": seed}
        return Run(setting, variant, seed, config)

    runs = [run(s, v, seed) for seed in dict.fromkeys(seeds) for s in settings for v in variants]
    small_config = study.get("small", {}).get("config", study["config"])
    title = str(study.get("title", path.stem))
    has_smaller = small_config != study["config"]
    return Study(path.stem, title, study["config"], reference, has_smaller, runs)


def _selected(group: object, only: Collection[str], what: str) -> dict[str, Changes]:
    """The settings or variants that are named in `only`, or all of them if none is."""
    if not isinstance(group, Mapping) or not all(isinstance(x, Mapping) for x in group.values()):
        raise UserError(f'{what} must look like {{"Name": {{"dotted.key": value}}}}.')
    named = {str(name): changes for name, changes in group.items()}
    return {name: changes for name, changes in named.items() if name in only} or named


def _changed(config: Mapping[str, Any], layers: Sequence[Changes], where: str) -> dict[str, Any]:
    """A value replaces the old one whole, so that no argument of an old `type` lingers."""
    result = copy.deepcopy(dict(config))
    for key, value in (change for layer in layers for change in layer.items()):
        *parents, last = key.split(".")
        if not parents and last not in {*result, *RUNNER_KEYS}:
            raise UserError(f"{where} sets {key}, which nothing reads. Give its dotted name.")
        node = result
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                raise UserError(f"{where} sets {key}, but the config has no dictionary {parent!r}.")
            node = node[parent]
        node[last] = copy.deepcopy(value)
    return result
