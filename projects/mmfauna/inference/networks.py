"""Opening the networks of a model folder that know the wanted species, as one `Estimator`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import PHOTO, Network
from mmfauna.inference.estimate import Combined, Estimator
from mmfauna.inference.finders.search import (
    COMMON,
    NoFinderError,
    Search,
    choose_finder,
    named_finder,
)
from mmfauna.inference.finders.simple import Finder, labelled, split_by_species
from mmfauna.inference.photo import PhotoEstimator
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Labels
from mmfauna_data.labels.names import UNNAMED, did_you_mean, species_name
from mmfauna_data.progress import notice


def open_estimator(
    model: str | Path | Mapping[str, Network],
    search: Search | None = None,
    device: str | None = None,
    boxes: Labels | None = None,
    live: bool = False,
) -> Estimator:
    """Open what finds and poses the wanted species. Only the photo network, or a GPU, loads torch.

    Args:
        model: A model folder, or the networks of a step that need not be published.
        search: The species, and how to find them.
        device: As for `choose_device`. Footage networks take a GPU only if it is named.
        boxes: Labels that give each animal's box and species, in place of a search.
        live: Whether footage networks must answer each frame before they take the next.

    Raises:
        NoFinderError: If none of the species can be found without the user's help.
    """
    networks = model if isinstance(model, Mapping) else ModelFolder(model).networks()
    search = search or Search()
    finder: Finder | None = None
    if boxes:
        finder, wanted = labelled(boxes), list(boxes.species) or [UNNAMED]
    else:
        wanted = _wanted_species(networks, search)
        if search.detector:
            finder, wanted = named_finder(search, wanted, device)
    species_of: dict[str, list[str]] = {}
    for species in wanted:
        species_of.setdefault(_network_for(species, networks), []).append(species)
    finder_of = split_by_species(finder) if finder else lambda species: None

    estimators: list[Estimator] = []
    for name, own in species_of.items():
        if name != PHOTO:
            from mmfauna.inference.footage import FootagePoses

            estimators += [
                FootagePoses(networks[name], s, search, finder_of([s]), device, live) for s in own
            ]
            continue
        try:
            estimators.append(_photo(networks[name], own, search, finder_of(own), device))
        except NoFinderError as error:
            if len(species_of) == 1:
                raise
            notice(f"Not looking for {', '.join(own)}. {error}")
    return estimators[0] if len(estimators) == 1 else Combined(estimators)


def networks_by_species(networks: Mapping[str, Network]) -> dict[str, Network]:
    """The network that learned each species."""
    return {name: network for network in networks.values() for name in network.description.species}


def announce_networks(estimator: Estimator) -> None:
    """Say so if several networks will look at every frame."""
    if isinstance(estimator, Combined):
        species = ", ".join(name for name in estimator.skeletons if name != UNNAMED)
        notice(f"Looking for {species}. --species NAME looks for one, which is faster and safer.")


def model_record(model: Path) -> dict[str, Any]:
    """What a result records of its model: the folder's name, its step, and its networks' sums."""
    folder = ModelFolder(model)
    checksums = {name: network.checksum for name, network in folder.networks().items()}
    return {"name": model.resolve().name, "step": folder.manifest().current, "networks": checksums}


def _photo(
    network: Network,
    species: Sequence[str],
    search: Search,
    given: Finder | None,
    device: str | None,
) -> Estimator:
    from inc_animal_pose.predictor import PosePredictor

    predictor = PosePredictor(network, device)
    return PhotoEstimator(predictor, given or choose_finder(predictor, species, search), species)


def _wanted_species(networks: Mapping[str, Network], search: Search) -> list[str]:
    """Those of `search`, or else all. One that was not learned must have a detector."""
    learned = list(networks_by_species(networks))
    wanted = list(dict.fromkeys(map(species_name, search.species)))
    for name in wanted:
        if name in learned:
            continue
        hint = did_you_mean(name, learned)
        has_detector = name in COMMON or (search.detector and not hint)
        if not (has_detector and PHOTO in networks):
            raise UserError(
                f"The model has not learned {name!r}. It knows {', '.join(learned)}.{hint}"
            )
    return wanted or learned


def _network_for(species: str, networks: Mapping[str, Network]) -> str:
    """The network that learned `species`. For another one, the photo network or the only one."""
    learned = networks_by_species(networks)
    if species in learned:
        return learned[species].name
    if PHOTO in networks:
        return PHOTO
    if len(networks) == 1:
        return next(iter(networks))
    raise UserError(
        f"The model has not learned {species!r}. Give --species as one of {', '.join(learned)}."
    )
