"""Predictions drawn on their images and videos."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmfauna.results import Pose
from mmfauna_data import images, video
from mmfauna_data.drawing import draw_poses
from mmfauna_data.errors import UserError
from mmfauna_data.frames import Frame, FrameSource
from mmfauna_data.labels import Picture, Skeleton
from mmfauna_data.paths import mirrored, refuse_overwrite, safe_name
from mmfauna_data.pictures import VideoFrame


class Renderer(ExitStack):
    """Draws frames as they come. Leaving it as a context finishes the last video.

    `target` is a video, which gets every frame; an image, for a single one; or a folder, which
    gets an image for each image and an MP4 for each video, in the inputs' own folder tree.
    """

    def __init__(self, target: Path, footage: FrameSource, inputs: list[Path]) -> None:
        super().__init__()
        self._paths = _output_paths(target, footage)
        refuse_overwrite(self._paths.values(), inputs)
        self._video: tuple[Path, Callable[[NDArray[np.uint8]], None]] | None = None

    def draw(self, frame: Frame, animals: list[Pose], skeleton: Skeleton, min_score: float) -> None:
        pixels = draw_poses(
            frame.pixels,
            skeleton,
            [animal.keypoints for animal in animals],
            [animal.scores for animal in animals],
            [animal.box for animal in animals],
            [f"{animal.species} {animal.identity or ''}".strip() for animal in animals],
            min_score,
        )
        source = frame.picture if frame.picture in self._paths else frame.picture.path
        path = self._paths[source]
        if path.suffix.lower() in images.SUFFIXES:
            images.write_image(path, pixels)
            return
        if self._video is None or self._video[0] != path:
            self.close()
            rate = video.Video(source).rate if isinstance(source, Path) else video.DEFAULT_RATE
            self._video = path, self.enter_context(video.writing_video(path, rate))
        self._video[1](pixels)


def _output_paths(target: Path, footage: FrameSource) -> dict[Picture | Path, Path]:
    suffix = "" if target.is_dir() else target.suffix.lower()
    one_image = len(footage.sources) == 1 and isinstance(footage.sources[0], Picture)
    if suffix in video.WRITTEN_SUFFIXES or (suffix in images.SUFFIXES and one_image):
        return dict.fromkeys(footage.sources, target)
    if suffix in video.SUFFIXES | images.SUFFIXES or target.is_file():
        raise UserError(f"These frames can't be drawn into {target}. Name a folder or an .mp4.")
    places = mirrored(footage.paths, target)
    return {s: _output(s, places[s if isinstance(s, Path) else s.path]) for s in footage.sources}


def _output(source: Picture | Path, path: Path) -> Path:
    """A changed format adds its suffix, so that a.avi and a.mov stay apart."""
    if isinstance(source, VideoFrame):
        dataset = (source.dataset or "frame").replace("/", "_")
        return path / f"{safe_name(dataset)}_{source.frame:06d}.jpg"
    kept, added = ({".mp4"}, ".mp4") if isinstance(source, Path) else (images.SUFFIXES, ".jpg")
    return path if path.suffix.lower() in kept else path.with_name(path.name + added)
