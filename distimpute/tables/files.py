"""Which files a location names, and in which format they are."""

import io
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from distimpute.errors import UserError
from distimpute.storage import Folder, Location, split


class Format(StrEnum):
    TEXT = "text"
    PARQUET = "Parquet"
    ARROW = "Arrow"
    JSON = "JSON"
    EXCEL = "Excel"


_SUFFIXES = {
    Format.TEXT: ".csv .tsv .tab .txt .dat",
    Format.PARQUET: ".parquet .pq",
    Format.ARROW: ".arrow .arrows .feather .ipc",
    Format.JSON: ".jsonl .ndjson .json",
    Format.EXCEL: ".xlsx .xlsm .xlsb .xls .ods",
}
FORMATS = {suffix: format for format, listed in _SUFFIXES.items() for suffix in listed.split()}
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"
_SIGNATURES = {b"PAR1": Format.PARQUET, b"ARROW1": Format.ARROW, b'{"': Format.JSON}
_UNREAD = {
    b"PK\x03\x04": "It is a zip archive: unpack it.",
    b"\xfd7zXZ": "It is compressed by xz: unpack it, or use gzip.",
    b"\x93NUMPY": "It is a NumPy array: load it, and call distimpute.impute in Python.",
}


def endings(name: str) -> tuple[str, str]:
    """A name's format suffix and its compression suffix: `a.CSV.gz` has `.csv` and `.gz`."""
    path = PurePosixPath(name.lower())
    if path.suffix in COMPRESSIONS:
        return PurePosixPath(path.stem).suffix, path.suffix
    return path.suffix, ""


@dataclass(frozen=True)
class File:
    """One file of a table."""

    folder: Folder
    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def path(self) -> Path:
        return self.folder.fetch(self.name)

    def open(self) -> pa.NativeFile:
        """The file's bytes, decompressed."""
        return pa.input_stream(self.path, compression=COMPRESSIONS.get(endings(self.name)[1]))

    def open_text(self, encoding: str) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.open(), encoding=encoding, newline="")

    def partition(self, table: Location) -> dict[str, str | None]:
        """The cells that a partitioned table keeps in folder names, such as `year=2024`."""
        below = str(self.folder).removeprefix(str(split(table)[0]))
        steps = (unquote(step).partition("=") for step in below.replace("\\", "/").split("/"))
        return {name: None if cell == _HIVE_GAP else cell for name, mark, cell in steps if mark}

    @property
    def format(self) -> Format:
        if known := FORMATS.get(endings(self.name)[0]):
            return known
        with self.open() as stream:
            start = stream.read(8)
        for magic, cure in _UNREAD.items():
            if start.startswith(magic):
                raise UserError(f"{self} is not in a format that distimpute reads.\n{cure}")
        found = (format for magic, format in _SIGNATURES.items() if start.startswith(magic))
        return next(found, Format.TEXT)


def find_files(location: Location) -> list[File]:
    """The file at a location, or the parts in a folder or matched by a glob, by name."""
    folder, name = split(location)
    if folder.size(name) is not None:
        return [File(folder, name)]
    if folder.exists(name):
        parts = _parts_below(folder / name)
        if not parts:
            raise UserError(
                f"{folder / name} is neither a regular file nor a folder with table files.\n"
                "Name a file, or a glob. Save what a pipe gives to a file first."
            )
        return parts
    parts = [part for match in _matches(folder, name) for part in _parts_of(match)]
    if not parts:
        raise UserError(f"{folder / name} does not exist.\nCheck the path.")
    return parts


def _matches(folder: Folder, pattern: str) -> list[File]:
    """What the pattern matches in a folder whose own path may hold patterns too."""
    folders = [folder]
    if not folder.exists() and set(str(folder)) & set("*?["):
        folders = [match.folder / match.name for match in _matches(*split(folder.location))]
    return [
        File(each, name)
        for each in folders
        for name in each.names()
        if fnmatchcase(name, pattern) and _is_part(name)
    ]


def _parts_of(entry: File) -> list[File]:
    is_file = entry.folder.size(entry.name) is not None
    return [entry] if is_file else _parts_below(entry.folder / entry.name)


def _parts_below(folder: Folder) -> list[File]:
    entries = [File(folder, name) for name in folder.names() if _is_part(name)]
    return [part for entry in entries for part in _parts_of(entry)]


def _is_part(name: str) -> bool:
    """Writers mark their bookkeeping (_SUCCESS, .crc files) by the first letter."""
    return not name.startswith(("_", "."))
