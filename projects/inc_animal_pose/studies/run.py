"""Training the runs of studies, and writing each study's tables and report."""

from collections.abc import Sequence
from pathlib import Path

import mmfauna_runtime.openmmlab  # noqa: F401

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings
from mmpose.registry import HOOKS, TRANSFORMS

from inc_animal_pose.registry import METHODS
from inc_animal_pose.run_cache import caching_runs
from inc_animal_pose.studies.report import as_html
from inc_animal_pose.studies.results import gather
from inc_animal_pose.studies.study import Run, Study
from inc_animal_pose.studies.tables import as_csv, as_latex, as_markdown, runs_as_csv
from inc_animal_pose.studies.workspace import Workspace
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.progress import notice
from mmfauna_runtime.config_errors import check_keys, check_numbers, explaining_config
from mmfauna_runtime.running import scaled_for_members


@caching_runs()
def run_studies(studies: Sequence[Study], work_dir: Path, device: str | None = None) -> list[Path]:
    """Train the runs that `work_dir` lacks, seed by seed. Return each study's folder of results."""
    workspace = Workspace(work_dir)
    runs = sorted((run for study in studies for run in study.runs), key=lambda run: run.seed)
    waiting = {workspace.folder(run): run for run in runs if not workspace.metrics(run)}
    for run in waiting.values():
        check_run(run)
    for number, run in enumerate(waiting.values(), 1):
        notice(f"Run {number} of {len(waiting)}: {run}")
        workspace.train(run, device)
    return [_write_results(study, workspace) for study in studies]


def check_run(run: Run) -> None:
    """Build what variants most often change, so that a slip shows before hours of training."""
    config = scaled_for_members(Config(dict(run.config)))
    import_modules_from_strings(**config.get("custom_imports", {"imports": []}))
    copies = config["train_dataloader"]["dataset"].get("exemplar_augmentations", [])
    parts = [(METHODS, config["train_cfg"].get("method")), *((TRANSFORMS, c) for c in copies)]
    parts += [(HOOKS, config.get("default_hooks", {}).get("memory"))]
    try:
        check_keys(config)
        check_numbers(config)
        with explaining_config(config):
            for registry, part in parts:
                if part is not None:
                    registry.build(part)
    except UserError as error:
        raise UserError(f"In the variant {run.variant!r}: {error}") from None


def _write_results(study: Study, workspace: Workspace) -> Path:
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
