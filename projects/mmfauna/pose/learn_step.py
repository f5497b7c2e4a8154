"""One step of `learn`: fit the labels to a network, score it, train it, score it and store it."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config

from inc_animal_pose.datasets.framing import as_scored
from inc_animal_pose.datasets.source import checked, on_outputs
from inc_animal_pose.engine.held_out import as_labels, few_pictures, label_digest, take_in
from inc_animal_pose.engine.recipe import recipe_of
from inc_animal_pose.storage.folder import ModelFolder
from inc_animal_pose.storage.learned import Learned
from inc_animal_pose.storage.network import (
    DESCRIPTION,
    Description,
    KeypointMap,
    Network,
    files_in,
)
from mmfauna.pose.scoring import Scoring, on_known_keypoints, predict_labelled
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Animal, Labels, Skeleton
from mmfauna_data.progress import notice
from mmfauna_runtime.feature_cache import DEFAULT_FOLDER_MEGABYTES, default_folder
from mmfauna_runtime.running import build_runner


@dataclass
class LearningStep:
    """Runs steps on a locked model folder, and gathers their scores. See `learn` for the options.

    Attributes:
        species: Those of the networks that were trained.
        before: What those networks made of the scoring animals before. `after` is the same after.
        new_labels: What they made, before, of labels that they had not seen.
    """

    folder: ModelFolder
    val: Labels | None
    keypoint_map: KeypointMap
    seed: int
    device: str | None
    species: list[str] = field(default_factory=list)
    before: Scoring = field(default_factory=Scoring)
    after: Scoring = field(default_factory=Scoring)
    new_labels: Scoring = field(default_factory=Scoring)

    def run(self, name: str, given: Labels, config: Config) -> None:
        """Teach the network `name` the labels `given` by `config`, as the folder's next step."""
        networks = self.folder.networks() if self.folder.exists() else {}
        old = networks.get(name)
        start = Learned.read(old) if old else Learned(Description(recipe_of(config), Skeleton(())))
        learned, labels = self._fit_labels(start, given)
        val = self._validation_labels(learned.description, given)
        learned, training = take_in(learned, labels, val, self.seed)
        to_score = _scoring_labels(learned, val)
        before = Scoring()
        if old:
            # Both scores are on the same points, so keypoints that a species gains wait a step.
            to_score = on_known_keypoints(to_score, old)
            before = self._predict_known(old, to_score)
            unseen = on_known_keypoints(self._unseen(labels, start), old)
            self.new_labels.extend(self._predict_known(old, unseen))

        with tempfile.TemporaryDirectory(prefix="mmfauna-", ignore_cleanup_errors=True) as scratch:
            written = Path(scratch, "network")
            description = self._train(config, learned, training, old, written)
            new = Network(name, files_in(written), self.folder.path)
            after = self._predict(new, to_score)
            record = description.steps[-1]
            if scores := after.scores():
                record = record.with_scores(scores)
            if scores := before.scores():
                record = replace(record, before=scores.per_species)
            description.with_record(record).write(written / DESCRIPTION)
            change = f"learned {', '.join(record.added)}"
            self.folder.add_step(change, (networks | {name: new}).values())
        self.species += description.species
        self.before.extend(before)
        self.after.extend(after)

    def _fit_labels(self, learned: Learned, labels: Labels) -> tuple[Learned, Labels]:
        """Give the network the labels' species and keypoints, and move the labels onto those."""
        description, matches, remarks = learned.description, {}, []
        for name in labels.species:
            own = labels.of_species([name])
            matches[name] = match = description.match(labels, name, self.keypoint_map)
            if not on_outputs(own, {name: match}, match.merged).animals:
                raise UserError(f"--keypoint-map leaves out every labelled keypoint of {name}.")
            if description.steps or match.renamed.flip_pairs is None:
                remarks.append(match.describe())
            description = description.with_labels(own, match)
        for remark in dict.fromkeys(remarks):
            notice(remark)
        moved = on_outputs(labels, matches, description.skeleton)
        _warn_of_misspelling(moved, learned)
        return replace(learned.on(description.skeleton), description=description), moved

    def _validation_labels(self, description: Description, taught: Labels) -> Labels | None:
        """The animals of `--val` that are of this network's species, on its outputs."""
        if self.val is None:
            return None
        names = [name for name in self.val.species if name in description.species]
        val = checked(self.val.of_species(names)) if names else self.val.keeping(())
        # The map is written for the training labels' names.
        same_names = val.skeleton.keypoints == taught.skeleton.keypoints
        mapping = self.keypoint_map if same_names else None
        matches = {name: description.match(val, name, mapping) for name in val.species}
        return on_outputs(val, matches, description.skeleton)

    def _unseen(self, labels: Labels, start: Learned) -> Labels:
        """A few pictures of each species, among those with labels that are new or corrected."""
        scorable = as_scored(labels, start.description.needs_boxes)
        animals: list[Animal] = []
        for name in scorable.species:
            own, seen = scorable.of_species([name]), set(start.label_digests.get(name, ()))
            new = {a.picture for a in own.animals if label_digest(a) not in seen}
            changed = own.keeping(animal for animal in own.animals if animal.picture in new)
            animals += few_pictures(changed, self.seed).animals
        return labels.keeping(animals)

    def _predict_known(self, network: Network, labels: Labels) -> Scoring:
        known = [a for a in labels.animals if a.species in network.description.species]
        return self._predict(network, labels.keeping(known))

    def _predict(self, network: Network, labels: Labels) -> Scoring:
        cache = {**_lasting_cache(), "megabytes": 0}  # Each animal comes once in a scoring.
        return predict_labelled(network, labels, self.device, feature_cache=cache)

    def _train(
        self, config: Config, learned: Learned, labels: Labels, old: Network | None, out: Path
    ) -> Description:
        """Train, and write the network's files into `out`. The Runner's log goes beside that."""
        config.merge_from_dict({"work_dir": str(out.parent / "log"), "randomness.seed": self.seed})
        config.train_cfg.feature_cache = _lasting_cache()
        runner = build_runner(config, self.device)
        recipe = recipe_of(runner.cfg)
        if old:  # The config's own model names this machine's path to the backbone.
            recipe["model"] = old.description.recipe["model"]
        learned = replace(learned, description=replace(learned.description, recipe=recipe))
        number = self.folder.next_number()
        runner.give_loop(labels=labels, learned=learned, network=old, number=number)
        runner.train()
        out.mkdir()
        with runner.active():
            runner.train_loop.write(out, old)
        return runner.train_loop.learned.description


def _lasting_cache() -> dict[str, Any]:
    """Exemplars and scored animals come back at every step, so their features stay on disk."""
    return {"folder": str(default_folder()), "disk_megabytes": DEFAULT_FOLDER_MEGABYTES}


def _warn_of_misspelling(labels: Labels, learned: Learned) -> None:
    """Say so if a new species comes with the very labels of a known one."""
    owners = {digest: name for name, own in learned.label_digests.items() for digest in own}
    new = [a for a in labels.animals if a.species not in learned.description.species]
    for name, known in dict.fromkeys((a.species, owners.get(label_digest(a))) for a in new):
        if known:
            notice(
                f"{name} is a new species, but has labels that {known} has. "
                "If it is misspelt, take this step back with `mmfauna restore`."
            )


def _scoring_labels(learned: Learned, val: Labels | None) -> Labels:
    """The animals of `val`, and the held-out ones of each species that it lacks."""
    covered = val.species if val else ()
    crops = [crop for crop in learned.held_out if crop.species not in covered]
    stored = as_labels(crops, learned.description.skeleton)
    if val is None:
        return stored
    val = as_scored(val, learned.description.needs_boxes)
    return replace(
        val, pictures=val.pictures + stored.pictures, animals=val.animals + stored.animals
    )
