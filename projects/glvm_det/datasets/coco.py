"""COCO files as boxes, with a message that names the entry when one is wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from glvm_det.datasets.labelled import LabelledBox, LabelledImage, checked_edges, class_names
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json, write_json

_SECTIONS = ("images", "annotations", "categories")


def is_coco(document: object) -> bool:
    """Whether parsed JSON has COCO's three lists."""
    return isinstance(document, dict) and all(
        isinstance(document.get(section), list) for section in _SECTIONS
    )


def read_coco_boxes(path: str | Path, image_root: str | Path | None = None) -> list[LabelledImage]:
    """Read every image of a COCO file. Crowds and boxes marked `ignore` count as difficult.

    Without `image_root`, images are looked for beside the file and in the usual folders near it.
    An image with `"complete": false` may hold objects that are not labelled.
    """
    path = Path(path)
    document = read_json(path)
    if not is_coco(document):
        raise UserError(f"{path}: a COCO file needs the lists {', '.join(_SECTIONS)}. Add them.")
    names = _by_id(document, "categories", "name", path)
    files = _by_id(document, "images", "file_name", path)

    objects: dict[str, list[LabelledBox]] = {image_id: [] for image_id in files}
    for index, entry in enumerate(document["annotations"]):
        with _reading(place := f"{path}, annotations[{index}]"):
            image_id, category_id = str(entry["image_id"]), str(entry["category_id"])
            if image_id not in files or category_id not in names:
                raise UserError(f"{place}: its image_id or category_id is not listed. Add it.")
            left, top, width, height = map(float, entry["bbox"])
            edges = checked_edges((left, top, left + width, top + height), place)
            ignored = any(int(entry.get(flag) or 0) for flag in ("iscrowd", "ignore"))
            objects[image_id].append(LabelledBox(names[category_id], edges, ignored))

    folders = [Path(image_root)] if image_root else _usual_folders(path.absolute())
    return [
        LabelledImage.of(
            _find_image(name, folders, path), objects[image_id], entry.get("complete") is not False
        )
        for (image_id, name), entry in zip(files.items(), document["images"], strict=True)
    ]


def write_coco_boxes(path: Path, images: Sequence[LabelledImage]) -> None:
    """Write images, by absolute path, so that `read_coco_boxes` gives them back."""
    ids = {name: number for number, name in enumerate(class_names(images), start=1)}
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images):
        for box, name, difficult in zip(image.boxes, image.names, image.difficult, strict=True):
            left, top, right, bottom = box.tolist()
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": ids[name],
                    "bbox": [left, top, right - left, bottom - top],
                    "ignore": int(difficult),
                }
            )
    entries = [
        {"id": number, "file_name": str(image.path.absolute()), "complete": image.complete}
        for number, image in enumerate(images)
    ]
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    write_json(path, {"images": entries, "annotations": annotations, "categories": categories})


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"{place}: it has no {error}. Add it.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{place}: not as COCO defines it ({error}). Correct it.") from None


def _by_id(document: dict[str, Any], section: str, field: str, path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for index, entry in enumerate(document[section]):
        with _reading(place := f"{path}, {section}[{index}]"):
            if (key := str(entry["id"])) in values:
                raise UserError(f"{place}: the id {key} is used twice. Give each its own.")
            if entry[field] is None:
                raise KeyError(field)
            values[key] = str(entry[field]).strip()
    return values


def _usual_folders(path: Path) -> list[Path]:
    """`annotations/instances_train2017.json` keeps its images in `train2017`, for example."""
    split = path.stem.rpartition("_")[2]
    return [
        base / folder
        for base in (path.parent, path.parent.parent)
        for folder in ("", "images", "data", split, f"images/{split}")
    ]


def _find_image(name: str, folders: Sequence[Path], labels: Path) -> Path:
    for folder in folders:
        if (path := folder / name.replace("\\", "/")).is_file():
            return path
    raise UserError(f"{labels}: the image {name!r} was not found. Put it in {folders[0]}.")
