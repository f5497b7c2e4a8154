"""A study's results as one HTML page that needs no other file."""

import io
from base64 import b64encode
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from inc_animal_pose.studies.gallery import gallery_of
from inc_animal_pose.studies.results import StudyResults, VariantRuns
from inc_animal_pose.studies.study import Study
from inc_animal_pose.studies.tables import tables_of

_MARKERS = "osD^vPX"


def as_html(study: Study, results: StudyResults) -> str:
    """Curves and tables for each setting, then the matrix and pictures of each variant."""
    environment = Environment(
        loader=PackageLoader("inc_animal_pose.studies", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        study=study, results=results, curves=_curves, tables_of=tables_of, gallery_of=gallery_of
    )


def _curves(rows: Sequence[VariantRuns]) -> str:
    """Each variant's PCK by step, with a band of one standard deviation, as a data URL."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for number, row in enumerate(rows):
        points = [(s.mean, s.deviation or 0) if s else (np.nan, 0) for s in row.curve.values()]
        mean, deviation = np.array(points).T
        [line] = axes.plot(mean, marker=_MARKERS[number % len(_MARKERS)], markersize=5)
        band = mean - deviation, mean + deviation
        axes.fill_between(range(len(mean)), *band, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="Step", ylabel="PCK@0.05 on the species seen so far")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    names = [row.variant.replace("$", r"\$") for row in rows]
    figure.legend(axes.lines, names, loc="outside right upper", frameon=False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"
