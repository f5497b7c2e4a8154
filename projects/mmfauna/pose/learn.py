"""Teaching a model folder one more step."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.storage.description import Description
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.weights import stored_model
from mmfauna.pose.reports import StepReport
from mmfauna_data.errors import UserError
from mmfauna_data.labels import UNNAMED, Labels, read_labels
from mmfauna_data.progress import notice
from mmfauna_runtime.running import build_runner, load_config, shipped_config


def learn(
    labels: str | Path,
    model: str | Path,
    *,
    species: Sequence[str] = (),
    memory: int | None = None,
    val: str | Path | None = None,
    images: str | Path | None = None,
    keypoint_map: str | Path | Mapping[str, str | None] | None = None,
    config: str | Path | None = None,
    seed: int = 0,
) -> StepReport:
    """Create the model folder `model`, or add one step to it.

    Args:
        labels: A label file or project, of any format.
        species: The species to learn, or the name of the animals where the file has none.
        memory: How many exemplars to keep, over all species. By default, as before.
        val: Labels to score on. Without them, some pictures of `labels` are held out.
        images: The images' folder, if they are not where the format keeps them.
        keypoint_map: The labels' keypoint names to the model's, or a file of that.
        config: A config to train by. By default, the folder's own, or else `configs/learn.py`.
    """
    folder = ModelFolder(model)
    source = {
        "labels": str(labels),
        "species": list(species),
        "images": str(images) if images else None,
        "keypoint_map": str(keypoint_map) if isinstance(keypoint_map, Path) else keypoint_map,
    }
    taught = read_labels(labels, species=species, images=Path(images) if images else None)
    with folder.locked(), tempfile.TemporaryDirectory(prefix="mmfauna-") as work_dir:
        known = folder.describe() if folder.exists() else None
        _check_names(taught, known)
        settings = _config(folder, known, config)
        settings.merge_from_dict(
            {
                "work_dir": work_dir,
                "randomness.seed": seed,
                "train_cfg": {"model_dir": str(folder.path), "holds_out": val is None},
                "train_dataloader.dataset": source,
                "val_dataloader.dataset": _val_source(val, source, taught) if val else source,
            }
        )
        if memory is not None:
            hook = {"type": "ExemplarMemoryHook", **(settings.default_hooks.get("memory") or {})}
            settings.default_hooks.memory = hook | {"size": memory, "fraction": None}
        build_runner(settings).train()
        return StepReport.from_record(folder.describe().steps[-1])


def _config(folder: ModelFolder, known: Description | None, path: str | Path | None) -> Config:
    """The recipe to follow, within the run-time settings of `learn`."""
    config = load_config(shipped_config("_base_/pose_runtime.py"))
    recipe: dict[str, Any] = {}
    if known:
        with folder.reading():
            recipe = recipe_of(known.recipe)  # Whatever else a stranger's file holds is dropped.
    if path or not known:
        given = load_config(path or shipped_config("learn.py"))
        if given.get("train_cfg", {}).get("type") != "IncrementalLoop":
            raise UserError(f"{path} is not an incremental pose config. See configs/learn.py.")
        recipe = recipe_of(given)
        if not known:  # Only a new model starts from the config's initial weights.
            recipe |= {"model": given.model, "load_from": given.get("load_from")}
        elif any(recipe[part] != known.recipe[part] for part in ("model", "val_dataloader")):
            raise UserError(
                f"{path} describes another network or input than {folder.path} has. "
                "Leave out --config, or start a new model folder."
            )
    config.merge_from_dict(recipe)
    if known:
        with folder.reading() as stored:
            config.model = stored_model(known, stored)
    config.train_cfg.type = "LearningLoop"
    config.test_cfg = config.test_dataloader = config.test_evaluator = None
    config.train_dataloader.dataset.split = config.val_dataloader.dataset.split = None
    return config


def _check_names(labels: Labels, known: Description | None) -> None:
    if UNNAMED not in labels.species:
        return
    if known and UNNAMED not in known.species:
        raise UserError(
            f"{labels.source} does not name its species. Give --species NAME, with a new name "
            f"or one that the model knows: {', '.join(known.species)}."
        )
    notice(f"{labels.source} does not name its species, so it is called {UNNAMED!r} (--species).")


def _val_source(path: str | Path, train: Mapping[str, Any], taught: Labels) -> dict[str, Any]:
    """Validation labels take the species' name and the keypoint map where those fit them."""
    found = read_labels(path, images=Path(train["images"]) if train["images"] else None)
    same_names = found.skeleton.keypoints == taught.skeleton.keypoints
    return {
        "labels": str(path),
        "species": list(taught.species) if found.species == (UNNAMED,) else [],
        "images": train["images"],
        "keypoint_map": train["keypoint_map"] if same_names else None,
    }
