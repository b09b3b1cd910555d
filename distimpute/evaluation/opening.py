"""What `evaluate` works on: its data as a store, and a folder for all that it writes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from distimpute.errors import UserError
from distimpute.evaluation import datasets
from distimpute.evaluation.tasks import stored
from distimpute.locking import occupying
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, split
from distimpute.store import MANIFEST_FILE, Store
from distimpute.tables import TableOptions, fingerprint, ingest

WORK_MARKER = ".distimpute-evaluate"


def check_export(export: str, inputs: list[str]) -> None:
    for name in inputs:
        if split(name)[0].location == Folder(export).location:
            raise UserError(f"--export would write over {Folder(name)}.\nChoose another folder.")


@contextmanager
def work_folder(work: str | None) -> Iterator[Folder]:
    """The folder that was asked for, or else a scratch folder."""
    with scratch_folder() as scratch:
        try:
            yield Folder(work or scratch)
        except UserError as error:
            if str(scratch) not in str(error):
                raise
            raise UserError(f"{error}\nThat is a scratch folder: --work chooses another.") from None


@contextmanager
def claimed(folder: Folder) -> Iterator[None]:
    folder.claim(WORK_MARKER)
    folder.write_bytes(WORK_MARKER, b"")
    with occupying(folder):
        yield


def open_data(
    source: str,
    edges: str | None,
    tables: TableOptions,
    data: str | None,
    work: Folder,
    on_worker: Callable[[Callable[[], Store]], Store],
) -> Store:
    """A store, a data set by its name, or with `edges` a node table.

    Args:
        data: where the raw files of data sets are.
        on_worker: runs the ingest of tables.
    """
    if edges is not None:

        def write() -> Store:
            place = work / f"tables-{fingerprint(source, edges, tables)[:16]}"
            return stored(place, lambda at: ingest(source, edges, at, tables))

        return on_worker(write)
    if replace(tables, label=None) != TableOptions():
        raise UserError(
            f"options for tables do not apply to {Folder(source)}, which is not one.\n"
            "Give them to `distimpute ingest`, or pass NODES and EDGES here."
        )
    place = Folder(source)
    if datasets.is_dataset(source) and not place.exists(MANIFEST_FILE):
        store = datasets.load_dataset(source, work.location, data)
    elif place.size() is not None:
        raise UserError(f"{place} is a file, not a store.\nPass its edge list after it.")
    elif not place.exists():
        raise UserError(
            f"{place} does not exist.\nPass a store, a node table and its edge list, "
            f"or one of {', '.join(datasets.NAMES)} or tu:NAME."
        )
    else:
        store = Store(place)
    label = store.notes.get("label")
    if tables.label is not None and label not in (None, tables.label):
        raise UserError(f"the labels of {source} are not {tables.label!r}.\nPass --label {label}.")
    return store
