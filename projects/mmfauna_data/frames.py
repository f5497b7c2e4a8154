"""Images and videos as one stream of frames, which a bad file does not stop."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from mmfauna_data import video
from mmfauna_data.errors import UserError
from mmfauna_data.images import find_images, frame_box
from mmfauna_data.labels import Picture
from mmfauna_data.paths import files_below
from mmfauna_data.pictures import VideoFrame
from mmfauna_data.progress import notice

Inputs = str | Path | Iterable[str | Path]

_BATCH_FRAMES = 32
_BATCH_PIXELS = 16_000_000


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture, with its size stated, and its RGB pixels."""

    picture: Picture
    pixels: NDArray[np.uint8]

    @classmethod
    def of(cls, picture: Picture, pixels: NDArray[np.uint8]) -> "Frame":
        return cls(replace(picture, stated_size=(pixels.shape[1], pixels.shape[0])), pixels)

    @property
    def box(self) -> NDArray[np.float32]:
        return frame_box(self.pixels)


@dataclass
class FrameSource:
    """Pictures, and the paths of videos, in the order that they are read.

    Attributes:
        problems: What could not be read so far. Each is shown to the user as it is met.
    """

    sources: Sequence[Picture | Path]
    problems: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, inputs: Inputs) -> "FrameSource":
        """Each file in `inputs`, and the images and then the videos below each folder."""
        paths = as_paths(inputs)
        files = []
        for path in paths:
            files += find_images([path]) + files_below(path, video.SUFFIXES)
        if not files:
            where = f"in {paths[0]}" if paths else "to work on"
            raise UserError(f"There are no images or videos {where}. Name them or their folder.")
        return cls(
            [
                path if path.suffix.lower() in video.SUFFIXES else Picture(path, path.as_posix())
                for path in dict.fromkeys(files)
            ]
        )

    @property
    def paths(self) -> list[Path]:
        """The files that are read, each once."""
        return list(dict.fromkeys(s if isinstance(s, Path) else s.path for s in self.sources))

    def estimated_length(self) -> int | None:
        """The number of frames, if every readable video states its own."""
        lengths: list[int | None] = []
        for source in self.sources:
            with suppress(UserError):
                lengths.append(video.Video(source).length if isinstance(source, Path) else 1)
        return None if None in lengths else sum(filter(None, lengths))

    def frames(self) -> Iterator[Frame]:
        """Yield every frame that can be read."""
        for source in self.sources:
            with self.surviving():
                if isinstance(source, Picture):
                    yield (frame := Frame.of(source, source.read()))
                    source.confirm_size((frame.picture.width, frame.picture.height))
                else:
                    for picture, decoded in self.decode(source):
                        yield Frame.of(picture, video.upright(decoded))

    def pick(self, pictures: Iterable[Picture]) -> Iterator[Frame]:
        """Yield only these frames. A video is decoded from its start, as seeking can be inexact."""
        wanted = set(pictures)
        left = Counter(picture.path for picture in wanted)
        for source in self.sources:
            with self.surviving():
                if isinstance(source, Picture):
                    if source in wanted:
                        yield Frame.of(source, source.read())
                    continue
                chosen = (entry for entry in self.decode(source) if entry[0] in wanted)
                for picture, decoded in islice(chosen, left[source]):
                    yield Frame.of(picture, video.upright(decoded))

    def decode(self, path: Path) -> Iterator[tuple[VideoFrame, av.VideoFrame]]:
        """Yield a video's frames as FFmpeg holds them, then raise if any were lost."""
        clip = video.Video(path)
        for number, decoded in clip.decode():
            yield VideoFrame(path, f"{path.as_posix()}/{number:06d}", frame=number), decoded
        if clip.damage:
            raise UserError(clip.damage)

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Record and report a file that fails, in place of stopping."""
        try:
            yield
        except UserError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))
                notice(f"warning: {error}")


def as_paths(inputs: Inputs) -> list[Path]:
    """One path or many, as a list."""
    return [Path(inputs)] if isinstance(inputs, str | Path) else [Path(path) for path in inputs]


def in_batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Group frames within a bound on memory. The next batch is read while this one is used."""
    remaining = iter(frames)

    def read() -> list[Frame]:
        batch, pixels = [], 0
        for frame in remaining:
            batch.append(frame)
            pixels += frame.picture.width * frame.picture.height
            if len(batch) == _BATCH_FRAMES or pixels >= _BATCH_PIXELS:
                break
        return batch

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read)
        while batch := coming.result():
            coming = reader.submit(read)
            yield batch
