"""A table of numbers as the HDF5 file that `pandas.read_hdf` reads.

pandas would need PyTables, a quarter of a second to import, and the whole table in memory. Its
"fixed" format is a few arrays with attributes, which h5py writes a block of rows at a time.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

#: The key under which DeepLabCut keeps its tables.
KEY = "df_with_missing"


def write_frame(
    path: Path,
    levels: Mapping[str, Sequence[str]],
    rows: Sequence[int] | Sequence[str] | Sequence[tuple[str, ...]],
    blocks: Iterable[np.ndarray],
) -> None:
    """Write a DataFrame of float64.

    Args:
        path: The file.
        levels: For each level of the header, its name and its text in each of the C columns.
        rows: The R rows' names. Tuples make a MultiIndex.
        blocks: Arrays (N, C), which are the R rows when stacked.
    """
    import h5py

    with h5py.File(path, "w") as file:
        group = file.create_group(KEY)
        _describe(group, pandas_type="frame", pandas_version="0.15.2", ndim=2, nblocks=1)
        _describe(group, encoding="UTF-8", errors="strict")
        _write_multi_index(group, "axis0", levels.items())
        _write_multi_index(group, "block0_items", levels.items())
        if rows and isinstance(rows[0], tuple):
            _write_multi_index(group, "axis1", [(None, level) for level in zip(*rows, strict=True)])
        else:
            _describe(group, axis1_variety="regular")
            _write_index(group, "axis1", rows)
        shape = len(rows), len(group["axis0_label0"])
        values = group.create_dataset("block0_values", shape, np.float64)
        _describe(values, transposed=1)
        written = 0
        for block in blocks:
            values[written : written + len(block)] = block
            written += len(block)


def _write_multi_index(
    group: Any, key: str, levels: Iterable[tuple[str | None, Sequence[str]]]
) -> None:
    """Each level is its distinct texts, and for each entry the number of its text among them."""
    for number, (name, texts) in enumerate(levels):
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        _write_index(group, f"{key}_level{number}", list(codes), name)
        group[f"{key}_label{number}"] = [codes[text] for text in texts]
        group.attrs[f"{key}_nlevels"] = number + 1
    _describe(group, **{f"{key}_variety": "multi"})


def _write_index(group: Any, key: str, values: Sequence[Any], name: str | None = None) -> None:
    if values and isinstance(values[0], str):
        group[key] = np.array([text.encode(errors="replace") for text in values])
        _describe(group[key], kind="string")
    else:
        group[key] = np.fromiter(values, np.int64, len(values))
        _describe(group[key], kind="integer")
    if name:
        _describe(group[key], name=name)


def _describe(node: Any, **attributes: str | int) -> None:
    """Set attributes. PyTables gives back text only for UTF-8 strings of a fixed length."""
    import h5py

    for key, value in attributes.items():
        if isinstance(value, str):
            text = value.encode()
            node.attrs.create(key, text, dtype=h5py.string_dtype("utf-8", len(text)))
        else:
            node.attrs[key] = value
