"""One job at a time in a folder. A killed job's hold ends by itself."""

import _thread
import itertools
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from distimpute.errors import UserError
from distimpute.scratch import file_lock
from distimpute.storage import LOCK_PREFIX, Folder
from distimpute.telemetry import Notice, emit

HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 15.0


@contextmanager
def occupying(folder: Folder) -> Iterator[None]:
    """Hold a folder, or refuse. A folder made for this goes again if it stays empty."""
    with leaving_no_empty(folder), _locked(folder) if folder.is_local else _leased(folder):
        yield


@contextmanager
def leaving_no_empty(folder: Folder) -> Iterator[None]:
    """Remove the folder and its parents afterwards, as far as they are new and still empty."""
    path = Path(folder.location)
    places = [path, *path.parents] if folder.is_local else []
    new = list(itertools.takewhile(lambda place: not place.exists(), places))
    try:
        yield
    finally:
        with suppress(OSError):
            for place in new:
                place.rmdir()


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    path = Path(folder.location, LOCK_PREFIX)
    lock = file_lock(path)
    with folder.explained("write in"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            raise _busy(folder) from None
    try:
        yield
    finally:
        with suppress(OSError):  # While it is held: whoever has it open then starts again.
            path.unlink()
        lock.release()


@contextmanager
def _leased(folder: Folder) -> Iterator[None]:
    """Object stores have no locks. Each job writes a lease, and then looks for those of others.

    A lease is rewritten for as long as its job lives. One that stays the same is removed, and a
    job that finds its own removed stops. No two clocks are compared.
    """
    own = f"{LOCK_PREFIX}-{secrets.token_hex(8)}"
    done, lost = threading.Event(), threading.Event()

    def keep_alive() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(UserError):
                if not folder.exists(own):
                    lost.set()
                    _thread.interrupt_main()
                    return
                folder.write_bytes(own, secrets.token_bytes(8))

    folder.write_bytes(own, b"")
    heart = threading.Thread(target=keep_alive, daemon=True)
    heart.start()
    try:
        names = folder.names(hidden=True)
        _outwait(folder, [name for name in names if name.startswith(LOCK_PREFIX) and name != own])
        yield
    except KeyboardInterrupt:
        if lost.is_set():
            raise _busy(folder) from None
        raise
    finally:
        done.set()
        heart.join()
        with suppress(UserError):
            folder.remove(own)


def _outwait(folder: Folder, leases: list[str]) -> None:
    def read() -> set[tuple[str, bytes]]:
        return {(name, folder.read_bytes(name)) for name in leases if folder.exists(name)}

    first, deadline = read(), time.monotonic() + SILENCE_SECONDS
    if first:
        emit(Notice(f"Another job has been in {folder}. Waiting to see whether it still runs."))
    while (now := read()) and time.monotonic() < deadline:
        if not now <= first:
            raise _busy(folder)
        time.sleep(HEARTBEAT_SECONDS / 4)
    for name in leases:
        folder.remove(name)


def _busy(folder: Folder) -> UserError:
    return UserError(
        f"another job is working in {folder}.\nWait for it to end, or choose another folder."
    )
