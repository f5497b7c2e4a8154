"""What a DeepLabCut project's ``config.yaml`` says: which tables count, and what they hold."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from mmfauna_data.errors import UserError
from mmfauna_data.labels.formats.deeplabcut_table import Table, read_table
from mmfauna_data.labels.notes import Notes
from mmfauna_data.labels.parsing import read_yaml

#: The "individual" that holds a scene's landmarks, such as an arena's corners.
LANDMARKS = "single"

Config = Mapping[Any, Any]


@dataclass(frozen=True)
class ProjectHeader:
    """The header that a project's tables have, spelled and ordered as the project has it.

    It has the names in ``config.yaml`` and then any others in the tables, because the labelling
    tool drops the columns that the header of a table of suggestions lacks.

    Attributes:
        individuals: Empty in a project of one animal, whose tables have no such row.
        unique_bodyparts: The landmarks, which belong to the individual "single".
    """

    scorer: str
    individuals: tuple[str, ...]
    bodyparts: tuple[str, ...]
    unique_bodyparts: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: Config, tables: Iterable[Table] = ()) -> "ProjectHeader":
        """From a ``config.yaml``, which may be empty, and tables."""
        scorer = config.get("scorer")
        several = is_true(config.get("multianimalproject")) or config.get("bodyparts") == "MULTI!"
        individuals = names_in(config, "individuals") if several else []
        parts = names_in(config, "multianimalbodyparts" if several else "bodyparts")
        landmarks = names_in(config, "uniquebodyparts") if several else []
        for table in tables:
            scorer = scorer or table.scorer
            for individual, part in table.columns:
                (landmarks if individual == LANDMARKS else parts).append(part)
                individuals += [individual] if individual not in ("", LANDMARKS) else []
        lists = [tuple(dict.fromkeys(names)) for names in (individuals, parts, landmarks)]
        return cls(str(scorer or ""), *lists)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and text, for JSON."""
        return {k: v if isinstance(v, str) else list(v) for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ProjectHeader":
        lists = [tuple(data[key]) for key in ("individuals", "bodyparts", "unique_bodyparts")]
        return cls(data["scorer"], *lists)


def read_project_header(config_path: Path) -> ProjectHeader:
    """The header of the project of a ``config.yaml``, which need have no labels yet."""
    config = read_yaml(config_path)
    return ProjectHeader.of(config, project_tables(config_path.parent, config, Notes()))


def is_true(value: object) -> bool:
    """Whether a YAML scalar, read as text, means true."""
    return str(value).casefold() in ("true", "yes", "on")


def names_in(config: Config, key: str) -> list[str]:
    """The list of names under `key`, or none."""
    names = config.get(key)
    return [n.strip() for n in names if isinstance(n, str)] if isinstance(names, list) else []


def project_tables(root: Path, config: Config, notes: Notes) -> list[Table]:
    """The tables that DeepLabCut trains on: the scorer's, in the folders of the listed videos.

    Where one of those rules would leave no table at all, it is not applied.
    """
    folders = sorted(root.glob("labeled-data/*/"))
    labelled = [folder for folder in folders if table_files(folder)]
    notes.add(
        "Folders with machine labels that nobody has saved as labels, left out",
        *(
            folder.name
            for folder in folders
            if folder not in labelled and any(folder.glob("machinelabels*"))
        ),
    )
    videos = config.get("video_sets")
    stems = {PureWindowsPath(video).stem for video in videos} if isinstance(videos, dict) else ()
    listed = [folder for folder in labelled if folder.name in stems] or labelled
    notes.add(
        "Folders whose video is not in config.yaml's video_sets, left out",
        *(folder.name for folder in labelled if folder not in listed),
    )
    tables = [read_table(folder_table(folder, config, notes)) for folder in listed]
    own = [table for table in tables if table.scorer == config.get("scorer")] or tables
    notes.add(
        "Tables by another scorer than config.yaml's, left out",
        *(
            f"{table.path.parent.name}/{table.path.name}"
            for table in tables
            if not any(table is kept for kept in own)
        ),
    )
    return own


def table_files(folder: Path) -> list[Path]:
    """A folder's tables: each ``.csv``, and each ``.h5`` that has none beside it."""
    files = sorted(folder.glob("CollectedData*.h5")) + sorted(folder.glob("CollectedData*.csv"))
    return list({path.stem: path for path in files}.values())


def folder_table(folder: Path, config: Config, notes: Notes) -> Path:
    """The one table that counts in a folder: the only one, the scorer's, or Lightning Pose's."""
    files = table_files(folder)
    stems = (f"CollectedData_{config.get('scorer')}", "CollectedData")
    chosen = files if len(files) == 1 else [f for stem in stems for f in files if f.stem == stem]
    if not chosen:
        found = ", ".join(path.name for path in files)
        raise UserError(
            f"{folder} has several tables: {found}. Name one of them."
            if files
            else f"{folder} has no CollectedData table, as .csv or .h5."
        )
    notes.add(
        "Other tables in the same folder, left out",
        *(f"{folder.name}/{path.name}" for path in files if path != chosen[0]),
    )
    return chosen[0]
