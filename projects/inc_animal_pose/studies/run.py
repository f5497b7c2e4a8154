"""Running studies to the end, and writing up each one."""

from collections.abc import Sequence
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.utils import import_modules_from_strings
from mmpose.registry import HOOKS, TRANSFORMS

from inc_animal_pose.registry import METHODS
from inc_animal_pose.run_cache import sharing
from inc_animal_pose.studies.report import as_html
from inc_animal_pose.studies.results import gather
from inc_animal_pose.studies.study import Run, Study
from inc_animal_pose.studies.tables import as_csv, as_latex, as_markdown, runs_as_csv
from inc_animal_pose.studies.workspace import Workspace
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.progress import notice


@sharing()
def conduct(studies: Sequence[Study], work_dir: Path) -> list[Path]:
    """Train the runs that `work_dir` lacks, seed by seed. Return each study's folder of results."""
    workspace = Workspace(work_dir)
    runs = sorted((run for study in studies for run in study.runs), key=lambda run: run.seed)
    waiting = {workspace.folder(run): run for run in runs if not workspace.metrics(run)}
    for run in waiting.values():
        check_parts(run)
    for number, run in enumerate(waiting.values(), 1):
        notice(f"Run {number} of {len(waiting)}: {run}")
        workspace.train(run)
    return [_write_up(study, workspace) for study in studies]


def check_parts(run: Run) -> None:
    """Build what variants most often change, so that a slip shows before hours of training."""
    config = run.config
    import_modules_from_strings(**config.get("custom_imports", {"imports": []}))
    copies = config["train_dataloader"]["dataset"].get("exemplar_augmentations", [])
    parts = [(METHODS, config["train_cfg"].get("method")), *((TRANSFORMS, c) for c in copies)]
    parts += [(HOOKS, config.get("default_hooks", {}).get("memory"))]
    for registry, part in parts:
        try:
            if part is not None:
                registry.build(part)
        except (KeyError, TypeError, ValueError) as error:
            reason = str(error.args[0]).partition(". ")[0]
            raise UserError(f"{part} in {run.variant!r} can't be built: {reason}.") from None


def _write_up(study: Study, workspace: Workspace) -> Path:
    results, folder = gather(study, workspace), workspace.path / "results" / study.name
    texts = {
        "tables.md": as_markdown(study.title, results),
        "tables.tex": as_latex(results),
        "tables.csv": as_csv(results),
        "runs.csv": runs_as_csv(results),
        "report.html": as_html(study, results),
    }
    for name, text in texts.items():
        with replacing(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
    return folder
