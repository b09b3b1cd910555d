"""Private temporary space that goes when its process does, however that process ends.

Each process works in a folder of its own and holds a lock beside it. The system releases the
lock of a killed process, which is how the next one knows that the folder may be removed.
"""

import atexit
import getpass
import os
import secrets
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from distimpute.errors import UserError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_starting = threading.Lock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty folder that only this user can read, and remove it afterwards."""
    path = Path(tempfile.mkdtemp(dir=process_folder()))
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def process_folder() -> Path:
    """This process's folder. Its siblings belong to the user's other running jobs."""
    with _starting:
        return _start()


def file_lock(path: Path) -> "BaseFileLock":
    """A lock between processes, which any thread may release."""
    from filelock import FileLock

    return FileLock(path, thread_local=False)


@cache
def _start() -> Path:
    root = _private_root()
    for other in root.iterdir():
        if other.is_dir():
            with suppress(OSError):  # A timeout is one: its owner is alive.
                _remove(other, file_lock(other.with_suffix(".lock")).acquire(timeout=0).lock)
    folder = root / secrets.token_hex(8)
    lock = file_lock(folder.with_suffix(".lock"))
    lock.acquire()
    folder.mkdir()
    atexit.register(_remove, folder, lock)
    return folder


def _remove(folder: Path, lock: "BaseFileLock") -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        folder.with_suffix(".lock").unlink()


def _private_root() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    root = Path(tempfile.gettempdir()) / f"distimpute-{user}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if isinstance(user, int) and (status.st_uid != user or not stat.S_ISDIR(status.st_mode)):
        raise UserError(
            f"{root} is where scratch files go, but it is not a folder of yours.\n"
            "Remove it, or set TMPDIR to another place."
        )
    return root
