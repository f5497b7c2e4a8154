"""Running studies to the end, and writing up each one."""

from collections.abc import Sequence
from pathlib import Path

from inc_animal_pose.sharing import sharing
from mmfauna.studies.report import as_html
from mmfauna.studies.results import gather
from mmfauna.studies.study import Study
from mmfauna.studies.tables import as_csv, as_latex, as_markdown, runs_as_csv
from mmfauna.studies.workspace import Workspace
from mmfauna_runtime.files import replacing
from mmfauna_runtime.progress import notice


@sharing()
def conduct(studies: Sequence[Study], work_dir: Path) -> list[Path]:
    """Train the runs that `work_dir` lacks, seed by seed. Return each study's folder of results."""
    workspace = Workspace(work_dir)
    runs = sorted((run for study in studies for run in study.runs), key=lambda run: run.seed)
    waiting = {workspace.folder(run): run for run in runs if not workspace.metrics(run)}
    for number, run in enumerate(waiting.values(), 1):
        label = ", ".join(filter(None, [run.variant, run.setting, f"seed {run.seed}"]))
        notice(f"Run {number} of {len(waiting)}: {label}")
        workspace.train(run)
    return [_write_up(study, workspace) for study in studies]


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
