"""Read the labels of DeepLabCut and Lightning Pose: a project or a table, of one animal or many."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.deeplabcut_project import (
    LANDMARKS,
    Config,
    Omissions,
    ProjectHeader,
    folder_table,
    is_true,
    project_tables,
    table_files,
)
from mmfauna_data.labels.formats.deeplabcut_table import Table, read_table
from mmfauna_data.labels.formats.parsing import located, read_yaml
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.names import UNNAMED, spelling
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.pictures import Picture, locate_files

_EXAMPLES = 5


def read_deeplabcut_project(config_path: Path, images: Path | None) -> Labels:
    """Read the labels that the project of a ``config.yaml`` trains on."""
    config, root = read_yaml(config_path), config_path.parent
    omitted: Omissions = defaultdict(list)
    tables = project_tables(root, config, omitted)
    if not tables and table_files(root):  # Lightning Pose keeps one table for all videos.
        tables = [read_table(folder_table(root, config, omitted))]
    if not tables:
        raise UserError(f"{root} has no labeled-data/*/CollectedData_*.csv or .h5.")
    return _assemble(config_path, tables, config, images, omitted)


def read_deeplabcut_table(path: Path, images: Path | None) -> Labels:
    """Read one table, or the one in a folder, with the project's body parts if it is in one."""
    folder = path.resolve() if path.is_dir() else path.parent.resolve()
    config_path = folder.parent.parent / "config.yaml"
    in_project = folder.parent.name == "labeled-data" and config_path.is_file()
    config = read_yaml(config_path) if in_project else {}
    omitted: Omissions = defaultdict(list)
    table = read_table(folder_table(path, config, omitted) if path.is_dir() else path)
    return _assemble(path, [table], config, images, omitted)


def _assemble(
    source: Path, tables: list[Table], config: Config, images: Path | None, omitted: Omissions
) -> Labels:
    declared, header = ProjectHeader.of(config), ProjectHeader.of(config, tables)
    keypoint_of = _keypoint_names(declared.bodyparts, tables)
    names = [name for name in header.bodyparts if name in keypoint_of.values()]
    with located(source):
        skeleton = _skeleton(names, config)
    in_tables = {individual for table in tables for individual, _ in table.columns} - {LANDMARKS}
    individuals = in_tables & {"", *declared.individuals} or in_tables
    # Without `identity`, DeepLabCut lets any animal have any name in each picture.
    named = config.get("identity", "") == "" or is_true(config["identity"])

    animals: dict[Picture, list[Animal]] = {}
    for table in tables:
        for picture, row, hidden in zip(
            _pictures(table, images), table.points, table.hidden, strict=True
        ):
            if animals.get(picture):
                omitted["Later rows of an image that has a row already, left out"] += [picture.name]
                continue
            points = _usable_points(picture, table, row, hidden, omitted)
            poses: dict[str, NDArray[np.float32]] = {}
            for (individual, part), point in zip(table.columns, points, strict=True):
                if individual in individuals and part in keypoint_of and np.isfinite(point).all():
                    pose = poses.setdefault(individual, np.full((len(names), 2), np.nan, "f4"))
                    pose[names.index(keypoint_of[part])] = point
            found = [
                Animal.from_points(
                    picture, UNNAMED, pose, individual=name if named and name else None
                )
                for name, pose in poses.items()
            ]
            animals[picture] = [animal for animal in found if animal]

    parts = [column for table in tables for column in table.columns]
    omitted |= {
        "Body parts that belong to no animal, left out": [p for i, p in parts if i == LANDMARKS],
        "Body parts that are not in config.yaml, left out": [
            part
            for individual, part in parts
            if individual != LANDMARKS and part not in keypoint_of
        ],
        "Body parts in config.yaml that no table has": [
            part for part in declared.bodyparts if part not in names
        ],
        "Body parts spelled in two ways, read as one": [
            f"{part} = {name}" for part, name in keypoint_of.items() if part != name
        ],
        "Individuals that are not in config.yaml, left out": sorted(in_tables - individuals),
        "Individuals that are not told apart, as config.yaml has 'identity: false'": (
            [] if named or len(individuals) < 2 else sorted(individuals)
        ),
        "Rows with no labelled point": [p.name for p, found in animals.items() if not found],
        "Tables with likelihood columns, read without them": [
            _short_name(table) for table in tables if table.has_likelihood
        ],
        "CSV tables that differ from their .h5, which DeepLabCut reads in their place": [
            _short_name(table) for table in tables if _differs_from_twin(table)
        ],
    }
    return Labels(
        source,
        skeleton,
        tuple(animals),
        tuple(animal for found in animals.values() for animal in found),
        notes=tuple(_note(reason, cases) for reason, cases in omitted.items() if cases),
        project=header.to_dict(),
    )


def _keypoint_names(declared: tuple[str, ...], tables: list[Table]) -> dict[str, str]:
    """The keypoint that each body part of the tables stands for, if ``config.yaml`` has it.

    A part may be spelled otherwise than there, or than in an earlier table. All the parts count
    if ``config.yaml`` has none of them.
    """
    by_table = [[part for who, part in table.columns if who != LANDMARKS] for table in tables]
    known = list(declared)
    if not set(map(spelling, declared)) & {spelling(part) for parts in by_table for part in parts}:
        known = []
        for parts in by_table:
            earlier = set(map(spelling, known))
            known += [part for part in parts if spelling(part) not in earlier]
    respelled = {spelling(name): name for name in reversed(known)}
    return {
        part: part if part in known else respelled[spelling(part)]
        for parts in by_table
        for part in parts
        if spelling(part) in respelled
    }


def _skeleton(names: list[str], config: Config) -> Skeleton:
    """New projects list edges between placeholder parts, which DeepLabCut ignores too."""
    listed = config.get("skeleton")
    own_name = Skeleton(tuple(names)).own_name
    edges = [
        [own_name(end) for end in edge]
        for edge in (listed if isinstance(listed, list) else [])
        if isinstance(edge, list) and len(edge) == 2
    ]
    return Skeleton.from_names(names, [e for e in edges if all(end in names for end in e)], config)


def _pictures(table: Table, images: Path | None) -> list[Picture]:
    """Each row's picture. DeepLabCut takes no notice of an orientation tag."""
    here = table.path.absolute().parent
    project = [here.parent.parent] if here.parent.name == "labeled-data" else []
    paths = locate_files(table.images, [images] if images else [*project, here, here / "images"])
    return [Picture(paths[name], name, upright=False) for name in table.images]


def _usable_points(
    picture: Picture, table: Table, row: np.ndarray, hidden: np.ndarray, omitted: Omissions
) -> np.ndarray:
    """A row's (columns, 2) points, with NaN for those that its own tool would not train on."""
    size = (np.inf, np.inf)
    with suppress(UserError):  # A missing image is reported when the labels are checked.
        size = (picture.width, picture.height)
    whole = np.isfinite(row).all(axis=1)
    inside = ((row > 0) & (row < size)).all(axis=1)
    unusable = {
        "Points with only one coordinate": np.isfinite(row).any(axis=1) & ~whole,
        "Points that are marked as not visible": whole & hidden,
        "Points on or beyond the image's edge, such as 0,0 and -1,-1": whole & ~hidden & ~inside,
    }
    for reason, columns in unusable.items():
        omitted[f"{reason}, read as unlabelled"] += [
            f"{' '.join(table.columns[column]).strip()} in {picture.name}"
            for column in np.flatnonzero(columns)
        ]
    return np.where((inside & ~hidden)[:, None], row, np.nan)


def _differs_from_twin(table: Table) -> bool:
    """Whether a CSV was edited, or left stale, since DeepLabCut saved it beside its ``.h5``."""
    twin = table.path.with_suffix(".h5")
    if twin == table.path or not twin.is_file():
        return False
    try:
        ours, theirs = _points_by_name(table), _points_by_name(read_table(twin))
    except UserError:
        return False
    return ours.keys() != theirs.keys() or not np.allclose(
        list(ours.values()), [theirs[name] for name in ours], atol=0.01
    )


def _points_by_name(table: Table) -> dict[tuple[str, ...], np.ndarray]:
    labelled = np.argwhere(np.isfinite(table.points).all(axis=2))
    return {(table.images[r], *table.columns[c]): table.points[r, c] for r, c in labelled}


def _short_name(table: Table) -> str:
    return f"{table.path.absolute().parent.name}/{table.path.name}"


def _note(reason: str, cases: list[str]) -> str:
    cases = list(dict.fromkeys(cases))
    more = f"; and {len(cases) - _EXAMPLES} more" if len(cases) > _EXAMPLES else ""
    return f"{reason} ({len(cases)}): {'; '.join(cases[:_EXAMPLES])}{more}."
