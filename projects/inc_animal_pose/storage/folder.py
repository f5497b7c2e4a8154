"""The model folder: whole steps in subfolders, and a manifest that names the current one."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from inc_animal_pose.storage.description import Description
from mmfauna_data.errors import UserError
from mmfauna_data.files import read_json, write_json
from mmfauna_data.locking import only_writer

FORMAT, VERSION = "mmfauna-pose-model", 1
_STEP = re.compile(r"step-\d+-[0-9a-f]{8}")


class ModelFolder:
    """A folder that only ever changes by the atomic replacement of its manifest."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._manifest = self.path / "model.json"

    def exists(self) -> bool:
        """Whether a step has been finished here."""
        return self._manifest.is_file()

    @contextmanager
    def reading(self) -> Iterator[Path]:
        """Yield the current step's folder, and report whatever in it makes no sense."""
        step = self.path / self._steps()[0]
        try:
            yield step
        except (UserError, OSError):
            raise
        except Exception as error:  # Its settings reach three libraries, each with its own errors.
            reason = " ".join(f"{type(error).__name__}: {error}".split())[:300]
            raise UserError(
                f"{step} is damaged, or needs a plugin that is not loaded ({reason}). Copy it "
                f"again, or go back a step with `mmfauna restore --model {self.path}`."
            ) from None

    def describe(self) -> Description:
        with self.reading() as step:
            return Description.read(step)

    def locked(self) -> AbstractContextManager[None]:
        """Be the only writer, waiting for any other."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Name a folder for the model.")
        return only_writer(self.path, self.path.resolve() / ".lock")

    @contextmanager
    def adding_step(self, index: int) -> Iterator[Path]:
        """Yield an empty folder, which becomes the current step if the block ends well."""
        with self.locked():
            kept = self._steps() if self.exists() else []
            self._remove_all_but(kept)
            step = self.path / f"step-{index}-{secrets.token_hex(4)}"
            step.mkdir()
            try:
                yield step
                self._publish([step.name, *kept[:1]])
            finally:
                self._remove_all_but(self._steps() if self.exists() else [])

    def restore(self) -> None:
        """Go back to the step before the current one. Doing so again undoes that."""
        self._steps()
        with self.locked():
            steps = self._steps()
            if len(steps) < 2:
                raise UserError(f"{self.path} has only one step, so there is none to go back to.")
            self._publish(steps[::-1])

    def _publish(self, steps: list[str]) -> None:
        write_json(self._manifest, {"format": FORMAT, "version": VERSION, "steps": steps})

    def _steps(self) -> list[str]:
        """The current step's folder, then the previous one's."""
        if not self.exists():
            raise UserError(f"{self.path} is not a model folder. Make one with `mmfauna learn`.")
        manifest = read_json(self._manifest)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise UserError(f"{self._manifest} is not MMFauna's. Choose another folder.")
        if manifest.get("version") != VERSION:
            raise UserError(
                f"{self.path} has format version {manifest.get('version')}, and this release "
                f"reads version {VERSION}. Upgrade MMFauna."
            )
        steps = manifest.get("steps")
        if not steps or not isinstance(steps, list) or not all(map(_is_step, steps)):
            raise UserError(f"{self._manifest} is damaged. Copy it again.")
        return steps

    def _remove_all_but(self, kept: list[str]) -> None:
        for child in self.path.iterdir():
            if _is_step(child.name) and child.name not in kept:
                shutil.rmtree(child, ignore_errors=True)


def _is_step(name: object) -> bool:
    return isinstance(name, str) and bool(_STEP.fullmatch(name))
