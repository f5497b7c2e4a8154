"""Run a study's variants over its seeds, and write tables and a report. Run it again to resume."""

import argparse
from pathlib import Path

from inc_animal_pose.studies.run import run_studies
from inc_animal_pose.studies.study import read_studies
from mmfauna_data.errors import entry_point
from mmfauna_data.progress import notice
from mmfauna_runtime.devices import choose_device
from mmfauna_runtime.running import OptionsAction


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path, metavar="STUDY")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/studies"))
    parser.add_argument("--small", action="store_true", help="run the study's form for a CPU")
    parser.add_argument("--seeds", nargs="+", type=int, default=(), help="in place of the study's")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="NAME", help="the settings or variants to run"
    )
    parser.add_argument("--cfg-options", nargs="+", action=OptionsAction, metavar="K=V")
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU that works)")
    args = parser.parse_args()
    with entry_point(parser.prog):
        studies = read_studies(
            args.studies,
            small=args.small,
            seeds=args.seeds,
            only=args.only,
            options=args.cfg_options,
        )
        device = choose_device(args.device)
        if device.type == "cpu" and any(study.has_smaller for study in studies):
            notice("On a CPU, the full size may take weeks. --small is made for a CPU.")
        for folder in run_studies(studies, args.work_dir, str(device)):
            print((folder / "tables.md").read_text(encoding="utf-8"))
            notice(f"The tables and report.html are in {folder}.")


if __name__ == "__main__":
    main()
