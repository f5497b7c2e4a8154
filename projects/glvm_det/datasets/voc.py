"""PASCAL VOC: one XML file per image, and split files that list the images.

MMDetection's `XMLDataset` is not used, because it rounds boxes down to integers, drops the classes
that are not being learned (the error analysis needs them) and reports no file when one is broken.
"""

import re
from pathlib import Path
from xml.etree import ElementTree

from glvm_det.datasets.labelled import LabelledBox, LabelledImage
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_bytes, read_text

MAX_COORDINATE = 1e6
MAX_XML_BYTES = 16 * 2**20
MAX_SPLIT_BYTES = 64 * 2**20
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_CLASS_FLAG = re.compile(r"(?: -1|  [01])$")
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG")


def read_voc_split(path: str | Path) -> list[LabelledImage]:
    """Read the images that a split file such as `VOC2007/ImageSets/Main/train.txt` lists."""
    path = Path(path)
    names = _read_names(path)
    root = next((up for up in path.absolute().parents[:3] if (up / "Annotations").is_dir()), None)
    if root is None:
        raise UserError(
            f"{path}: no Annotations folder goes with this split file. Keep it in ImageSets/Main, "
            "with ImageSets beside Annotations and JPEGImages."
        )
    return [
        LabelledImage.of(
            _find_image(root / "JPEGImages", name, path),
            read_voc_xml(root / "Annotations" / f"{name}.xml"),
        )
        for name in names
    ]


def _read_names(path: Path) -> list[str]:
    """The image names of a split file, once each and without the flag that a class's split adds."""
    lines = read_text(path, MAX_SPLIT_BYTES).splitlines()
    names = [_CLASS_FLAG.sub("", line.strip()) for line in lines if line.strip()]
    if not names:
        raise UserError(f"{path}: it lists no images. Put one image name on each line.")
    return list(dict.fromkeys(names))


def read_voc_xml(path: Path) -> list[LabelledBox]:
    """The objects of one annotation file. The `part` boxes nested in an object are not objects."""
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_XML_BYTES))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML ({error}). Repair or export it again.") from None
    if root.tag.rpartition("}")[2] != "annotation":
        raise UserError(f"{path}: the outer element is not <annotation>. Export it as PASCAL VOC.")
    return [
        _parse_object(element, f"{path}, object {number}")
        for number, element in enumerate(root.findall("{*}object"), start=1)
    ]


def _parse_object(element: ElementTree.Element, place: str) -> LabelledBox:
    name = element.findtext("{*}name", "").strip()
    if not name:
        raise UserError(f"{place}: it has no <name>. Add its class.")
    flag = element.findtext("{*}difficult", "").strip()
    if flag.lower() not in _FLAGS:
        raise UserError(f"{place}: <difficult> is {flag!r}. Write 0 or 1.")
    left, top, right, bottom = (
        _coordinate(element, tag, place) for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from one and includes the last.
    edges = left - 1, top - 1, right, bottom
    if not all(abs(edge) < MAX_COORDINATE for edge in edges):
        raise UserError(f"{place}: the box is not in any image. Give its position in pixels.")
    if right < left - 1 or bottom < top - 1:
        raise UserError(f"{place}: the box has a negative width or height. Correct or remove it.")
    return LabelledBox(name, edges, _FLAGS[flag.lower()])


def _coordinate(element: ElementTree.Element, tag: str, place: str) -> float:
    text = element.findtext(f"{{*}}bndbox/{{*}}{tag}", "")
    try:
        return float(text)
    except ValueError:
        raise UserError(
            f"{place}: <{tag}> of its <bndbox> is {text!r}. Write a number such as 48 or 48.5."
        ) from None


def _find_image(folder: Path, name: str, split: Path) -> Path:
    for suffix in _IMAGE_SUFFIXES:
        if (path := folder / f"{name}{suffix}").is_file():
            return path
    raise UserError(
        f"{split}: it lists {name!r}, but {folder} has no JPEG or PNG of that name. "
        "Add the image or remove the line. Names go without their extension."
    )
