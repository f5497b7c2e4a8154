"""Labels at a glance."""

from collections import defaultdict
from itertools import chain, zip_longest

import numpy as np
from tabulate import tabulate

from mmfauna_data.labels.model import Animal, Labels

_SPECIES_PER_TABLE = 8


def count_table(labels: Labels) -> str:
    """For each species, its pictures, animals and boxes, and how often each point is labelled."""
    columns = []
    for species in labels.species:
        own = [animal for animal in labels.animals if animal.species == species]
        totals = (len({a.picture for a in own}), len(own), sum(a.boxed for a in own))
        columns.append([species, *totals, *np.sum([a.labelled for a in own], axis=0)])
    titles = ["", "Pictures", "Animals", "Boxes", *labels.skeleton.keypoints]
    tables = []
    for start in range(0, len(columns), _SPECIES_PER_TABLE):
        header, *rows = zip(titles, *columns[start : start + _SPECIES_PER_TABLE], strict=True)
        tables.append(tabulate(rows, header, disable_numparse=[0]))
    return "\n\n".join(tables)


def describe_flips(labels: Labels) -> str:
    """Each species' flip pairs, or why it has none. Species that agree share a line."""
    sentences = defaultdict(list)
    for species in labels.species:
        if len(skeleton := labels.skeleton_of(species)):
            sentences[skeleton.describe_flips()].append(species)
    if len(sentences) == 1:
        return next(iter(sentences))
    return "\n".join(f"{', '.join(names)}: {sentence}" for sentence, names in sentences.items())


def sample_animals(labels: Labels, count: int = 36) -> list[Animal]:
    """Up to `count` animals, taken from the species in turn and from all over the file."""
    order = np.random.default_rng(0).permutation(len(labels.animals))
    queues = [[i for i in order if labels.animals[i].species == name] for name in labels.species]
    taken = [i for i in chain.from_iterable(zip_longest(*queues)) if i is not None][:count]
    return [labels.animals[i] for i in sorted(taken, key=lambda i: (labels.animals[i].species, i))]
