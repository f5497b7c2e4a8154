"""Scoring a model folder on labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inc_animal_pose.datasets.framing import as_scored
from inc_animal_pose.datasets.source import checked, on_outputs, with_keypoints
from inc_animal_pose.evaluation.scores import Scores
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.network import PHOTO, Network
from mmfauna.inference.networks import networks_by_species
from mmfauna.pose.scoring import Scoring, on_known_keypoints, predict_labelled
from mmfauna_data.errors import UserError
from mmfauna_data.labels import UNNAMED, Labels, read_labels
from mmfauna_data.progress import notice


def evaluate(
    labels: str | Path,
    model: str | Path,
    *,
    species: Sequence[str] = (),
    keypoints: str | Sequence[str] | None = None,
    images: str | Path | None = None,
    keypoint_map: str | Path | Mapping[str, str | None] | None = None,
    detector: str | Path | None = None,
    device: str | None = None,
) -> Scores:
    """Score what `predict` gives for labelled pictures, on the keypoints that both have.

    The photo network poses animals in any labelled boxes. All others are searched for.
    Of a YOLO data set, the `val` split is scored. The other arguments are those of `learn`.

    Args:
        keypoints: Only these of the labels' names, or the paper's 17 for "paper".
        detector: What finds the animals of labels without boxes, as for `predict`.
    """
    read = read_labels(labels, species=species, images=images, split="val")
    networks = ModelFolder(model).networks()
    truth = checked(_named(with_keypoints(read, keypoints), networks))
    homes = {name: _home(name, networks) for name in truth.species}

    scoring = Scoring()
    for network in networks.values():
        names = [name for name, home in homes.items() if home is network]
        matches = {name: network.description.match(truth, name, keypoint_map) for name in names}
        for text in dict.fromkeys(match.describe() for match in matches.values()):
            notice(text)
        own = on_known_keypoints(on_outputs(truth, matches, network.description.skeleton), network)
        own = as_scored(own, network.description.needs_boxes)
        scoring.extend(predict_labelled(network, own, device, detector))
    if not (scores := scoring.scores()):
        no_match = f"{labels} labels none of the model's keypoints. Give a --keypoint-map."
        raise UserError(" ".join(scoring.all_notes()) or no_match)
    if read.split:
        scores = replace(scores, notes=[f"Scored on the {read.split} split.", *scores.notes])
    return scores


def _named(labels: Labels, networks: Mapping[str, Network]) -> Labels:
    """Labels that name no species are of the one that has their keypoints, if only one has."""
    known = {n: s for network in networks.values() for n, s in network.description.species.items()}
    if labels.species != (UNNAMED,) or UNNAMED in known:
        return labels
    given = set(labels.skeleton.keypoints)
    fitting = [name for name, own in known.items() if given >= set(own.skeleton.keypoints)]
    candidates = fitting or list(known)
    if len(candidates) == 1:
        notice(f"{labels.source} does not name its species, so it is scored as {candidates[0]}.")
        return labels.named(candidates[0])
    if PHOTO in networks and all(animal.boxed for animal in labels.animals):
        return labels
    raise UserError(
        f"{labels.source} does not name its species. Give --species as one of {', '.join(known)}."
    )


def _home(species: str, networks: Mapping[str, Network]) -> Network:
    """The network that learned `species`, or else the photo network."""
    known = networks_by_species(networks)
    if species in known:
        return known[species]
    if PHOTO not in networks:
        raise UserError(
            f"The model has not learned {species!r}. Give --species as one of {', '.join(known)}."
        )
    notice(f"The model has not learned {species}. It is scored all the same.")
    return networks[PHOTO]
