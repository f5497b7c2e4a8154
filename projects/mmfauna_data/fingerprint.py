"""The one notion of "the same picture", within a label file and between learning steps."""

import base64
import hashlib
import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mmfauna_data.images import to_grey

_THUMBNAIL_SIDE = 32
_DETAIL_SIDE = 64
#: JPEG stores the mean of each block of this side almost exactly, whatever else it loses.
_BLOCK = 8
#: Grey levels by which saving a picture again may change a pixel of its thumbnail.
_THUMBNAIL_TOLERANCE = 6
#: Grey levels by which it may change a block's mean, and the spread of those changes at worst.
_BLOCK_TOLERANCE = 8
_WORST_NOISE = 2.0
_DEVIATIONS = 5
#: Grey levels by which a thumbnail changes on average, at most, while the view stays the same.
_SAME_VIEW = 12
#: How many telling cells are compared before whole fingerprints are.
_PROBES = 16


@dataclass(frozen=True)
class Fingerprint:
    """About 5 kB that recognise a picture after it is saved again. Compare them with `matches`.

    Attributes:
        size: The picture's width and height.
        thumbnail: 32 x 32 grey levels.
        detail: 64 x 64 sums of block means, halved and modulo 256. The picture's blocks are dealt
            out over these cells in turn, each with a fixed random sign. A small animal therefore
            changes a cell by its whole contrast, where a thumbnail would average it away.
    """

    size: tuple[int, int]
    thumbnail: bytes
    detail: bytes

    @classmethod
    def of(cls, pixels: NDArray[np.uint8]) -> "Fingerprint":
        """From RGB (H, W, 3) or grey (H, W)."""
        grey = pixels if pixels.ndim == 2 else to_grey(pixels)
        height, width = grey.shape
        thumbnail = cv2.resize(grey, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        padded = cv2.copyMakeBorder(
            grey, 0, -height % _BLOCK, 0, -width % _BLOCK, cv2.BORDER_CONSTANT, value=[0]
        ).astype(np.float32)
        means = cv2.resize(padded, None, fx=1 / _BLOCK, fy=1 / _BLOCK, interpolation=cv2.INTER_AREA)
        # A hash gives the same signs in every version of NumPy.
        coins = np.frombuffer(hashlib.shake_128().digest(means.size), np.uint8)
        signed = np.where(coins < 128, means.ravel(), -means.ravel())
        cells = _DETAIL_SIDE**2
        sums = np.bincount(np.arange(means.size) % cells, signed, cells)
        detail = (np.rint(sums / 2) % 256).astype(np.uint8)
        return cls((width, height), thumbnail.tobytes(), detail.tobytes())

    def matches(self, other: "Fingerprint") -> bool:
        """Whether they show the same picture. A resized copy is judged by its thumbnail alone."""
        if _thumbnail_changes(_array(self.thumbnail), _array(other.thumbnail)).max() > (
            _THUMBNAIL_TOLERANCE if self.size == other.size else _THUMBNAIL_TOLERANCE / 2
        ):
            return False
        if self.size != other.size:
            return True
        changes = _detail_changes(_array(self.detail), _array(other.detail))[: self._blocks]
        # Saving again changes all cells a little. An animal that moved changes a few a lot.
        noise = 1.25 * changes.mean()
        return bool(changes.max() <= self._tolerance(noise))

    def resembles(self, other: "Fingerprint") -> bool:
        """Whether they could be frames of one recording, a moment apart."""
        changes = _thumbnail_changes(_array(self.thumbnail), _array(other.thumbnail))
        return self.size == other.size and bool(changes.mean() <= _SAME_VIEW)

    def to_text(self) -> str:
        """ASCII, for a JSON file."""
        packed = struct.pack("<II", *self.size) + self.thumbnail + self.detail
        return base64.b64encode(zlib.compress(packed)).decode()

    @classmethod
    def from_text(cls, text: str) -> "Fingerprint":
        """The inverse of `to_text`. Raises ValueError for any other text."""
        split = 8 + _THUMBNAIL_SIDE**2
        length = split + _DETAIL_SIDE**2
        try:
            packed = zlib.decompressobj().decompress(base64.b64decode(text), length + 1)
        except zlib.error:
            packed = b""
        if len(packed) != length:
            raise ValueError("not a picture's fingerprint")
        return cls(struct.unpack("<II", packed[:8]), packed[8:split], packed[split:])

    @property
    def _blocks(self) -> int:
        return math.ceil(self.size[0] / _BLOCK) * math.ceil(self.size[1] / _BLOCK)

    def _tolerance(self, noise: float = math.inf) -> float:
        """By how many grey levels a cell of `detail` may change, given the spread of changes."""
        worst = _WORST_NOISE * math.sqrt(math.ceil(self._blocks / _DETAIL_SIDE**2))
        return _BLOCK_TOLERANCE + _DEVIATIONS * min(noise, worst)


class FingerprintIndex:
    """Many fingerprints, to be searched without comparing each in full."""

    def __init__(self, fingerprints: Iterable[Fingerprint]) -> None:
        self._all = list(fingerprints)
        self._sizes = np.array([one.size for one in self._all]).reshape(-1, 2)
        self._thumbnails = _array(b"".join(one.thumbnail for one in self._all))
        self._thumbnails = self._thumbnails.reshape(-1, _THUMBNAIL_SIDE**2)
        self._details = _array(b"".join(one.detail for one in self._all))
        self._details = self._details.reshape(-1, _DETAIL_SIDE**2)

    def find(self, fingerprint: Fingerprint) -> list[int]:
        """The positions of those that match, ascending."""
        thumbnail, detail = _array(fingerprint.thumbnail), _array(fingerprint.detail)
        probes = np.arange(0, thumbnail.size, thumbnail.size // _PROBES - 3)
        changes = _thumbnail_changes(self._thumbnails[:, probes], thumbnail[probes])
        near = np.flatnonzero(changes.max(axis=1) <= _THUMBNAIL_TOLERANCE)
        if len(near) > _PROBES:
            # Frames of one arena differ from this one where its animal is, or theirs are.
            sample = self._details[near[:: len(near) // _PROBES]]
            probes = np.argsort(_detail_changes(sample, detail).sum(axis=0))[-_PROBES:]
            changes = _detail_changes(self._details[np.ix_(near, probes)], detail[probes])
            resized = (self._sizes[near] != fingerprint.size).any(axis=1)
            near = near[resized | (changes.max(axis=1) <= fingerprint._tolerance())]
        return [position for position in near.tolist() if fingerprint.matches(self._all[position])]

    def __contains__(self, fingerprint: Fingerprint) -> bool:
        return bool(self.find(fingerprint))


def group_matches(fingerprints: Sequence[Fingerprint]) -> list[list[int]]:
    """Partition positions into groups, each of which matches its first member."""
    index = FingerprintIndex(fingerprints)
    taken: set[int] = set()
    groups = []
    for position, fingerprint in enumerate(fingerprints):
        if position not in taken:
            groups.append([other for other in index.find(fingerprint) if other not in taken])
            taken.update(groups[-1])
    return groups


def _array(values: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(values, np.uint8)


def _thumbnail_changes(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> np.ndarray:
    return np.abs(first.astype(np.int16) - second)


def _detail_changes(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> np.ndarray:
    """In grey levels. The cells are stored halved and modulo 256."""
    return 2 * np.abs((first - second).view(np.int8).astype(np.int16))
