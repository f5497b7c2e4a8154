"""The loop that `mmfauna learn` runs: one step more for a model folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mmfauna_runtime.openmmlab  # noqa: F401

import numpy as np
from mmengine.runner import Runner
from mmpose.registry import LOOPS

from inc_animal_pose.datasets.crop import Crop, cut_crops, picture_digest
from inc_animal_pose.engine.step_loop import StepLoop
from inc_animal_pose.models.resize_head import fit_to_skeleton
from mmfauna_data.errors import UserError
from mmfauna_data.labels import Labels, split_labels
from mmfauna_data.progress import notice

#: The share of a species' pictures that is held out, if it has `ENOUGH_PICTURES`.
HELD_OUT_SHARE, ENOUGH_PICTURES = 0.1, 20
#: The most held-out animals that a model folder keeps of one species.
MOST_HELD_OUT = 24


@LOOPS.register_module()
class LearningLoop(StepLoop):
    """Learns all of the training labels as one step, and scores every species before and after.

    Args:
        holds_out: Whether to spare some training pictures for scoring. Otherwise the validation
            labels are scored, and stored animals stand in for the species that they lack.
        settings: The arguments of `StepLoop`.
    """

    def __init__(
        self, runner: Runner, dataloader: Mapping[str, Any], holds_out: bool, **settings: Any
    ) -> None:
        super().__init__(runner, dataloader, **settings)
        self.holds_out = holds_out

    def run_steps(self) -> None:
        with self.folder.locked():
            if self.folder.exists():
                self.continue_stored()
            self.prepare_cache()
            old_species, known = self.learned.description.species, self._grow_skeleton()
            source = self.training.source
            labels = source.animals(source.labels.species, self.learned.description.skeleton)
            if self.holds_out:
                labels = self._hold_out(labels)
                exam = list(self.learned.held_out)
            else:
                exam = self._validation_exam(labels)
            before = self.score([crop for crop in exam if crop.species in old_species])
            record = self.learn(self.take_in(labels), known)
            self.store(record | self.score(exam) | {"before": before["per_species"]})

    def _grow_skeleton(self) -> int:
        """Add the labels' new keypoints to the model. Return how many it had."""
        description = self.learned.description
        match = self.training.source.match(description.skeleton)
        if description.steps or match.merged.flip_pairs is None:
            notice(match.describe())
        self.learned = self.learned.on(match.merged)
        fit_to_skeleton(self.model, description.recipe["model"], match.merged)
        return len(description.skeleton)

    def _hold_out(self, labels: Labels) -> Labels:
        """Store held-out animals for each species that has none. Return what may be trained on."""
        remembered = {crop.picture for crop in self.learned.memory.crops}
        for name in labels.species:
            own = labels.of_species([name])
            own = own.keeping(a for a in own.animals if picture_digest(a.picture) not in remembered)
            if len(own.pictures) >= ENOUGH_PICTURES and not self._held_out(name):
                share = min(HELD_OUT_SHARE, MOST_HELD_OUT / len(own.animals))
                spared = split_labels(own, share, self.seed)[1]
                self._keep(cut_crops(spared, self.training.resolution))
        barred = {(crop.species, crop.picture) for crop in self.learned.held_out}
        labels = labels.keeping(
            a for a in labels.animals if (a.species, picture_digest(a.picture)) not in barred
        )
        if not labels.animals:
            raise UserError(f"Every picture in {labels.source} is held out. Give more labels.")
        return labels

    def _validation_exam(self, labels: Labels) -> list[Crop]:
        """Store a few validation animals of each species that has none. Return what to score."""
        description = self.learned.description
        species = list(dict.fromkeys([*description.species, *labels.species]))
        exam = self.validation.exact_crops(species, description.skeleton)
        if not exam:
            found = self.validation.source.labels
            raise UserError(
                f"{found.source} has no labelled keypoint of {', '.join(species)}. "
                f"Its species are: {', '.join(found.species)}."
            )
        trained = {(animal.species, picture_digest(animal.picture)) for animal in labels.animals}

        def unseen(crops: Sequence[Crop]) -> tuple[Crop, ...]:
            return tuple(crop for crop in crops if (crop.species, crop.picture) not in trained)

        if repeats := len(exam) - len(unseen(exam)):
            notice(f"{repeats} validation animals are also trained on, which flatters the score.")
        self.learned = replace(self.learned, held_out=unseen(self.learned.held_out))
        for name in species:
            if not self._held_out(name):
                self._keep([crop for crop in unseen(exam) if crop.species == name])
        covered = {crop.species for crop in exam}
        return exam + [crop for crop in self.learned.held_out if crop.species not in covered]

    def _held_out(self, species: str) -> bool:
        return any(crop.species == species for crop in self.learned.held_out)

    def _keep(self, crops: Sequence[Crop]) -> None:
        chosen = np.random.default_rng(self.seed).permutation(len(crops))[:MOST_HELD_OUT]
        held_out = (*self.learned.held_out, *(crops[index] for index in sorted(chosen)))
        self.learned = replace(self.learned, held_out=held_out)
