"""Summaries of a whole run, from its step-by-species matrix of accuracies."""

from collections.abc import Mapping, Sequence
from statistics import fmean


def summarise(
    steps: Sequence[Sequence[str]], matrix: Sequence[Mapping[str, float]], overall: Sequence[float]
) -> dict[str, float | None]:
    """Return the usual continual-learning figures, or None for one that has nothing to average.

    `steps` lists the species added at each step. After step t, `matrix[t]` holds the accuracy on
    each species that was scored, learned yet or not, and `overall[t]` that on all those learned.

    - `average_incremental_accuracy`: the mean of `overall`, base step included (Rebuffi et al.).
    - `forgetting`: how far an old species ends below its best since it was learned (Chaudhry et
      al.), averaged over old species.
    - `backward_transfer`: how far an old species ends above where it stood when just learned
      (Lopez-Paz and Ranzato).
    - `forward_transfer`: the accuracy on a species just before it is learned. An untrained pose
      model scores next to nothing, so no baseline is subtracted.
    """
    added_at = {name: step for step, names in enumerate(steps[: len(matrix)]) for name in names}
    forgetting, backward, forward = [], [], []
    for name, step in added_at.items():
        history = [row[name] for row in matrix[step:] if name in row]
        if len(history) > 1:
            forgetting.append(max(history[:-1]) - history[-1])
            backward.append(history[-1] - history[0])
        if step > 0 and name in matrix[step - 1]:
            forward.append(matrix[step - 1][name])
    figures = {
        "average_incremental_accuracy": overall,
        "forgetting": forgetting,
        "backward_transfer": backward,
        "forward_transfer": forward,
    }
    return {name: fmean(values) if values else None for name, values in figures.items()}
