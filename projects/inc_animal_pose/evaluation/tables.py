"""Scores as tables for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate


def table(rows: Sequence[Sequence[object]], headers: Sequence[str]) -> str:
    """A table whose first column is names, and whose numbers have one decimal."""
    cells = [[f"{x:.1f}" if isinstance(x, float) else x for x in row] for row in rows]
    align = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(cells, headers, missingval="-", disable_numparse=True, colalign=align)


def step_table(steps: Sequence[Mapping[str, Any]]) -> str:
    """PCK@0.05 of each species after each step."""
    species = steps[-1]["species"]
    rows = [
        [
            f"{index}: {', '.join(step['added'])}",
            *map(step["per_species"].get, species),
            step["pck"],
        ]
        for index, step in enumerate(steps)
    ]
    return table(rows, ["PCK@0.05 after step", *species, "all"])
