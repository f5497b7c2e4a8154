"""Peak memory and CPU time of tools/train.py on VOC's horses, with the images repeated.

The schedule is cut to one round of each stage, which is enough to fill both caches.
"""

import argparse
import os
import tempfile
from pathlib import Path

from timing import python

REPO = Path(__file__).parents[1]
VOC = Path(os.environ.get("MMFAUNA_DATA", "data")).resolve() / "VOCdevkit/VOC2007"


def repeat_voc(folder: Path, copies: int) -> int:
    """Lay out links to VOC train under new names, so that no two copies share a pyramid."""
    originals = (VOC / "ImageSets/Main/train.txt").read_text().split()
    names = {f"{name}_{copy}": name for copy in range(copies) for name in originals}
    for part, suffix in (("JPEGImages", "jpg"), ("Annotations", "xml")):
        (folder / part).mkdir()
        for name, original in names.items():
            (folder / part / f"{name}.{suffix}").symlink_to(VOC / part / f"{original}.{suffix}")
    (folder / "ImageSets/Main").mkdir(parents=True)
    (folder / "ImageSets/Main/train.txt").write_text("\n".join(names))
    return len(names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    for copies in args.copies:
        with tempfile.TemporaryDirectory() as folder:
            count, stages = repeat_voc(Path(folder), copies), ("root", "part", "final")
            options = [
                f"train_dataloader.dataset.data_root={folder}",
                "train_dataloader.dataset.metainfo.classes=[horse]",
                *(f"train_cfg.recipe.{stage}_rounds=[{10 * copies}]" for stage in stages),
                *(f"val_{key}=None" for key in ("cfg", "dataloader", "evaluator")),
            ]
            script = [REPO / "tools/train.py", args.config, "--work-dir", folder]
            print(f"{count} images: {python(*script, '--cfg-options', *options)}", flush=True)


if __name__ == "__main__":
    main()
