"""The first pass of `predict`: estimating block by block, with each finished block in a journal."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from mmfauna.inference.estimate import Estimator, predict_block, predicted_blocks
from mmfauna.results import Prediction
from mmfauna.results.packing import pack_poses, unpack_poses
from mmfauna_data.frames import Frame, FrameSource
from mmfauna_data.journal import Journal
from mmfauna_data.pictures import Picture, VideoFrame
from mmfauna_data.progress import Advance
from mmfauna_data.video import open_video

#: A worker takes whole blocks of about this many frames at a time, since each turn costs a seek.
_FRAMES_A_TURN = 512
#: Starting a worker pays only if it has this many turns.
_LEAST_TURNS = 2

#: A video, or one block's worth of pictures.
_Part = Path | Sequence[Picture]
#: A finished block for the journal: the number of the frame after its last, and its content.
_Record = tuple[int, bytes]


@dataclass(frozen=True)
class FrameRange:
    """The frames of each video from `start` up to, but not with, `stop`."""

    start: int = 0
    stop: int | None = None

    def length_of(self, recordings: FrameSource) -> int | None:
        """About how many frames of `recordings` are in the range, if its videos say."""
        return recordings.estimated_length(self.start, self.stop)


class JournalledPredictions:
    """The predictions for some recordings. `finish` makes them, and iterating reads them.

    The journal has the key ``part/end`` for each block, where ``end`` is the number of the frame
    after it. Once a part is finished it has the key ``part``, with what could not be read.
    """

    def __init__(
        self, journal: Journal, recordings: FrameSource, frames: FrameRange, block_length: int
    ) -> None:
        self._journal = journal
        self._frames = frames
        self._parts = list(_parts(recordings.sources, block_length))

    @property
    def problems(self) -> list[str]:
        """What could not be read."""
        lists = (json.loads(self._journal[key]) for key in self._journal if "/" not in key)
        return list(dict.fromkeys(problem for problems in lists for problem in problems))

    def frames_left(self) -> int | None:
        """About how many frames `finish` has to do, or None if a video does not say."""
        lengths = [
            frames.length_of(FrameSource([part])) if isinstance(part, Path) else len(part)
            for _, part, frames in self._unfinished()
        ]
        return None if None in lengths else sum(filter(None, lengths))

    def finish(
        self, estimator: Estimator, advance: Advance, reopen: Callable[[], Estimator], workers: int
    ) -> None:
        """Estimate what the journal lacks. A long video is shared among up to `workers` processes.

        Each of those calls `reopen` for its copy of the estimator.
        """
        for number, part, frames in self._unfinished():
            problems: list[str] = []
            turns = _turns(part, frames, estimator) if workers > 1 and estimator.fast else []
            if (count := min(workers, len(turns) // _LEAST_TURNS)) > 1:
                records = _records_by_turns(part, turns, reopen, count, advance, problems)
            else:
                records = _records(part, frames, estimator, advance, problems)
            for end, content in records:
                self._journal[f"{number}/{end}"] = content
            self._journal[str(number)] = json.dumps(problems).encode()

    def __iter__(self) -> Iterator[Prediction]:
        for key, number, _ in self._blocks():
            yield from _decode(self._journal[key], self._parts[number])

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        """The key, part and end of each block, in order."""
        for key in self._journal:
            number, _, end = key.partition("/")
            if end:
                yield key, int(number), int(end)

    def _unfinished(self) -> Iterator[tuple[int, _Part, FrameRange]]:
        """Each part that is not finished, with its number and the frames that it lacks."""
        ends = {number: end for _, number, end in self._blocks()}
        for number, part in enumerate(self._parts):
            if str(number) not in self._journal:
                yield (
                    number,
                    part,
                    replace(self._frames, start=ends.get(number, self._frames.start)),
                )


def _parts(sources: Iterable[Picture | Path], block_length: int) -> Iterator[_Part]:
    for _, group in groupby(sources, lambda source: isinstance(source, Path)):
        run = list(group)
        yield from (source for source in run if isinstance(source, Path))
        pictures = [source for source in run if isinstance(source, Picture)]
        for first in range(0, len(pictures), block_length):
            yield pictures[first : first + block_length]


def _records(
    part: _Part, frames: FrameRange, estimator: Estimator, advance: Advance, problems: list[str]
) -> Iterator[_Record]:
    """Estimate a part in this process, and add to `problems` what could not be read."""

    def counted(decoded: Iterable[Frame]) -> Iterator[Frame]:
        for frame in decoded:
            yield frame
            advance(1)

    if isinstance(part, Path):
        decoded = FrameSource([part], problems).frames(frames.start, frames.stop)
        for block in predicted_blocks(estimator, counted(decoded)):
            last = block[-1].picture
            assert isinstance(last, VideoFrame)
            yield last.frame + 1, _encode(block, part)
    else:
        decoded = FrameSource(part, problems).frames()
        yield len(part), _encode(predict_block(estimator, counted(decoded)), part)


def _turns(part: _Part, frames: FrameRange, estimator: Estimator) -> list[FrameRange]:
    """Cut a video's frames at the borders of blocks. The last turn goes on to the end."""
    length = frames.length_of(FrameSource([part])) if isinstance(part, Path) else None
    if not (length and isinstance(part, Path) and open_video(part).can_skip):
        return []
    step = max(_FRAMES_A_TURN // estimator.block_length, 1) * estimator.block_length
    borders = range((frames.start // step + 1) * step, frames.start + length, step)
    return list(map(FrameRange, [frames.start, *borders], [*borders, frames.stop]))


def _records_by_turns(
    part: _Part,
    turns: list[FrameRange],
    reopen: Callable[[], Estimator],
    workers: int,
    advance: Advance,
    problems: list[str],
) -> Iterator[_Record]:
    from mmfauna.inference.workers import in_processes

    tasks = [partial(_take_turn, part, turn) for turn in turns]
    with closing(in_processes(tasks, reopen, workers, advance)) as finished:
        for records, own_problems in finished:
            yield from records
            problems += own_problems


def _take_turn(
    part: _Part, frames: FrameRange, estimator: Estimator, advance: Advance
) -> tuple[list[_Record], list[str]]:
    problems: list[str] = []
    return list(_records(part, frames, estimator, advance, problems)), problems


def _encode(block: list[Prediction], part: _Part) -> bytes:
    """A line of JSON for the pictures, then the poses. Paths are left out, as the part has them."""
    pictures = [prediction.picture for prediction in block]
    entries: list[object]
    if isinstance(part, Path):
        frames = [picture for picture in pictures if isinstance(picture, VideoFrame)]
        entries = [((frame.frame, frame.time), frame.width, frame.height) for frame in frames]
    else:
        entries = [(part.index(picture), picture.width, picture.height) for picture in pictures]
    poses = pack_poses([prediction.animals for prediction in block])
    return json.dumps(entries).encode() + b"\n" + poses


def _decode(content: bytes, part: _Part) -> Iterator[Prediction]:
    line, _, poses = content.partition(b"\n")
    for (place, width, height), animals in zip(json.loads(line), unpack_poses(poses), strict=True):
        picture: Picture
        if isinstance(part, Path):
            number, time = place
            name = f"{part.as_posix()}/{number:06d}"
            picture = VideoFrame(part, name, (width, height), frame=number, time=time)
        else:
            picture = replace(part[place], stated_size=(width, height))
        yield Prediction(picture, animals)
