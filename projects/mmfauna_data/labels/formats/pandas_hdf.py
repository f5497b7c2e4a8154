"""Read a table that pandas saved as HDF5, as the rows of text that its CSV would have.

pandas' own reader needs PyTables, and unpickles parts of the file, which can run any code.
"""

import io
import pickle
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from mmfauna_data.errors import UserError

_Label = tuple[str, ...]
#: The names of the header's levels, the index, and blocks of columns with their values.
_Content = tuple[list[str], list[_Label], list[tuple[list[_Label], np.ndarray]]]


def read_hdf_rows(path: Path) -> list[list[str]]:
    """One row for each level of the header, which starts with the level's name, then the data."""
    import h5py  # slow to import

    try:
        with h5py.File(path, "r") as file:
            group = next(group for group in file.values() if "pandas_type" in group.attrs)
            levels, index, blocks = _table(group) if "table" in group else _fixed(group)
            columns = [column for labels, _ in blocks for column in labels]
            values = np.hstack([values for _, values in blocks]).astype(float)
        header = [[level, *names] for level, *names in zip(levels, *columns, strict=True)]
        rows = zip(index, values.tolist(), strict=True)
        return header + [["/".join(label), *map(repr, row)] for label, row in rows]
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        StopIteration,
        pickle.PickleError,
        EOFError,
    ):
        raise UserError(
            "this is not a readable table of numbers. "
            "Write its CSV with pandas: read_hdf(FILE).to_csv(...)."
        ) from None


def _fixed(group: Any) -> _Content:
    """pandas' default layout."""
    levels = range(group.attrs["axis0_nlevels"])
    names = [_text(group[f"axis0_level{level}"].attrs["name"]) for level in levels]
    blocks = [
        (_axis(group, f"block{block}_items"), group[f"block{block}_values"][()])
        for block in range(group.attrs["nblocks"])
    ]
    return names, _axis(group, "axis1"), blocks


def _axis(group: Any, key: str) -> list[_Label]:
    if key in group:
        return [(_text(label),) for label in group[key][()]]
    levels = [
        map(_text, group[f"{key}_level{level}"][()][group[f"{key}_label{level}"][()]])
        for level in range(group.attrs[f"{key}_nlevels"])
    ]
    return list(zip(*levels, strict=True))


def _table(group: Any) -> _Content:
    """The layout of ``format="table"``, whose header is pickled."""
    table = group["table"]
    blocks = [
        (_unpickled(table.attrs[f"{block}_kind"]), table[block])
        for block in _unpickled(group.attrs["values_cols"])
    ]
    index: list[_Label] = [(_text(label),) for label in table["index"]]
    return _unpickled(group.attrs["info"])[1]["names"], index, blocks


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _PlainUnpickler(pickle.Unpickler):
    """Builds lists, dictionaries, text and numbers. It can't import anything to call."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _unpickled(stored: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(stored)).load()
