"""A study's results as Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tabulate import tabulate

from inc_animal_pose.studies.results import Gain, MeanAndStd, StudyResults, VariantRuns
from mmfauna_data.files import csv_text

_LATEX_SYMBOLS = {"±": "pm", "α": "alpha", "β": "beta", "γ": "gamma", "λ": "lambda"}


@dataclass(frozen=True)
class Table:
    """Cells of plain text, with the variants down the first column."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def tables_of(setting: str, rows: Sequence[VariantRuns]) -> list[Table]:
    """A setting's PCK after each step, its summary figures, and the reference's gains."""
    lead = f"{setting}: " if setting else ""
    curves = _table(f"{lead}PCK@0.05 on the species seen so far", rows, [r.curve for r in rows])
    if all(row.steps == rows[0].steps for row in rows):
        named = [f"{number}: {species}" for number, species in enumerate(rows[0].steps)]
        curves = Table(curves.caption, [*curves.headers[:2], *named], curves.rows)
    tables = [curves, _table(f"{lead}The whole run", rows, [row.summary for row in rows])]
    if gains := {row.variant: row.gain for row in rows if row.gain}:
        caption = f"{lead}What {next(iter(gains.values())).reference} gains, after the last step"
        cells = [[variant, *_gain_cells(gain)] for variant, gain in gains.items()]
        tables.append(Table(caption, ["Over", "PCK@0.05", "95% interval"], cells))
    return tables


def as_markdown(title: str, results: StudyResults) -> str:
    """Means ± standard deviations, under headings."""

    def text(cells: Sequence[str]) -> list[str]:
        return [re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(cell.split())) for cell in cells]

    parts = [f"# {text([title])[0]}"]
    for table in _all_tables(results):
        body = _format(text(table.headers), [text(row) for row in table.rows], "pipe")
        parts += [f"## {text([table.caption])[0]}", body]
    return "\n\n".join(parts) + "\n"


def as_latex(results: StudyResults) -> str:
    """One `tabular` for each table, for a document that uses booktabs."""
    latex = "\n\n".join(
        f"% {' '.join(table.caption.split())}\n"
        + _format(table.headers, table.rows, "latex_booktabs")
        for table in _all_tables(results)
    )
    return latex.translate({ord(c): f"$\\{name}$" for c, name in _LATEX_SYMBOLS.items()}) + "\n"


def as_csv(results: StudyResults) -> str:
    """One line for each setting, variant and figure."""
    lines = [
        (setting, row.variant, name, value.mean, value.deviation, len(row.seeds))
        for setting, rows in results.items()
        for row in rows
        for name, value in (row.curve | row.summary).items()
        if value
    ]
    return _csv([("setting", "variant", "figure", "mean", "std", "seeds"), *lines])


def runs_as_csv(results: StudyResults) -> str:
    """One line for each run and figure, with the run's folder, for paired comparisons."""
    lines = [
        (setting, row.variant, finished.run.seed, name, value, f"runs/{finished.folder.name}")
        for setting, rows in results.items()
        for row in rows
        for finished in row.seeds
        for name, value in (finished.curve | finished.summary).items()
        if value is not None
    ]
    return _csv([("setting", "variant", "seed", "figure", "value", "folder"), *lines])


def _table(
    caption: str, rows: Sequence[VariantRuns], figures: Sequence[Mapping[str, MeanAndStd | None]]
) -> Table:
    names = dict.fromkeys(name for own in figures for name in own)
    cells = [
        [row.variant, str(len(row.seeds)), *(str(own.get(name) or "-") for name in names)]
        for row, own in zip(rows, figures, strict=True)
    ]
    return Table(caption, ["Variant", "Seeds", *names], cells)


def _gain_cells(gain: Gain) -> tuple[str, str]:
    interval = " to ".join(f"{end:+.1f}" for end in gain.interval or ())
    return f"{gain.mean:+.1f}", interval or "-"


def _all_tables(results: StudyResults) -> Iterator[Table]:
    for setting, rows in results.items():
        yield from tables_of(setting, rows)


def _format(headers: Sequence[str], rows: Sequence[Sequence[str]], style: str) -> str:
    align = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(rows, headers, style, disable_numparse=True, colalign=align)


def _csv(lines: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    cells = ([csv_text(x) if isinstance(x, str) else x for x in line] for line in lines)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()
