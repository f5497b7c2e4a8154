"""Scores as tables for a terminal."""

from collections.abc import Sequence

from tabulate import tabulate


def table(rows: Sequence[Sequence[object]], headers: Sequence[str]) -> str:
    """A table whose first column is names, and whose numbers have one decimal."""
    cells = [[f"{x:.1f}" if isinstance(x, float) else x for x in row] for row in rows]
    align = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(cells, headers, missingval="-", disable_numparse=True, colalign=align)
