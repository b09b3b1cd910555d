"""A store in the making. It replaces what was there by one write, or leaves no trace."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfile
from typing import Any

import numpy as np

from distimpute.errors import UserError
from distimpute.locking import leaving_no_empty
from distimpute.storage import Folder, checksum
from distimpute.store.arrays import Ragged, write_arrays
from distimpute.store.manifest import STORE_MARKER, Manifest

DATA_PREFIX = "data-"


class Draft:
    """The files of a new store, kept in a folder that no manifest names yet."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._older = [
            name
            for name in folder.names()
            if name.startswith(DATA_PREFIX) and name.removeprefix(DATA_PREFIX).isdecimal()
        ]
        last = max((int(name.removeprefix(DATA_PREFIX)) for name in self._older), default=0)
        self.data = f"{DATA_PREFIX}{last + 1}"
        self._files: dict[str, dict[str, Any]] = {}
        self.published = False

    def write(self, name: str, arrays: Mapping[str, np.ndarray | Ragged]) -> None:
        self._add(name, lambda path: write_arrays(path, arrays))

    def adopt(self, name: str, source: Path) -> None:
        """Take in a file that will not change: by a hard link if possible, else by a copy."""

        def link(path: Path) -> None:
            try:
                os.link(source, path)
            except OSError:
                copyfile(source, path)

        self._add(name, link)

    def publish(self, **fields: Any) -> None:
        fields.update(data=self.data, files=dict(sorted(self._files.items())))
        Manifest(**fields).write(self._folder)
        self.published = True
        for name in self._older:
            self._folder.remove(name)

    def _add(self, name: str, make: Callable[[Path], None]) -> None:
        with (self._folder / self.data).writing(name) as path:
            make(path)
            self._files[name] = {"bytes": path.stat().st_size, "checksum": checksum(path)}


@contextmanager
def drafting(folder: Folder) -> Iterator[Draft]:
    folder.claim(STORE_MARKER)
    was_ours = folder.exists(STORE_MARKER)
    with leaving_no_empty(folder):
        folder.write_bytes(STORE_MARKER, b"")
        draft = Draft(folder)
        try:
            yield draft
        finally:
            if not draft.published:
                with suppress(UserError):
                    folder.remove(draft.data)
                    if not was_ours:
                        folder.remove(STORE_MARKER)
