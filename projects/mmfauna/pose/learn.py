"""Teaching a model folder more: the labels are read, and each species goes to its network."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config

import inc_animal_pose.plugin  # noqa: F401
from inc_animal_pose.datasets.source import checked
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.evaluation.comparison import change_interval
from inc_animal_pose.evaluation.scores import pooled_pck
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import PHOTO, KeypointMap, Kind, Network, kind_of, network_name
from mmfauna.inference.networks import networks_by_species
from mmfauna.pose.choose_recipe import CONFIGS, choose_recipe
from mmfauna.pose.learn_config import load_pose_config, step_config
from mmfauna.pose.learn_step import LearningStep
from mmfauna.pose.reports import StepReport
from mmfauna_data.errors import UserError
from mmfauna_data.labels import UNNAMED, Labels, read_labels
from mmfauna_data.progress import notice
from mmfauna_runtime.devices import choose_device
from mmfauna_runtime.process_state import ProcessState
from mmfauna_runtime.running import shipped_config


def learn(
    labels: str | Path,
    model: str | Path,
    *,
    species: Sequence[str] = (),
    memory: int | None = None,
    val: str | Path | None = None,
    images: str | Path | None = None,
    keypoint_map: KeypointMap = None,
    config: str | Path | None = None,
    recipe: Kind | None = None,
    seed: int = 0,
    device: str | None = None,
) -> StepReport:
    """Create the model folder `model`, or add to it: one step for each network that learns.

    Args:
        labels: A label file or project, of any format.
        species: The species to learn, or the name of the animals where the file has none.
        memory: How many exemplars the network keeps, over all its species. By default, as before.
        val: Labels to score on. Without them, some pictures of `labels` are held out.
        images: The images' folder, if they are not where the format keeps them.
        keypoint_map: The labels' keypoint names to the model's, or a file of that.
        config: A config to train by. By default, the network's own, or else the recipe's.
        recipe: "photo" or "footage", for a new species. By default, the one that suits its labels.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, a GPU that works or else the CPU.
    """
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
    if memory is not None and memory < 0:
        raise UserError(f"--memory must be 0 or more, not {memory}.")
    if recipe not in (None, *CONFIGS):
        raise UserError(f"--recipe must be {' or '.join(CONFIGS)}, not {recipe!r}.")
    if recipe and config:
        raise UserError("--config has a recipe of its own. Leave out --recipe or --config.")
    if device is not None:
        choose_device(device)
    folder = ModelFolder(model)
    taught = checked(read_labels(labels, species=species, images=images))
    val_labels = _read_val(val, images, taught) if val else None
    if taught.split:
        notice(f"Learning from the {taught.split} split of {taught.source}.")

    with folder.locked(), ExitStack() as on_exit:
        on_exit.callback(ProcessState().restore)  # Building a network draws random numbers.
        networks = folder.networks() if folder.exists() else {}
        _check_species(taught, val_labels, list(networks_by_species(networks)))
        step = LearningStep(folder, val_labels, keypoint_map, seed, device)
        plans = [
            (name, names, step_config(networks.get(name), given, memory))
            for name, (names, given) in _assign(taught, networks, config, recipe).items()
        ]
        for name, names, settings in plans:
            step.run(name, taught.of_species(names), settings)
    return _report(step, networks)


def default_config(labels: Labels, recipe: Kind | None, photo: Network | None) -> Path:
    """The shipped config for a new species: that of `recipe`, or else the one that suits it.

    A `photo` network that the user chose by a config stays the default for new species.
    """
    if recipe is None:
        recipe, reason = choose_recipe(labels)
        if recipe != "photo" and photo and _is_custom(photo):
            recipe, reason = "photo", "the folder has a photo network of its own config"
        notice(
            f"{labels.species[0]}: the {recipe} recipe, since {reason}. --recipe overrides that."
        )
    return shipped_config(CONFIGS[recipe])


def _is_custom(photo: Network) -> bool:
    """Whether its backbone or its input is not the default's. The heads vary by release."""
    usual = recipe_of(load_pose_config(shipped_config(CONFIGS["photo"])))
    own = photo.description.recipe
    same_backbone = own.get("model", {}).get("backbone") == usual["model"]["backbone"]
    return not same_backbone or own.get("val_dataloader") != usual["val_dataloader"]


def _assign(
    labels: Labels, networks: Mapping[str, Network], config: str | Path | None, recipe: Kind | None
) -> dict[str, tuple[list[str], Config | None]]:
    """For each network that is to learn: its species in `labels`, and any config but its own."""
    load, homes = cache(load_pose_config), networks_by_species(networks)
    assigned: dict[str, tuple[list[str], Config | None]] = {}
    for species in labels.species:
        if species in homes:
            name, given = homes[species].name, load(config) if config else None
            _require_kind(networks[name], species, kind_of(given) if given else recipe)
        else:
            own = labels.of_species([species])
            chosen = load(config or default_config(own, recipe, networks.get(PHOTO)))
            name = network_name(kind_of(chosen), species)
            given = chosen if config or name not in networks else None
        assigned.setdefault(name, ([], given))[0].append(species)
    return assigned


def _require_kind(network: Network, species: str, wanted: Kind | None) -> None:
    if wanted not in (None, kind := network.description.kind):
        raise UserError(
            f"{network.folder} learned {species} by the {kind} recipe. To go on with that, leave "
            f"out --recipe and --config. For the {wanted} recipe, learn all of its labels into a "
            "new model folder, or into this one after `mmfauna remove-species`."
        )


def _read_val(path: str | Path, images: str | Path | None, taught: Labels) -> Labels:
    """Validation labels that name no species are of the one that is taught."""
    found = read_labels(path, images=images, split="val")
    if found.split:
        notice(f"Scoring on the {found.split} split of {found.source}.")
    if found.species == (UNNAMED,) and len(taught.species) == 1:
        return found.named(taught.species[0])
    return found


def _check_species(labels: Labels, val: Labels | None, known: Sequence[str]) -> None:
    if UNNAMED in labels.species:
        if known and UNNAMED not in known:
            raise UserError(
                f"{labels.source} does not name its species. Give --species NAME, with a new name "
                f"or one that the model knows: {', '.join(known)}."
            )
        notice(
            f"{labels.source} does not name its species, so it is called {UNNAMED!r} (--species)."
        )
    species = list(dict.fromkeys([*known, *labels.species]))
    if val and not any(a.species in species and a.labelled.any() for a in val.animals):
        raise UserError(
            f"{val.source} has no labelled keypoint of {', '.join(species)}. "
            f"Its species are: {', '.join(val.species)}."
        )


def _report(step: LearningStep, networks: Mapping[str, Network]) -> StepReport:
    """The trained networks' new scores, and the last scores of the other `networks`."""
    scores = step.after.scores()
    after = dict(scores.per_species) if scores else {}
    scored = dict(scores.scored) if scores else {}
    before, intervals, notes = {}, {}, step.after.all_notes()
    for name in after:
        old, new = step.before.of(name), step.after.of(name)
        if len(old) == len(new):
            before[name] = pooled_pck(old)
            if interval := change_interval(old, new):
                intervals[name] = interval
    if few := [name for name in step.species if name not in {*after, *step.after.unfound}]:
        notes.append(f"Too few pictures to score {', '.join(few)}. Give more, or --val.")

    homes = networks_by_species(networks)
    if untouched := [name for name in homes if name not in step.species]:
        notes.append(f"{', '.join(untouched)}: in another network, which this step left as it was.")
    for name in untouched:
        record = homes[name].description.steps[-1]
        if name in record.per_species:
            before[name] = after[name] = record.per_species[name]
            scored[name] = record.scored[name]
    species = tuple(dict.fromkeys([*homes, *step.species]))
    return StepReport(
        species, before, after, scored, intervals, scores, step.new_labels.scores(), notes
    )
