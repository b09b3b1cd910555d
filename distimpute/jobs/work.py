"""The work folder: a store and a run for each job, named by what the job is and not by where."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from distimpute.errors import UserError
from distimpute.locking import leaving_no_empty, occupying
from distimpute.storage import Folder, Location, split
from distimpute.training.run import RUN_FILE

WORK_MARKER = ".distimpute-work"
RUN_PREFIX = "run-"
STORE_PREFIX = "store-"
KEY_CHARACTERS = 16


@dataclass(frozen=True)
class Places:
    store: Folder
    run: Folder


def work_folder(work: Location | None, output: Location) -> Folder:
    """The folder that was asked for, or by default `OUTPUT.distimpute`."""
    parent, name = split(output)
    return Folder(work) if work is not None else parent / f"{name}.distimpute"


@contextmanager
def working(work: Folder, fingerprint: str) -> Iterator[Places]:
    """Hold one job's places. Its store stays only if the job ends with a run to resume."""
    places = _places(work, fingerprint[:KEY_CHARACTERS])
    with _marked(work):
        with occupying(places.run):
            try:
                yield places
            except UserError:
                if not places.run.exists(RUN_FILE):
                    places.store.remove()
                raise
            places.store.remove()
        _remove_abandoned_stores(work)


def find_run(location: Location) -> Folder:
    """A run's folder, given either it or a work folder that holds no other."""
    folder = Folder(location)
    if not folder.exists(WORK_MARKER):
        return folder
    runs = [name for name in folder.names() if name.startswith(RUN_PREFIX)]
    if len(runs) > 1:
        raise UserError(
            f"{folder} holds {len(runs)} runs: {', '.join(runs)}.\n"
            f"Name one, such as {folder / runs[0]}."
        )
    return folder / runs[0] if runs else folder


@contextmanager
def _marked(work: Folder) -> Iterator[None]:
    work.claim(WORK_MARKER)
    with leaving_no_empty(work):
        work.write_bytes(WORK_MARKER, b"")
        try:
            yield
        finally:
            with suppress(UserError):
                if work.names() == [WORK_MARKER]:
                    work.remove(WORK_MARKER)


def _places(work: Folder, key: str) -> Places:
    return Places(work / f"{STORE_PREFIX}{key}", work / f"{RUN_PREFIX}{key}")


def _remove_abandoned_stores(work: Folder) -> None:
    """A store is a copy of the user's table, and is quickly made again if its job comes back."""
    for name in work.names():
        if name.startswith(STORE_PREFIX):
            places = _places(work, name.removeprefix(STORE_PREFIX))
            with suppress(UserError), occupying(places.run):
                places.store.remove()
