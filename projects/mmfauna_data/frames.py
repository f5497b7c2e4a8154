"""Images and videos as one stream of frames, which a bad file does not stop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna_data import video
from mmfauna_data.conversion import Decoded
from mmfauna_data.cores import usable_cores
from mmfauna_data.errors import UserError
from mmfauna_data.images import find_images, to_grey
from mmfauna_data.paths import files_below
from mmfauna_data.pictures import Picture, VideoFrame, read_pictures
from mmfauna_data.progress import notice
from mmfauna_data.timing import TimedImage

Inputs = str | Path | Iterable[str | Path]

_BATCH_FRAMES = 32
_BATCH_PIXELS = 16_000_000


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture with its size stated, and its image, which is converted only as it is asked for."""

    picture: Picture
    image: Decoded | NDArray[np.uint8]

    @classmethod
    def of(cls, picture: Picture, pixels: NDArray[np.uint8]) -> "Frame":
        """From RGB (H, W, 3)."""
        return cls(replace(picture, stated_size=(pixels.shape[1], pixels.shape[0])), pixels)

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        """RGB, (H, W, 3)."""
        if isinstance(self.image, Decoded):
            return self.image.rgb()
        return np.dstack([self.image] * 3) if self.image.ndim == 2 else self.image

    @cached_property
    def grey(self) -> NDArray[np.uint8]:
        """The grey of `pixels`, (H, W). For most video it costs far less than they do."""
        if isinstance(self.image, Decoded):
            return self.image.grey()
        return self.image if self.image.ndim == 2 else to_grey(self.image)

    @property
    def number(self) -> int | None:
        """Its number in its video, from 0. None for an image."""
        return self.picture.frame if isinstance(self.picture, VideoFrame) else None

    @property
    def time(self) -> float | None:
        """Its seconds from its video's first frame. None for an image or a TIFF's page."""
        return self.picture.time if isinstance(self.picture, VideoFrame) else None

    @property
    def box(self) -> NDArray[np.float32]:
        """The box from its first pixel to its last."""
        return np.array([0, 0, self.picture.width - 1, self.picture.height - 1], np.float32)


@dataclass
class FrameSource:
    """Pictures, and the paths of videos, in the order that they are read.

    Attributes:
        problems: What could not be read so far. Each is shown to the user as it is met.
        notes: What is unusual but was read in full, such as dropped frames. Shown likewise.
        threads: How many threads decode a video, or 0 for one on each core.
    """

    sources: Sequence[Picture | Path]
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    threads: int = 0

    @classmethod
    def find(cls, inputs: Inputs, threads: int = 0) -> "FrameSource":
        """Each file in `inputs`, and the images and then the videos below each folder."""
        paths = as_paths(inputs)
        files = []
        for path in paths:
            files += find_images([path]) + files_below(path, video.SUFFIXES)
        if not files:
            where = f"in {paths[0]}" if paths else "to work on"
            raise UserError(f"There are no images or videos {where}. Name them or their folder.")
        sources = [
            path if video.is_video(path) else Picture(path, path.as_posix())
            for path in dict.fromkeys(files)
        ]
        return cls(sources, threads=threads)

    @property
    def paths(self) -> list[Path]:
        """The files that are read, each once."""
        return list(dict.fromkeys(s if isinstance(s, Path) else s.path for s in self.sources))

    def estimated_length(self, start: int = 0, stop: int | None = None) -> int | None:
        """About how many frames `frames` gives, if every readable video's header says."""
        total = 0
        for source in self.sources:
            if isinstance(source, Picture):
                total += 1
                continue
            with suppress(UserError):
                if (length := video.open_video(source).length) is None:
                    return None
                total += len(range(length)[start:stop])
        return total

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """Yield every image, and each video's frames from `start` up to but not including `stop`.

        Labelled frames of one video that are listed together come in ascending order.
        """
        for _, run in groupby(self.sources, _video_of):
            sources = list(run)
            if labelled := [source for source in sources if isinstance(source, VideoFrame)]:
                yield from self._pictures(labelled)
            else:
                for source in sources:
                    yield from self.read(source, start, stop)

    def read(
        self, source: Picture | Path, start: int = 0, stop: int | None = None
    ) -> Iterator[Frame]:
        """Yield the frames of one source. A video is decoded from the key frame before `start`."""
        with self.surviving():
            if isinstance(source, Picture):
                yield (frame := Frame.of(source, source.read()))
                source.confirm_size((frame.picture.width, frame.picture.height))
                return
            clip = video.open_video(source, self.threads)
            yield from _video_frames(source, clip.read(start, stop))
            if clip.damage:
                raise UserError(clip.damage)
            if stop is None and (note := clip.timing_note()) and note not in self.notes:
                self.notes.append(note)
                notice(f"note: {note}")

    def pick(self, pictures: Iterable[Picture]) -> Iterator[Frame]:
        """Yield only these frames, in at most one pass over each video."""
        wanted = set(pictures)
        numbers = defaultdict(list)
        for picture in wanted:
            if isinstance(picture, VideoFrame):
                numbers[picture.path].append(picture.frame)
        for is_video, run in groupby(self.sources, lambda source: isinstance(source, Path)):
            if not is_video:
                yield from self._pictures(s for s in run if isinstance(s, Picture) and s in wanted)
                continue
            for path in (s for s in run if isinstance(s, Path) and s in numbers):
                with self.surviving():
                    clip = video.open_video(path, self.threads)
                    yield from _video_frames(path, clip.pick(numbers[path]))

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Record and report a file that fails, in place of stopping."""
        try:
            yield
        except UserError as error:
            self._report(error)

    def _pictures(self, pictures: Iterable[Picture]) -> Iterator[Frame]:
        for picture, pixels in read_pictures(pictures, lambda _, error: self._report(error)):
            yield Frame.of(picture, pixels)

    def _report(self, error: UserError) -> None:
        if str(error) not in self.problems:
            self.problems.append(str(error))
            notice(f"warning: {error}")


def _video_of(source: Picture | Path) -> tuple[Path, str | None] | None:
    return (source.path, source.dataset) if isinstance(source, VideoFrame) else None


def _video_frames(path: Path, images: Iterable[TimedImage]) -> Iterator[Frame]:
    name = path.as_posix()
    for number, time, image in images:
        size = image.size if isinstance(image, Decoded) else (image.shape[1], image.shape[0])
        yield Frame(VideoFrame(path, f"{name}/{number:06d}", size, frame=number, time=time), image)


def as_paths(inputs: Inputs) -> list[Path]:
    """One path or many, as a list."""
    return [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]


def in_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Group frames within a bound on memory. A spare core reads the next batch meanwhile."""
    remaining = iter(frames)

    def read() -> list[Frame]:
        batch, pixels = [], 0
        for frame in remaining:
            batch.append(frame)
            pixels += frame.picture.width * frame.picture.height
            if len(batch) == _BATCH_FRAMES or pixels >= _BATCH_PIXELS:
                break
        return batch

    if usable_cores() == 1:
        yield from iter(read, [])
        return
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read)
        while batch := coming.result():
            coming = reader.submit(read)
            yield batch
