"""Folders on a local disk or on anything `pyarrow.fs` opens, whose files appear whole."""

import ctypes
import errno
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import xxhash

from distimpute.errors import UserError
from distimpute.scratch import file_lock, process_folder, scratch_folder

Location = str | os.PathLike[str]

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_PARTIAL = ".partial-"
LOCK_PREFIX = ".distimpute-lock"
NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_CHUNK_BYTES = 1 << 23
_STARTED = time.time()


class Folder:
    """A directory, or a prefix on an object store. It need not exist yet.

    `location` opens it again anywhere, and may hold credentials; `str()` never does.
    """

    def __init__(self, location: "Location | Folder") -> None:
        text = location.location if isinstance(location, Folder) else os.fspath(location)
        if text.startswith("file://"):
            text = url2pathname(urlsplit(text).path)
        self.is_local: bool = not _URI.match(text)
        if self.is_local:
            self.location: str = str(Path(text).expanduser().absolute())
        else:
            path, mark, query = text.partition("?")
            self.location = path.rstrip("/") + mark + query

    def __str__(self) -> str:
        return redact(self.location)

    def __repr__(self) -> str:
        return f"Folder({str(self)!r})"

    def __reduce__(self) -> tuple[type["Folder"], tuple[str]]:
        return Folder, (self.location,)

    def __truediv__(self, name: str) -> "Folder":
        if self.is_local:
            return Folder(Path(self.location, name))
        path, mark, query = self.location.partition("?")
        child = Folder(f"{path}/{name}{mark}{query}")
        if "_remote" in self.__dict__:
            child._remote = self._remote[0], self._key(name).rstrip("/")
        return child

    def exists(self, name: str = "") -> bool:
        if self.is_local:
            return Path(self.location, name).exists()
        return bool(self._info(name).type.name != "NotFound")

    def size(self, name: str = "") -> int | None:
        """The bytes in a file, or None if there is no file of that name."""
        if self.is_local:
            path = Path(self.location, name)
            return path.stat().st_size if path.is_file() else None
        info = self._info(name)
        return info.size if info.is_file else None

    def names(self, hidden: bool = False) -> list[str]:
        """The files and folders directly inside, sorted; none if the folder does not exist.

        Args:
            hidden: also list locks, and files that are still being written.
        """
        with self.explained("list"):
            if self.is_local:
                path = Path(self.location)
                found = [child.name for child in path.iterdir()] if path.is_dir() else []
            else:
                from pyarrow.fs import FileSelector

                selector = FileSelector(self._key(""), allow_not_found=True)
                found = [info.base_name for info in self._remote[0].get_file_info(selector)]
        return sorted(
            name for name in found if hidden or not name.startswith((_PARTIAL, LOCK_PREFIX))
        )

    def read_bytes(self, name: str) -> bytes:
        with self.explained("read", name):
            if self.is_local:
                return Path(self.location, name).read_bytes()
            with self._remote[0].open_input_file(self._key(name)) as source:
                return bytes(source.read())

    def write_bytes(self, name: str, data: bytes) -> None:
        with self.writing(name) as path:
            path.write_bytes(data)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a local path, with the name's suffix, to be published whole on success."""
        with self.explained("write", name):
            if self.is_local:
                with _replacing(Path(self.location, name)) as path:
                    yield path
            else:
                with scratch_folder() as scratch:
                    path = scratch / Path(name).name
                    yield path
                    self._upload(path, name)

    def fetch(self, name: str) -> Path:
        """A local path of the file. The processes of a machine share one copy of a remote one."""
        with self.explained("read", name):
            if not self.is_local:
                return self._download(name)
            path = Path(self.location, name)
            path.stat()
            return path

    def remove(self, name: str = "") -> None:
        """Remove a file, or a folder with all it holds. What is absent is ignored."""
        with self.explained("remove", name), suppress(FileNotFoundError):
            if self.is_local:
                path = Path(self.location, name)
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            elif (info := self._info(name)).is_file:
                self._remote[0].delete_file(info.path)
            elif info.type.name != "NotFound":
                self._remote[0].delete_dir(info.path)

    def claim(self, marker_name: str) -> None:
        """Refuse a place that holds something, unless that marker shows it to be ours."""
        if self.size() is not None:
            raise UserError(f"{self} is a file, and a folder is needed.\nChoose another path.")
        names = self.names()
        if names and marker_name not in names:
            raise UserError(
                f"{self} is not empty, and distimpute did not make it for this purpose "
                f"(it holds {names[0]}).\nChoose a new or empty folder."
            )

    @cached_property
    def _remote(self) -> tuple[Any, str]:
        from pyarrow.fs import FileSystem

        try:
            filesystem, path = FileSystem.from_uri(self.location)
        except (ValueError, OSError, NotImplementedError) as error:
            raise UserError(
                f"cannot open {self}: {redact(str(error))}\n"
                "Give a local path, or a URI that pyarrow.fs opens (s3://, gs://, hdfs://)."
            ) from None
        return filesystem, path

    def _key(self, name: str) -> str:
        return f"{self._remote[1]}/{name}" if name else self._remote[1]

    def _info(self, name: str) -> Any:
        with self.explained("reach", name):
            return self._remote[0].get_file_info(self._key(name))

    def _upload(self, path: Path, name: str) -> None:
        """An object appears when its stream is closed. Other file systems need a rename."""
        filesystem, key = self._remote[0], self._key(name)
        parent, target = key.rpartition("/")[0], key
        if filesystem.type_name not in ("s3", "gcs"):
            filesystem.create_dir(parent)
            target = f"{parent}/{_PARTIAL}{path.name}"
        with path.open("rb") as source:
            sink = filesystem.open_output_stream(target, compression=None)
            try:
                shutil.copyfileobj(source, sink, _CHUNK_BYTES)
            except BaseException:  # pyarrow has no abort, and would close it on collecting it.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(sink))
                raise
            sink.close()
        if target != key:
            filesystem.move(target, key)

    def _download(self, name: str) -> Path:
        """Each process keeps a hard link to the one copy, which so goes with the last of them."""
        own = process_folder()
        with self._remote[0].open_input_file(self._key(name)) as source:
            version = self.location, name, self._info(name).mtime_ns, source.size()
            key = xxhash.xxh3_128_hexdigest(repr((version, source.metadata().get("ETag"))).encode())
            path = own / key / Path(name).name
            with file_lock(own.parent / "fetch.lock"):
                path.parent.mkdir(exist_ok=True)
                for sibling in own.parent.iterdir():
                    with suppress(OSError):
                        os.link(sibling / key / path.name, path)
                if not path.exists():
                    with _replacing(path) as partial, partial.open("wb") as sink:
                        shutil.copyfileobj(source, sink, _CHUNK_BYTES)
        return path

    @contextmanager
    def explained(self, verb: str, name: str = "") -> Iterator[None]:
        """Turn what the system says about a failure here into a `UserError`."""
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else redact(str(error))
            if error.errno in NO_SPACE:
                cure = "Free some space, or choose another disk. Earlier outputs are unchanged."
            elif self.is_local or isinstance(error, FileNotFoundError):
                cure = "Check the path and its permissions."
            else:
                cure = "Check the address, and the credentials in your environment."
            raise UserError(f"cannot {verb} {self / name}: {cause}.\n{cure}") from None


def split(location: Location) -> tuple[Folder, str]:
    """A file's folder and its name."""
    whole = Folder(location)
    if whole.is_local:
        return Folder(Path(whole.location).parent), Path(whole.location).name
    path, mark, query = whole.location.partition("?")
    parent, _, name = path.rpartition("/")
    return Folder(parent + mark + query), unquote(name)


def checksum(path: Path) -> str:
    """The XXH3-128 digest of a local file."""
    with path.open("rb", buffering=0) as source:
        return hashlib.file_digest(source, xxhash.xxh3_128).hexdigest()


def redact(text: str) -> str:
    """Take the user, the password and the query out of every URI in a text."""
    text = re.sub(r"(?<=://)[^/\s:@]*:[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", text)


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    ending = f"-{target.name[-200:]}"
    for leftover in target.parent.glob(f"{_PARTIAL}*"):  # Of a writer killed before we started.
        with suppress(OSError):
            same = leftover.name[len(_PARTIAL) + 8 :] == ending
            if same and leftover.stat().st_mtime < _STARTED:
                leftover.unlink()
    partial = target.with_name(f"{_PARTIAL}{secrets.token_hex(4)}{ending}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
