"""The model folder: numbered steps that share their files. Opening it loads no torch."""

import hashlib
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from inc_animal_pose.storage.manifest import FORMAT_1_STEP, STORE, STORED_NAME, Manifest, StoredStep
from inc_animal_pose.storage.network import PHOTO, Network, files_in
from mmfauna_data.errors import UserError
from mmfauna_data.files import replacing
from mmfauna_data.locking import only_writer


class ModelFolder:
    """A folder that only ever changes by the atomic replacement of its manifest.

    A stored file is named by a digest of its content, so what steps have in common is stored once.
    A folder of format 1 is read as it is, and converted by the first change to it.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._manifest = self.path / "model.json"

    def exists(self) -> bool:
        """Whether a step has been finished here."""
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        if not self.exists():
            raise UserError(f"{self.path} is not a model folder. Make one with `mmfauna learn`.")
        return Manifest.read(self._manifest)

    def networks(self) -> dict[str, Network]:
        """The networks of the current step, by name."""
        manifest = self.manifest()
        networks = manifest.steps[manifest.current].networks
        return {name: Network(name, files, self.path) for name, files in networks.items()}

    def network(self, name: str = PHOTO) -> Network:
        networks = self.networks()
        if name not in networks:
            raise UserError(f"{self.path} has no {name} network. It has: {', '.join(networks)}.")
        return networks[name]

    def locked(self) -> AbstractContextManager[None]:
        """Be the only writer, waiting for any other."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Name a folder for the model.")
        return only_writer(self.path, self.path.resolve() / ".lock")

    def next_number(self) -> int:
        """The number that the next step will get, while the folder is `locked`."""
        return self.manifest().latest + 1 if self.exists() else 0

    def add_step(self, change: str, networks: Collection[Network]) -> None:
        """Make a new current step of `networks`, and copy in those of their files that are new."""
        step = StoredStep(change, {network.name: network.files for network in networks})
        with self.locked():
            number = self.next_number()
            if self.exists():
                old = self.manifest()
                self._commit(Manifest({**old.steps, number: step}, number, old.current, number))
            else:
                self._commit(Manifest({number: step}, number, None, number))

    def restore(self, number: int | None = None) -> None:
        """Make step `number` the current one. By default, the one that was current before."""
        self.manifest()  # Locking would create a folder that does not exist.
        with self.locked():
            old = self.manifest()
            if number is None and len(old.steps) == 1:
                raise UserError(f"{self.path} has only one step, so there is none to go back to.")
            if number is None:
                others = old.steps.keys() - {old.current}
                number = max(others) if old.previous is None else old.previous
            self._require(old, [number])
            if number != old.current:
                self._commit(replace(old, current=number, previous=old.current))

    def prune(self, numbers: Collection[int]) -> None:
        """Delete steps for good, with the files that no other step uses."""
        with self.locked():
            old = self.manifest()
            self._require(old, numbers)
            if old.current in numbers:
                raise UserError(
                    f"Step {old.current} is the current one of {self.path}. Restore another first."
                )
            steps = {number: step for number, step in old.steps.items() if number not in numbers}
            self._commit(replace(old, steps=steps))

    def _require(self, manifest: Manifest, numbers: Collection[int]) -> None:
        if absent := set(numbers) - manifest.steps.keys():
            kept = ", ".join(map(str, sorted(manifest.steps)))
            raise UserError(f"{self.path} has no step {min(absent)}. Its steps are: {kept}.")

    def _commit(self, manifest: Manifest) -> None:
        """Store the files that `manifest` names, publish it, and delete those that are unused."""
        store = cache(self._store)

        def stored(step: StoredStep) -> StoredStep:
            networks = {
                network: {name: store(file) for name, file in files.items()}
                for network, files in step.networks.items()
            }
            return replace(step, networks=networks)

        self._remove_unused()
        try:
            steps = {number: stored(step) for number, step in manifest.steps.items()}
            replace(manifest, steps=steps).write(self._manifest)
        finally:
            self._remove_unused()

    def _store(self, source: Path) -> Path:
        """Copy a file or a folder of files into the store, unless it is there. Return its path."""
        if source.parent == self.path / STORE:
            return source
        name, digest = Path(re.sub(r"[^\w.]", "_", source.name)), _digest(source)
        target = self.path / STORE / f"{name.name.partition('.')[0]}-{digest}{name.suffix}"
        if not target.exists() or _digest(target) != digest:
            for part, file in _contents(source).items():
                with replacing(target / part) as partial:
                    shutil.copyfile(file, partial)
        return target

    def _remove_unused(self) -> None:
        """Delete what a prune, a conversion or a killed run has left. Other files are not ours."""
        steps = self.manifest().steps.values() if self.exists() else ()
        used = {
            file for step in steps for files in step.networks.values() for file in files.values()
        }
        used |= {file.parent for file in used}
        ours = [path for path in self.path.iterdir() if FORMAT_1_STEP.fullmatch(path.name)]
        for path in (self.path / STORE).glob("*"):
            if STORED_NAME.fullmatch(path.name) or path.name.startswith(".partial-"):
                ours.append(path)
        for path in set(ours) - used:
            with suppress(OSError):  # Windows keeps a file that is open. The next change retries.
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _contents(path: Path) -> Mapping[str, Path]:
    """The files of a folder by name, or a single file under the empty name."""
    return files_in(path) if path.is_dir() else {"": path}


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for name, file in _contents(path).items():
        digest.update(name.encode())
        with file.open("rb") as opened:
            while block := opened.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:16]
