"""Poses in images and videos, as one result. `job.py` has the passes."""

from pathlib import Path

from mmfauna.inference.blocks import FrameRange
from mmfauna.inference.finders.search import Search
from mmfauna.inference.job import Job, Settings
from mmfauna.inference.networks import announce_networks
from mmfauna.results import Results
from mmfauna_data.cores import opencv_within_cores, usable_cores
from mmfauna_data.drawing import MIN_SCORE
from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, Inputs, as_paths
from mmfauna_data.labels import Labels, read_labels
from mmfauna_data.outputs import is_output_within
from mmfauna_data.pictures import Picture
from mmfauna_data.progress import notice


def predict(
    inputs: Inputs,
    model: str | Path,
    *,
    out: str | Path | None = None,
    boxes: str | Path | None = None,
    search: Search | None = None,
    frames: tuple[int, int | None] = (0, None),
    smooth: int = 0,
    fill_gaps: int = 0,
    min_score: float = MIN_SCORE,
    render: str | Path | None = None,
    report: str | Path | None = None,
    device: str | None = None,
    workers: int | None = 1,
) -> Results:
    """Estimate the pose of every animal. A file that can't be read is reported and passed over.

    With `out`, a call that was interrupted goes on from the frames that it had finished.

    Args:
        inputs: Images, videos and folders of them. With `boxes`, nothing or the images' folder.
        model: A model folder.
        out: A `.json`, `.csv`, `.h5` or `.slp` file to save the results in.
        boxes: A label file that gives the pictures and the boxes.
        search: How to find the animals otherwise.
        frames: The first frame of each video to do, and the one to stop before, or None.
        smooth: An odd number of frames to smooth each keypoint's path over, or 0.
        fill_gaps: The most frames in a row in which a missing keypoint is interpolated.
        min_score: Keypoints that score less are marked as doubtful.
        render: A folder, a video or an image to draw the poses into.
        report: An `.html` page to write about the videos.
        device: ``cpu``, ``cuda``, ``cuda:N`` or ``mps``. By default a GPU that works, or the CPU.
        workers: How many processes may share a long video, or None for one on each core. With
            more than one, the calling script needs an ``if __name__ == "__main__":`` guard.
    """
    search = search or Search()
    paths, workers = as_paths(inputs), worker_count(workers, search, device)
    out, render, report = (Path(path) if path else None for path in (out, render, report))
    labels = _read_boxes(Path(boxes), paths, search) if boxes else None
    if labels and (smooth or fill_gaps):
        raise UserError("--boxes gives unrelated pictures. Leave out --smooth and --fill-gaps.")
    settings = Settings(
        Path(model), search, device, frame_range(*frames), min_score, smooth, fill_gaps, labels
    )
    recordings = FrameSource(labels.pictures) if labels else find_recordings(paths, render)
    has_video = any(isinstance(source, Path) for source in recordings.sources)
    if not has_video and (report or settings.frames != FrameRange()):
        option = "--report" if report else "--frames"
        raise UserError(f"{option} is about videos, and the inputs hold none. Leave it out.")
    job = Job(settings, recordings, out, render, report)
    job.check()
    with opencv_within_cores():
        estimator = settings.open_estimator()
        announce_networks(estimator)
        with job.journal() as journal:
            return job.run(journal, estimator, workers)


def find_recordings(inputs: list[Path], render: Path | None) -> FrameSource:
    """The images and videos of `inputs`, less what an earlier run drew into `render` among them."""
    recordings = FrameSource.find(inputs)
    if render is None:
        return recordings

    def is_drawn(source: Picture | Path) -> bool:
        path = source if isinstance(source, Path) else source.path
        return path not in inputs and is_output_within(path, [render])

    others = [source for source in recordings.sources if not is_drawn(source)]
    return FrameSource(others) if others else recordings


def frame_range(start: int, stop: int | None) -> FrameRange:
    """Check the option `frames`."""
    if start < 0 or (stop is not None and stop <= start):
        raise UserError(
            "--frames START:STOP holds no frame. Frames count from 0, and STOP is left out."
        )
    return FrameRange(start, stop)


def worker_count(workers: int | None, search: Search, device: str | None) -> int:
    """Check the option `workers`, and give None its meaning.

    A detector is not copied unasked, and nor is a network on a GPU.
    """
    if workers is not None and workers < 1:
        raise UserError("--workers is below 1. Give more, or leave it out.")
    return workers or (1 if search.detector or device not in (None, "cpu") else usable_cores())


def _read_boxes(path: Path, inputs: list[Path], search: Search) -> Labels:
    if search.detector or search.animals:
        raise UserError("--boxes gives every animal. Leave out --detector and --animals.")
    if len(inputs) > 1 or not all(folder.is_dir() for folder in inputs):
        raise UserError(f"{path} names the images. Beside --boxes, give only their folder, if any.")
    labels = read_labels(path, species=search.species, images=next(iter(inputs), None))
    for note in labels.notes:
        notice(note)
    if not labels.pictures:
        raise UserError(f"{path} names no images.")
    return labels
