"""Finding a patch that recurs in a detector's false positives, and not in its objects."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_SEEDS = 128
_REFINEMENTS = 3
_MEMBERS = 0.3
"""The share of the false positives that a cluster takes a patch from."""


class Patch(NamedTuple):
    """A filter, and the (y, x) around which it finds its patch."""

    filter: np.ndarray
    anchor: tuple[int, int]


def discriminative_patches(
    objects: np.ndarray, false_positives: np.ndarray, count: int, size: int, radius: int, seed: int
) -> list[Patch]:
    """Give the ``count`` filters whose best response best tells false positives from objects.

    Both are ``(N, rows, columns, channels)`` windows. Random patches of the false positives seed
    clusters, each of which gathers the most similar patches within ``radius`` of its place. Unlike
    the mean of whole windows, such a cluster stays sharp when its patch moves.
    """
    random = np.random.default_rng(seed)
    whitening, windows = _whitened(np.concatenate([false_positives, objects]))
    patch_shape = size, size, windows.shape[3]
    # (N, y, x, size, size, channels): the patch at each place in each window.
    squares = sliding_window_view(windows, patch_shape, axis=(1, 2, 3))[:, :, :, 0]
    places = np.indices(squares.shape[1:3]).reshape(2, -1).T

    def patches(owners: np.ndarray, where: np.ndarray) -> np.ndarray:
        return squares[owners, places[where, 0], places[where, 1]].reshape(*where.shape, -1)

    def search(filters: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each filter's best response in each window, and its place."""
        responses = np.array([own.reshape(len(places), -1) @ filters.T for own in squares])
        responses[:, np.abs(places[:, None] - anchors).max(axis=2) > radius] = -np.inf
        return responses.max(axis=1), responses.argmax(axis=1)

    where = random.integers(len(places), size=_SEEDS)
    owners = random.integers(len(false_positives), size=_SEEDS)
    filters, anchors = patches(owners, where), places[where]
    best, found = search(filters, anchors)
    cluster_size = 1 + int(_MEMBERS * len(false_positives))
    for _ in range(_REFINEMENTS):
        members = np.argsort(-best[: len(false_positives)], axis=0)[:cluster_size]
        where = np.take_along_axis(found, members, axis=0)
        filters, anchors = patches(members, where).mean(axis=0), places[where].mean(axis=0).round()
        best, found = search(filters, anchors)

    chosen_patches = []
    best = (best - best.mean(axis=0)) / (best.std(axis=0) + 1e-9)
    is_false_positive = np.arange(len(windows)) < len(false_positives)
    unexplained = is_false_positive - is_false_positive.mean()
    for _ in range(count):
        # Greedy least squares, so that each filter explains different false positives.
        chosen = int((unexplained @ best).argmax())
        unexplained -= best[:, chosen] * (unexplained @ best[:, chosen]) / len(windows)
        y, x = anchors[chosen].astype(int).tolist()
        chosen_patches.append(Patch(filters[chosen].reshape(size, size, -1) @ whitening, (y, x)))
    return chosen_patches


def _whitened(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take away the mean window and decorrelate the channels. Give that matrix, and the result."""
    centred = windows - windows.mean(axis=0)
    cells = centred.reshape(-1, windows.shape[3])
    variances, axes = np.linalg.eigh(cells.T @ cells / len(cells))
    whitening = axes / np.sqrt(variances + variances.mean() + 1e-12) @ axes.T
    return whitening, centred @ whitening
