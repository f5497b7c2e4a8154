"""One run of `predict`, pass by pass: estimate, follow, save, draw."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmfauna.inference.blocks import FrameRange, JournalledPredictions
from mmfauna.inference.estimate import Estimator
from mmfauna.inference.finders.search import Search
from mmfauna.inference.identities import assign_identities
from mmfauna.inference.networks import model_record, open_estimator
from mmfauna.inference.renderer import Renderer
from mmfauna.inference.smoothing import check_smoothing, smooth
from mmfauna.results import Prediction, Results, check_destination
from mmfauna.results.model import software_version
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource
from mmfauna_data.journal import Journal, job_key, open_journal, sample_key
from mmfauna_data.labels import Labels
from mmfauna_data.outputs import check_outputs
from mmfauna_data.progress import Advance, notice, progress_bar


@dataclass(frozen=True)
class Settings:
    """The options of `predict` that hold for all of its inputs. That function describes them."""

    model: Path
    search: Search
    device: str | None
    frames: FrameRange
    min_score: float
    smooth: int
    fill_gaps: int
    boxes: Labels | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise UserError("--min-score must be from 0 to 1.")
        check_smoothing(self.smooth, self.fill_gaps)

    @cached_property
    def model_record(self) -> dict[str, Any]:
        return model_record(self.model)

    @cached_property
    def files(self) -> list[Path]:
        """The detector's and the labels' files."""
        return [*self.search.files, *(self.boxes.files if self.boxes else [])]

    @cached_property
    def estimator_key(self) -> str:
        """A word for all that the estimator's poses depend on, apart from the recordings."""
        networks = self.model_record["networks"]
        facts = [software_version(), networks, asdict(self.search), asdict(self.frames)]
        return job_key(facts, self.files)

    def open_estimator(self) -> Estimator:
        return open_estimator(self.model, self.search, self.device, self.boxes)


class Origin(NamedTuple):
    """What a result was made of, in four words. The guard on outputs records them.

    Attributes:
        place: Where the video, or the folder of images, lies.
        stamps: The recordings' names, sizes and times of last change.
        content: A sample of their bytes, by which they are known in another place.
        settings: The model and the options.
    """

    place: str = ""
    stamps: str = ""
    content: str = ""
    settings: str = ""

    def to_text(self) -> str:
        return "-".join(self)

    @classmethod
    def from_text(cls, text: str) -> "Origin":
        return cls(*text.split("-", 3))

    def is_of_other_recordings(self, other: "Origin") -> bool:
        """Whether the recordings are neither the same ones moved, nor new versions in place."""
        return self.place != other.place and self.content != other.content

    def gives_same_result(self, other: "Origin") -> bool:
        """A copy in another place has new stamps. In the same place, they mean a change."""
        is_untouched = self.stamps == other.stamps or self.place != other.place
        return is_untouched and (self.content, self.settings) == (other.content, other.settings)


@dataclass
class Job:
    """Some recordings, and the files that are made of it."""

    settings: Settings
    recordings: FrameSource
    out: Path | None = None
    render: Path | None = None
    report: Path | None = None

    @cached_property
    def inputs(self) -> list[Path]:
        """Every file that is read."""
        return [*self.recordings.paths, *self.settings.files, *self.settings.model.rglob("*")]

    def check(self) -> None:
        """Raise now if an output could not be written, or would replace what it must not."""
        if self.out:
            check_destination(self.out, self.inputs)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise UserError(
                f"--report names the page to write, and {self.report} is no .html file."
            )
        check_outputs([self.report], self.inputs)
        if self.render:
            Renderer(self.render, self.recordings, self.inputs)  # Making one checks its outputs.

    @cached_property
    def journal_key(self) -> str:
        """A word for all that the estimator's poses depend on."""
        paths = self.recordings.paths
        return job_key([self.settings.estimator_key, [path.name for path in paths]], paths)

    @cached_property
    def origin(self) -> Origin:
        settings, paths = self.settings, self.recordings.paths
        is_video = isinstance(self.recordings.sources[0], Path)
        later_passes = [settings.min_score, settings.smooth, settings.fill_gaps]
        return Origin(
            place=job_key((paths[0] if is_video else paths[0].parent).resolve()),
            stamps=job_key([path.name for path in paths], paths),
            content=sample_key(paths),
            settings=job_key([settings.estimator_key, later_passes]),
        )

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """The job's journal, as `open_journal` gives it. With no `out` it is a temporary one."""
        if self.out:
            with open_journal(self.out, self.journal_key) as journal:
                yield journal
        else:
            with tempfile.TemporaryFile() as file:
                yield Journal(file)

    def run(
        self, journal: Journal, estimator: Estimator, workers: int, advance: Advance | None = None
    ) -> Results:
        """Do what `journal` lacks, and write every output. With no `advance`, show a bar."""
        settings = self.settings
        poses = JournalledPredictions(
            journal, self.recordings, settings.frames, estimator.block_length
        )
        if len(journal):
            notice(f"Going on from the frames that an earlier run finished for {self.out}.")
        if advance:
            poses.finish(estimator, advance, settings.open_estimator, workers)
        else:
            with progress_bar("Predicting", poses.frames_left(), "frames") as bar:
                poses.finish(estimator, bar.update, settings.open_estimator, workers)

        results = Results(
            estimator.skeletons,
            settings.min_score,
            self.inputs,
            settings.model_record,
            settings.frames.start,
            from_labels=settings.boxes is not None,
            category_ids=settings.boxes.category_ids if settings.boxes else {},
            problems=poses.problems,
        )
        results.extend(poses if settings.boxes else self._followed(poses))
        if not results.frames:
            journal.clear()
            reason = results.problems or [f"The video ends before frame {settings.frames.start}."]
            raise NothingReadError(f"Nothing could be read. {reason[0]}")
        self._write(results)
        return results

    def _followed(self, poses: Iterable[Prediction]) -> Iterator[Prediction]:
        settings = self.settings
        followed = assign_identities(poses, settings.search.animals)
        return smooth(followed, settings.smooth, settings.fill_gaps, settings.min_score)

    def _write(self, results: Results) -> None:
        """The results come first, so that a failure to draw them loses nothing."""
        if self.out:
            results.save(self.out, self.origin.to_text())
        if self.report:
            from mmfauna.inference.report import write_report

            write_report(results, self.report)
        if self.render:
            Renderer(self.render, self.recordings, self.inputs).render(results)


class NothingReadError(UserError):
    """The recordings gave no frame at all."""
