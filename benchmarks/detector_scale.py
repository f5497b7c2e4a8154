"""Peak memory and CPU time of tools/train.py on VOC's horses, with the images repeated.

The schedule is cut to one round of each stage, which is enough to fill both caches.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

REPO = Path(__file__).parents[1]
VOC = Path(os.environ.get("MMFAUNA_DATA", "data")).resolve() / "VOCdevkit/VOC2007"


def repeat_voc(folder: Path, copies: int) -> int:
    """Lay out links to VOC train under new names, so that no copy is served from a cache."""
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
    parser.add_argument("--copies", type=int, default=10)
    copies = parser.parse_args().copies
    with tempfile.TemporaryDirectory() as folder:
        count = repeat_voc(Path(folder), copies)
        options = [
            f"train_dataloader.dataset.data_root={folder}",
            "train_dataloader.dataset.metainfo.classes=[horse]",
            *(f"train_cfg.recipe.{s}_rounds=[{10 * copies}]" for s in ("root", "part", "final")),
            *(f"val_{key}=None" for key in ("cfg", "dataloader", "evaluator")),
        ]
        script = [REPO / "tools/train.py", REPO / "configs/detection/gdpm_hog.py"]
        command = [sys.executable, *script, "--work-dir", folder, "--cfg-options", *options]
        subprocess.run(list(map(str, command)), check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"{count} images: {seconds:.0f} CPU s, peak {gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
