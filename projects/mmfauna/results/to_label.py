"""Frames to label, with predictions to correct, as SLEAP or DeepLabCut takes them."""

from collections import defaultdict
from pathlib import Path

from mmfauna.results import Prediction, Results
from mmfauna.results.deeplabcut import write_deeplabcut_csv
from mmfauna.results.sleap import write_sleap
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.frames import FrameSource
from mmfauna_data.images import write_image
from mmfauna_data.labels import Picture
from mmfauna_data.paths import safe_name
from mmfauna_data.pictures import VideoFrame


def check_target(path: Path) -> None:
    """Refuse a path that is taken: by now it may hold someone's corrections."""
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise UserError(f"{path} exists already, and may hold labels. Choose a new name.")
    if path.suffix.lower() in (".json", ".csv"):
        raise UserError(f"{path} can't hold frames to label. Name a .slp file or a new folder.")


def save_for_labelling(results: Results, footage: FrameSource, path: Path) -> None:
    """Write a SLEAP project if `path` ends in .slp, and else DeepLabCut's ``labeled-data``."""
    if path.suffix.lower() == ".slp":
        with replacing(path) as partial:
            write_sleap(results, partial, suggest=True)
        return
    names = _frame_names([prediction.picture for prediction in results])
    for frame in footage.pick(names):
        write_image(path / names[frame.picture], frame.pixels)
    tables: dict[Path, Results] = defaultdict(lambda: Results(results.skeletons))
    for prediction in results:
        name = names[prediction.picture]
        tables[name.parent].append(Prediction(Picture(name, name.as_posix()), prediction.animals))
    for folder, table in tables.items():
        with replacing(path / folder / "machinelabels-iter0.csv") as partial:
            write_deeplabcut_csv(table, partial)


def _frame_names(pictures: list[Picture]) -> dict[Picture, Path]:
    """A folder for each video, and for each folder of images. Namesakes are numbered."""
    folders: dict[Path, str] = {}
    names = {}
    for picture in pictures:
        if isinstance(picture, VideoFrame):
            source, file = picture.path, f"img{picture.frame:06d}.png"
        else:
            source = picture.path.resolve().parent
            file = f"{picture.path.name.removesuffix('.png')}.png"
        if source not in folders:
            name = safe_name(source.stem)
            folders[source] = f"{name}_{len(folders) + 1}" if name in folders.values() else name
        names[picture] = Path("labeled-data", folders[source], file)
    return names
