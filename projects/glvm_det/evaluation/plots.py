"""Precision-recall curves as a picture."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from glvm_det.evaluation.precision import Matches, average_precision, pr_curve
from mmfauna_data.files import replacing


def plot_pr_curves(curves: Mapping[str, Matches], path: Path) -> None:
    """Draw one labelled curve per entry, in the image format of the path's suffix."""
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    for label, matches in curves.items():
        precision, recall = pr_curve(matches)
        axes.plot(recall, precision, label=f"{label} (AP {average_precision(matches):.1f})")
    for text in axes.legend(loc="lower left").get_texts():
        text.set_parse_math(False)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix.removeprefix("."), dpi=120)
