"""What can be refused before any work is done."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pyarrow.parquet as pq

from distimpute.errors import UserError
from distimpute.jobs.options import Writing, format_size
from distimpute.storage import Folder
from distimpute.store import Store
from distimpute.tables.files import File, Format, find_files
from distimpute.tables.outputs import Output, check_output

STORED_BYTES_PER_EDGE = 4
SCRATCH_BYTES_PER_EDGE = 24
TEXT_BYTES_PER_EDGE = 64


def outputs_of(output: str | None, writing: Writing, embeddings: str | None = None) -> list[str]:
    """Every file or folder of parts that a job writes for its user."""
    outputs = [output, writing.mask_output, embeddings]
    if output is not None and writing.intervals is not None:
        outputs.append(Output(output).companion("intervals").location)
    return [each for each in outputs if each is not None]


def check_outputs(outputs: Sequence[str], inputs: Sequence[str], work: Folder) -> None:
    """Refuse outputs that would harm an input, each other or the work folder."""
    for index, output in enumerate(outputs):
        check_output(output, inputs)
        check_apart(Folder(output), outputs[:index], "another output")
        if _lies_in(work, Folder(output)):
            raise UserError(
                f"the work folder {work} lies in the output.\nChoose another with --work."
            )
    check_apart(work, inputs, "an input", may_hold=True)


def check_apart(place: Folder, others: Sequence[str], role: str, may_hold: bool = False) -> None:
    for other in map(Folder, others):
        if _lies_in(place, other) or (not may_hold and _lies_in(other, place)):
            raise UserError(
                f"{place} is, holds or lies in {role} ({other}).\nChoose a path of its own."
            )


def check_rows_fit(outputs: Sequence[str], store: Store, writing: Writing) -> None:
    """Refuse, before training, a format that cannot hold the table."""
    rows = store.nodes if writing.add_nodes else store.notes["rows"]
    for output in outputs:
        Output(output).check_size(rows, len({column.name for column in store.columns}))


def check_space(nodes: str, edges: str, store: Folder) -> None:
    """Refuse a job that cannot fit on the disks. The sizes are those that any such job needs."""
    rows = sum(map(_unpacked_bytes, find_files(nodes)))
    count = sum(map(_edge_count, find_files(edges)))
    needs = {Path(tempfile.gettempdir()): rows + SCRATCH_BYTES_PER_EDGE * count}
    if store.is_local:
        needs[Path(store.location)] = rows + STORED_BYTES_PER_EDGE * count
    by_disk: Counter[int] = Counter()
    for (path, size), purpose in zip(needs.items(), ("scratch files", "the store"), strict=False):
        present = next(place for place in (path, *path.parents) if place.exists())
        disk, free = present.stat().st_dev, shutil.disk_usage(present).free
        by_disk[disk] += size
        if by_disk[disk] > free:
            raise UserError(
                f"the disk of {present}, which is to hold {purpose}, has {format_size(free)} "
                f"free, and this job needs at least {format_size(by_disk[disk])} there.\n"
                "Free some space, or move scratch files with TMPDIR and the store with --work."
            )


def _unpacked_bytes(file: File) -> int:
    if (metadata := _parquet_metadata(file)) is None:
        return file.path.stat().st_size // 2
    return sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))


def _edge_count(file: File) -> int:
    if (metadata := _parquet_metadata(file)) is None:
        return file.path.stat().st_size // TEXT_BYTES_PER_EDGE
    return int(metadata.num_rows)


def _parquet_metadata(file: File) -> pq.FileMetaData | None:
    try:
        return pq.read_metadata(file.path) if file.format is Format.PARQUET else None
    except (ValueError, OSError):  # Reading it will say what is wrong with it.
        return None


def _lies_in(inner: Folder, outer: Folder) -> bool:
    first, second = (
        Path(folder.location).resolve().as_posix() if folder.is_local else str(folder)
        for folder in (inner, outer)
    )
    return f"{first}/".startswith(f"{second}/")
