"""Find duplicate pictures, and split labels so that none is on both sides."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from mmfauna_data.labels.model import Labels
from mmfauna_data.pictures import THUMBNAIL_SIDE, Picture

#: Grey levels by which saving a picture again may change a pixel of its thumbnail.
_TOLERANCE = 8
_BLOCKS = 4


def group_duplicates(pictures: Sequence[Picture]) -> list[list[Picture]]:
    """Partition pictures into groups that look the same: copies, also re-encoded ones."""
    from scipy.spatial import KDTree  # slow to import

    if not pictures:
        return []
    thumbnails = np.stack([picture.overview[1] for picture in pictures]).astype(np.int16)
    # Close thumbnails have close block means, which a tree can search.
    blocks = thumbnails.reshape(
        -1, _BLOCKS, THUMBNAIL_SIDE // _BLOCKS, _BLOCKS, THUMBNAIL_SIDE // _BLOCKS
    )
    means = blocks.mean(axis=(2, 4)).reshape(len(pictures), -1)
    tree = KDTree(means)
    free = np.ones(len(pictures), bool)
    groups = []
    for first in range(len(pictures)):
        if free[first]:
            near = np.sort(tree.query_ball_point(means[first], _TOLERANCE / 4, p=np.inf))
            near = near[free[near]]
            same = near[np.abs(thumbnails[near] - thumbnails[first]).max(axis=(1, 2)) <= _TOLERANCE]
            free[same] = False
            groups.append([pictures[index] for index in same])
    return groups


def split_labels(labels: Labels, fraction: float, seed: int) -> tuple[Labels, Labels]:
    """Hold out about `fraction` of each species' pictures. Return (train, held out).

    Each picture draws a lot from its name and the seed, and the lowest lots are held out. A
    species' split therefore depends on its own pictures only, and not on their order. Duplicates
    stay together, and a picture with several species is on the same side for all of them.
    """
    held_out: set[tuple[str, Picture]] = set()
    for species in labels.species:
        own = labels.of_species([species])
        groups = group_duplicates(sorted(own.pictures, key=lambda picture: picture.name))
        groups.sort(key=lambda group: _lot(group[0], seed))
        chosen: list[Picture] = []
        alone = []
        for group in groups:
            if shared := [picture for picture in group if picture in own.shared]:
                chosen += group if _lot(shared[0], seed) < fraction else []
            else:
                alone.append(group)
        wanted = min(round(fraction * len(own.pictures)), len(own.pictures) - 1)
        for group in alone:
            chosen += group if len(chosen) + len(group) <= wanted else []
        held_out.update((species, picture) for picture in chosen)
    return (
        labels.keeping(a for a in labels.animals if (a.species, a.picture) not in held_out),
        labels.keeping(a for a in labels.animals if (a.species, a.picture) in held_out),
    )


def _lot(picture: Picture, seed: int) -> float:
    """A number in [0, 1) that is fixed by the picture's name and the seed."""
    digest = sha256(f"{seed} {picture.name}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
