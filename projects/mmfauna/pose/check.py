"""Checking labels before training on them."""

from collections.abc import Sequence
from pathlib import Path

from mmfauna_data.drawing import contact_sheet
from mmfauna_data.images import write_image
from mmfauna_data.labels import read_labels
from mmfauna_data.labels.check import Report, check_labels
from mmfauna_data.labels.overview import sample_animals
from mmfauna_data.outputs import check_outputs, writing_output


def check(
    labels: str | Path,
    *,
    species: Sequence[str] = (),
    images: str | Path | None = None,
    split: str = "train",
    sheet: str | Path | None = None,
) -> Report:
    """Look for faults in labels. Those that can't be trained on give a report with an `obstacle`.

    Args:
        labels: A label file or project, of any format.
        species: The species to check, or the name of the animals where the file has none.
        images: The images' folder, if they are not where the format keeps them.
        split: The part to check, of a data set that has parts.
        sheet: Where to save a contact sheet of some of the animals.
    """
    found = read_labels(labels, species=species, images=images, split=split)
    sheet = Path(sheet) if sheet else None
    check_outputs([sheet], found.files)
    report = check_labels(found)
    if sheet and not report.obstacle:
        pixels = contact_sheet(sample_animals(report.usable), found.skeleton)
        with writing_output(sheet) as partial:
            write_image(partial, pixels)
    return report
