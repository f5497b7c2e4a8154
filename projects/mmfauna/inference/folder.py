"""A folder of videos to a folder of results, which any number of processes may share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from mmfauna.inference.estimate import Estimator
from mmfauna.inference.finders.search import Search
from mmfauna.inference.job import Job, NothingReadError, Origin, Settings
from mmfauna.inference.networks import announce_networks
from mmfauna.inference.predict import find_recordings, frame_range, worker_count
from mmfauna.results.saving import WRITERS
from mmfauna_data.cores import opencv_within_cores
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, Inputs, as_paths
from mmfauna_data.journal import has_journal, lock_output
from mmfauna_data.locking import BusyError
from mmfauna_data.outputs import job_of
from mmfauna_data.paths import below_common_folder
from mmfauna_data.pictures import Picture
from mmfauna_data.progress import Advance, notice, progress_bar

Status = Literal["written", "finished", "kept", "busy", "unreadable"]


@dataclass(frozen=True)
class Outcome:
    """What became of one result file.

    Attributes:
        status: "written" by this run; "finished" by an earlier one; "kept", as someone has changed
            the file or it is not known to be ours; "busy", as another process is on it; or
            "unreadable", as its video gave no frame.
        frames: How many this run wrote.
    """

    out: Path
    status: Status
    frames: int = 0


def predict_folder(
    inputs: Inputs,
    model: str | Path,
    out: str | Path,
    *,
    format: str = "csv",
    search: Search | None = None,
    frames: tuple[int, int | None] = (0, None),
    smooth: int = 0,
    fill_gaps: int = 0,
    min_score: float = MIN_SCORE,
    render: str | Path | None = None,
    report: str | Path | None = None,
    device: str | None = None,
    workers: int | None = 1,
) -> list[Outcome]:
    """Write a result for each video, and one for the images of each folder, unless it is there.

    `out`, `render` and `report` are folders, which get the inputs' own folder tree. `format` is
    "csv", "h5", "json" or "slp". The other arguments are those of `predict`.
    """
    if f".{format}" not in WRITERS:
        raise UserError(f"{format!r} is no format. Choose csv, h5, json or slp.")
    search = search or Search()
    out, paths, workers = Path(out), as_paths(inputs), worker_count(workers, search, device)
    render, report = (Path(path) if path else None for path in (render, report))
    for folder in filter(None, (out, render, report)):
        if not names_folder(folder):
            raise UserError(f"Each video gets a file of its own, so {folder} must be a folder.")
    settings = Settings(
        Path(model), search, device, frame_range(*frames), min_score, smooth, fill_gaps
    )

    jobs = []
    for name, sources in _named_recordings(paths, render).items():
        job = Job(settings, FrameSource(sources), out / f"{name}.{format}")
        if isinstance(sources[0], Path):
            job.render = render and render / f"{name}.mp4"
            job.report = report and report / f"{name}.html"
        else:
            job.render = render and render / name
        jobs.append(job)

    outcomes, to_do = [], []
    for job in jobs:
        if outcome := _earlier_outcome(job):
            outcomes.append(outcome)
        else:
            job.check()
            to_do.append(job)
    if to_do:
        with opencv_within_cores():
            outcomes += _run_all(to_do, settings, workers)
    if all(outcome.status == "unreadable" for outcome in outcomes):
        raise UserError("Nothing could be read. The warnings above say why.")
    return sorted(outcomes, key=lambda outcome: outcome.out)


def names_folder(path: Path) -> bool:
    """Whether `path` is a folder, or is not there yet and has no suffix."""
    return path.is_dir() or not (path.suffix or path.exists())


def _named_recordings(inputs: list[Path], render: Path | None) -> dict[str, list[Picture | Path]]:
    """The sources of each result, by the result's path in the output folder, with no suffix."""
    sources = find_recordings(inputs, render).sources
    roots = [path.resolve() if path.is_dir() else path.parent.resolve() for path in inputs]
    folders = [(s if isinstance(s, Path) else s.path).parent.resolve() for s in sources]
    tails = below_common_folder([*roots, *folders])[len(roots) :]

    stems = [
        (tail / (source.stem if isinstance(source, Path) else "images")).as_posix()
        for source, tail in zip(sources, tails, strict=True)
    ]
    uses = Counter(stem.casefold() for stem in stems)
    recordings: dict[str, list[Picture | Path]] = defaultdict(list)
    for source, stem in zip(sources, stems, strict=True):
        if isinstance(source, Path) and uses[stem.casefold()] > 1:
            stem += source.suffix
        recordings[stem].append(source)
    return recordings


def _earlier_outcome(job: Job) -> Outcome | None:
    """The outcome if the job's result is there and is to stay. None if it is to be made."""
    assert job.out
    if not job.out.exists():
        return None
    written_by = job_of(job.out)
    if not written_by:
        return Outcome(job.out, "kept")
    origin = Origin.from_text(written_by)
    if origin.gives_same_result(job.origin):
        has_drawings = all(path.exists() for path in (job.render, job.report) if path)
        is_finished = has_drawings and not has_journal(job.out, job.journal_key)
        return Outcome(job.out, "finished") if is_finished else None
    if origin.is_of_other_recordings(job.origin):
        raise UserError(
            f"{job.out} holds the results of other footage than {job.recordings.paths[0]}. "
            "Choose another --out folder, or delete that file."
        )
    return None


def _run_all(jobs: Sequence[Job], settings: Settings, workers: int) -> Iterator[Outcome]:
    """Give each process whole videos. If there are too few for that, share each among them."""
    estimator = settings.open_estimator()
    announce_networks(estimator)
    lengths = [settings.frames.length_of(job.recordings) for job in jobs]
    total = None if None in lengths else sum(filter(None, lengths))
    with progress_bar("Predicting", total, "frames") as bar:
        if estimator.fast and len(jobs) > 1 and 1 < workers < 2 * len(jobs):
            from mmfauna.inference.workers import in_processes

            tasks = [partial(_run_one, job, 1) for job in jobs]
            count = min(workers, len(jobs))
            outcomes = in_processes(tasks, settings.open_estimator, count, bar.update)
        else:
            outcomes = (_run_one(job, workers, estimator, bar.update) for job in jobs)
        with closing(outcomes):
            for outcome, length in zip(outcomes, lengths, strict=True):
                if total and length and outcome.status != "written":
                    bar.total -= length
                yield outcome


def _run_one(job: Job, workers: int, estimator: Estimator, advance: Advance) -> Outcome:
    assert job.out
    try:
        with lock_output(job.out, wait=False):
            # Another process may have finished it since this one first looked.
            if outcome := _earlier_outcome(job):
                return outcome
            with job.journal() as journal:
                results = job.run(journal, estimator, workers, advance)
    except BusyError:
        return Outcome(job.out, "busy")
    except NothingReadError as error:
        notice(f"warning: {job.out} is not written. {error}")
        return Outcome(job.out, "unreadable")
    return Outcome(job.out, "written", results.frames)
