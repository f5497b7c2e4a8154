"""The files that ``detect`` reads and writes, checked before it starts."""

from collections.abc import Sequence
from pathlib import Path

from mmfauna_data.errors import UserError
from mmfauna_data.frames import FrameSource, Inputs, as_paths
from mmfauna_data.images import SUFFIXES, find_images
from mmfauna_data.outputs import check_outputs, is_output_within
from mmfauna_data.paths import files_below, mirrored


class DetectFiles:
    """Finds the inputs, and refuses outputs that would replace anything but our own results.

    A folder gives its images only. A video is read only where it is named, as it takes far longer.
    """

    def __init__(
        self,
        inputs: Inputs,
        models: Sequence[Path],
        out: str | Path | None,
        render: str | Path | None,
        draw_model: str | Path | None,
    ) -> None:
        self.out = Path(out) if out else None
        self.draw_model = Path(draw_model) if draw_model else None
        self._render = Path(render) if render else None
        if self.out and self.out.suffix.lower() != ".json":
            raise UserError(f"{out} is not a .json file. End --out in .json.")
        if self.draw_model and self.draw_model.suffix.lower() not in SUFFIXES:
            raise UserError(f"{draw_model} is not an image name. End --draw-model in .png or .jpg.")

        named = as_paths(inputs)
        drawings = [self._render, self.draw_model]  # An earlier run's may lie among the inputs.
        paths = [path for path in find_images(named) if not is_output_within(path, drawings)]
        if not paths:
            where = f"in {named[0]}" if named else "to work on"
            raise UserError(f"There are no images {where}. Name images, their folder, or videos.")
        self.source = FrameSource.find(paths)
        self._renders = mirrored(self.source.paths, self._render) if self._render else {}
        check_outputs([self.out, self.draw_model, *self._render_files()], [*paths, *models])

    def render_path(self, path: Path, frame: int | None) -> Path | None:
        """Where to draw an image or a video's frame. A video's go in a folder of its name."""
        target = self._renders.get(path)
        if target is None:
            return None
        if frame is not None:
            return target / f"{frame:06d}.jpg"
        is_image_name = target.suffix.lower() in SUFFIXES
        return target if is_image_name else target.with_name(f"{target.name}.png")

    def _render_files(self) -> list[Path | None]:
        """Every image's drawing, and the files that a video's drawings could replace."""
        if not self._render:
            return []
        files: list[Path | None] = []
        for source in self.source.sources:
            if isinstance(source, Path):
                folder = self._renders[source]
                files += files_below(folder, {".jpg"}) or [self.render_path(source, 0)]
            else:
                files.append(self.render_path(source.path, None))
        return files
