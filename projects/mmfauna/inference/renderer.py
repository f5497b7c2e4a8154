"""Predictions drawn on their images and videos."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna.inference.overlay import Overlay, line_height
from mmfauna.results import Prediction, Results
from mmfauna_data import drawing, images, video
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, FrameSource
from mmfauna_data.outputs import check_outputs, writing_output
from mmfauna_data.paths import mirrored, safe_name
from mmfauna_data.pictures import Picture, VideoFrame, read_pictures
from mmfauna_data.progress import progress
from mmfauna_data.video_writer import WRITTEN_SUFFIXES, writing_video

_PICTURES_AT_ONCE = 16
_Drawn = tuple[Picture, NDArray[np.uint8]]


class Renderer:
    """Draws results on their recordings. Making one checks that its `paths` can be written.

    `target` is a video, which gets every frame; an image, for a single one; or a folder, which
    gets an image for each image and an MP4 for each video, in the inputs' own folder tree.
    """

    def __init__(self, target: Path, recordings: FrameSource, inputs: list[Path]) -> None:
        self._outputs = _output_paths(target, recordings)
        self.paths = list(dict.fromkeys(self._outputs.values()))
        check_outputs(self.paths, inputs)

    def render(self, results: Results) -> None:
        """Read the frames of `results` again, and write them with their poses and a legend."""
        drawn = progress(self._drawn(results), "Drawing", len(results))
        for path, run in groupby(drawn, lambda entry: self._outputs[self._source(entry[0])]):
            with writing_output(path) as partial:
                self._write(run, partial)

    def _write(self, drawn: Iterator[_Drawn], path: Path) -> None:
        first = next(drawn)
        if path.suffix.lower() in images.SUFFIXES:
            images.write_image(path, first[1])
            return
        source = self._source(first[0])
        clip = video.open_video(source) if isinstance(source, Path) else None
        writer = writing_video(path, clip.rate, clip.pixel_aspect) if clip else writing_video(path)
        with writer as add:
            for picture, pixels in chain([first], drawn):
                add(pixels, picture.time if clip and isinstance(picture, VideoFrame) else None)

    def _source(self, picture: Picture) -> Picture | Path:
        """The picture, if it was given by itself, and else its video."""
        return picture if picture in self._outputs else picture.path

    def _drawn(self, results: Results) -> Iterator[_Drawn]:
        overlay = Overlay(results)
        names: dict[Path, dict[int, str]] = defaultdict(dict)
        for prediction in results:
            for pose in prediction.animals:
                if pose.identity:
                    names[prediction.picture.path][pose.identity] = overlay.name_of(pose)

        for path, run in groupby(results, lambda p: p.picture.path):
            legend = None
            for count, (prediction, frame) in enumerate(self._with_frames(path, run)):
                canvas, picture = np.array(frame.pixels, order="C"), frame.picture
                if count == 0:
                    own = {pose.species for pose in prediction.animals}
                    species = results.species if names[path] else sorted(own)
                    legend = overlay.legend(canvas, species, dict(sorted(names[path].items())))
                if legend is not None:
                    drawing.paste(canvas, legend, 0, canvas.shape[0])
                    if isinstance(picture, VideoFrame):
                        number = drawing.text_plate(f"frame {picture.frame}", line_height(canvas))
                        drawing.paste(canvas, number, 0, 0)
                overlay.draw(canvas, prediction.animals)
                yield picture, canvas

    def _with_frames(
        self, path: Path, predictions: Iterable[Prediction]
    ) -> Iterator[tuple[Prediction, Frame]]:
        """The predictions for one file, each with its frame."""
        frames, remaining = None, iter(predictions)
        if path not in self._outputs:
            while batch := list(islice(remaining, _PICTURES_AT_ONCE)):
                pixels = dict(read_pictures(prediction.picture for prediction in batch))
                yield from ((p, Frame(p.picture, pixels[p.picture])) for p in batch)
        for prediction in remaining:
            assert isinstance(prediction.picture, VideoFrame)
            number = prediction.picture.frame
            frames = frames or FrameSource([path]).frames(number)
            frame = next((frame for frame in frames if frame.number == number), None)
            if frame is None:
                raise UserError(f"Frame {number} of {path} can no longer be read. Run this again.")
            yield prediction, frame


def _output_paths(target: Path, recordings: FrameSource) -> dict[Picture | Path, Path]:
    suffix = "" if target.is_dir() else target.suffix.lower()
    one_image = len(recordings.sources) == 1 and isinstance(recordings.sources[0], Picture)
    if suffix in WRITTEN_SUFFIXES or (suffix in images.SUFFIXES and one_image):
        return dict.fromkeys(recordings.sources, target)
    # Only a suffix such as that of "take.2" or "2025.01.31" may be part of a new folder's name.
    if suffix[1:].isalpha() or suffix in video.SUFFIXES | {".h5"} or target.is_file():
        raise UserError(f"These frames can't be drawn into {target}. Name a folder or an .mp4.")
    places = mirrored(recordings.paths, target)
    return {s: _output(s, places[s if isinstance(s, Path) else s.path]) for s in recordings.sources}


def _output(source: Picture | Path, path: Path) -> Path:
    """A changed format adds its suffix, so that a.avi and a.mov stay apart."""
    if isinstance(source, VideoFrame):
        dataset = (source.dataset or "frame").replace("/", "_")
        return path / f"{safe_name(dataset)}_{source.frame:06d}.jpg"
    kept, added = ({".mp4"}, ".mp4") if isinstance(source, Path) else (images.SUFFIXES, ".jpg")
    return path if path.suffix.lower() in kept else path.with_name(path.name + added)
