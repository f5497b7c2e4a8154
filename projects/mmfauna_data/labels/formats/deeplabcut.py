"""Read the labels of DeepLabCut and Lightning Pose: a project or a table, of one animal or many."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.deeplabcut_project import (
    LANDMARKS,
    Config,
    ProjectHeader,
    folder_table,
    is_true,
    project_tables,
    table_files,
)
from mmfauna_data.labels.formats.deeplabcut_table import Table, read_table
from mmfauna_data.labels.model import Animal, Labels
from mmfauna_data.labels.names import UNNAMED, spelling
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import located, read_yaml
from mmfauna_data.labels.skeleton import Skeleton
from mmfauna_data.paths import locate_files
from mmfauna_data.pictures import Picture


def read_deeplabcut_project(config_path: Path, images: Path | None) -> Labels:
    """Read the labels that the project of a ``config.yaml`` trains on."""
    config, root = read_yaml(config_path), config_path.parent
    notes = Notes()
    tables = project_tables(root, config, notes)
    if not tables and table_files(root):  # Lightning Pose keeps one table for all videos.
        tables = [read_table(folder_table(root, config, notes))]
    if not tables:
        raise UserError(f"{root} has no labeled-data/*/CollectedData_*.csv or .h5.")
    return _assemble(config_path, tables, config, images, notes)


def read_deeplabcut_table(path: Path, images: Path | None) -> Labels:
    """Read one table, or the one in a folder, with the project's body parts if it is in one."""
    folder = path.resolve() if path.is_dir() else path.parent.resolve()
    config_path = folder.parent.parent / "config.yaml"
    in_project = folder.parent.name == "labeled-data" and config_path.is_file()
    config = read_yaml(config_path) if in_project else {}
    notes = Notes()
    table = read_table(folder_table(path, config, notes) if path.is_dir() else path)
    return _assemble(path, [table], config, images, notes)


def _assemble(
    source: Path, tables: list[Table], config: Config, images: Path | None, notes: Notes
) -> Labels:
    declared, header = ProjectHeader.of(config), ProjectHeader.of(config, tables)
    keypoint_of = _keypoint_names(declared.bodyparts, tables)
    names = [name for name in header.bodyparts if name in keypoint_of.values()]
    with located(source):
        skeleton = _skeleton(names, config)
    _note_parts(declared, header, keypoint_of, notes)
    identities = _identities(config, tables, notes)

    animals: dict[Picture, list[Animal]] = {}
    for table in tables:
        rows = zip(_pictures(table, images), table.points, table.hidden, strict=True)
        for picture, row, hidden in rows:
            if animals.get(picture):
                notes.add("Later rows of an image that has a row already, left out", picture.name)
                continue
            poses = {name: np.full((len(names), 2), np.nan, np.float32) for name in identities}
            points = _usable_points(picture, table, row, hidden, notes)
            for (individual, part), point in zip(table.columns, points, strict=True):
                if individual in poses and part in keypoint_of and np.isfinite(point).all():
                    poses[individual][names.index(keypoint_of[part])] = point
            animals[picture] = [
                animal
                for name, pose in poses.items()
                if (animal := Animal.from_points(picture, UNNAMED, pose, None, identities[name]))
            ]
        name = f"{table.path.absolute().parent.name}/{table.path.name}"
        notes.add(
            "Columns that hold no points, left out", *(f"{t} in {name}" for t in table.unread)
        )
        if _differs_from_twin(table):
            notes.add("CSV tables that differ from their .h5, which DeepLabCut would read", name)
    notes.add("Rows with no labelled point", *(p.name for p in animals if not animals[p]))
    return Labels(
        source,
        skeleton,
        tuple(animals),
        tuple(animal for found in animals.values() for animal in found),
        notes=notes.sentences(),
        project=header.to_dict(),
    )


def _identities(config: Config, tables: list[Table], notes: Notes) -> dict[str, str | None]:
    """The tables' individuals that count, each with the identity that its name stands for."""
    found = dict.fromkeys(
        name for table in tables for name, _ in table.columns if name != LANDMARKS
    )
    declared = ("", *ProjectHeader.of(config).individuals)
    kept = [name for name in found if name in declared] or list(found)
    others = [name for name in found if name not in kept]
    notes.add("Individuals that are not in config.yaml, left out", *others)
    # Without `identity`, DeepLabCut lets any animal have any name in each picture.
    if len(kept) > 1 and config.get("identity") and not is_true(config["identity"]):
        notes.add("Individuals that are not told apart, as config.yaml's identity is false", *kept)
        return dict.fromkeys(kept)
    return {name: name or None for name in kept}


def _note_parts(
    declared: ProjectHeader, header: ProjectHeader, keypoint_of: dict[str, str], notes: Notes
) -> None:
    read = {*keypoint_of, *keypoint_of.values()}
    unread = [part for part in header.bodyparts if part not in read]
    absent = [part for part in unread if part in declared.bodyparts]
    removed = [part for part in unread if part not in declared.bodyparts]
    respelled = [f"{part} = {name}" for part, name in keypoint_of.items() if part != name]
    notes.add("Body parts that belong to no animal, left out", *header.unique_bodyparts)
    notes.add("Body parts in config.yaml that no table has", *absent)
    notes.add("Body parts that are not in config.yaml, left out", *removed)
    notes.add("Body parts spelled in two ways, read as one", *respelled)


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
    picture: Picture, table: Table, row: np.ndarray, hidden: np.ndarray, notes: Notes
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
        places = [
            f"{' '.join(table.columns[column]).strip()} in {picture.name}"
            for column in np.flatnonzero(columns)
        ]
        notes.add(f"{reason}, read as unlabelled", *places)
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
