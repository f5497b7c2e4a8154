"""Reading the plain data in a MATLAB ``-v7`` file.

SciPy's reader allocates whatever sizes a file claims. This one allocates only for bytes that are
there, so a damaged or hostile file fails quickly, with a ``ValueError``.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

MAX_BYTES = 16 << 20
"""The most that a file may unpack to. The models of voc-release5 take under 1 MiB."""

_HEADER_BYTES = 128
_COMPRESSED = 15
_CELL, _STRUCT, _TEXT, _NUMBERS = 1, 2, 4, range(6, 16)
_DTYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8"}
_DTYPES |= {12: "<i8", 13: "<u8"}
_ENCODINGS = {2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le", 18: "utf-32-le"}


def read_variables(content: bytes) -> dict[str, Any]:
    """Give a file's variables by name.

    Numbers become float arrays of their shape, and text a string. A cell array becomes a list,
    and an array of structures a list of dictionaries. Anything else becomes None.
    """
    if content[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\x00\x01IM":
        raise ValueError("it was not saved with MATLAB's -v7 option")
    variables, room = [], MAX_BYTES
    for kind, data in _elements(memoryview(content)[_HEADER_BYTES:]):
        if kind == _COMPRESSED:
            _, data = _first(_elements(_unpacked(data, room)))
        room -= len(data) + 8
        if room <= 0:
            raise ValueError(f"it holds over {MAX_BYTES >> 20} MiB")
        variables.append(_matrix(data))
    return dict(variables)


def _unpacked(data: memoryview, room: int) -> memoryview:
    stream = zlib.decompressobj()
    try:
        unpacked = stream.decompress(data, room)
    except zlib.error as error:
        raise ValueError(error) from None
    if not stream.eof:
        raise ValueError(f"it is cut short, or holds over {MAX_BYTES >> 20} MiB")
    return memoryview(unpacked)


def _elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the bytes of each element. One of up to 4 bytes may sit inside its tag."""
    while data:
        size, kind = divmod(int.from_bytes(data[:4], "little"), 1 << 16)
        start = 4 if size else 8
        end = start + (size or int.from_bytes(data[4:8], "little"))
        if end > len(data):
            raise ValueError("it is cut short")
        yield kind, data[start:end]
        data = data[end if kind == _COMPRESSED else end + -end % 8 :]


def _first(elements: Iterator[tuple[int, memoryview]]) -> tuple[int, memoryview]:
    return next(elements, (0, memoryview(b"")))


def _numbers(kind: int, data: memoryview) -> np.ndarray:
    if kind not in _DTYPES:
        raise ValueError("an array is damaged")
    return np.frombuffer(data, _DTYPES[kind])


def _matrix(data: memoryview) -> tuple[str, Any]:
    """Give an array's name and value."""
    if not data:
        return "", np.empty((0, 0))
    elements = _elements(data)
    flags, shape, name = (_numbers(*_first(elements)) for _ in range(3))
    kind = int(flags[0]) & 0xFF
    value: Any = None
    if kind in _NUMBERS:
        value = _numbers(*_first(elements)).astype(float).reshape(shape, order="F")
    elif kind == _TEXT:
        encoding, text = _first(elements)
        value = str(text, _ENCODINGS.get(encoding, "ascii"))
    elif kind == _CELL:
        value = [_matrix(cell)[1] for _, cell in elements]
    elif kind == _STRUCT:
        width = int(_numbers(*_first(elements))[0])
        fields = np.frombuffer(_first(elements)[1], f"S{width}").astype(str).tolist()
        values = [_matrix(field)[1] for _, field in elements]
        starts = range(0, len(values), len(fields) or 1)
        value = [dict(zip(fields, values[i : i + len(fields)], strict=True)) for i in starts]
    return name.tobytes().decode(), value
