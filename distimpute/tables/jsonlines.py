"""JSON Lines, and files that hold one JSON array of objects."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from distimpute.resources import cores, memory_budget
from distimpute.storage import scratch_folder
from distimpute.tables.files import File

_READ = """read_json($path, sample_size = -1, map_inference_threshold = -1, records = true,
    field_appearance_threshold = 0, maximum_object_size = 67108864)"""
_KEPT_TYPES = {"boolean", "bigint", "ubigint", "double"}


@contextmanager
def open_json(file: File, encoding: str) -> Iterator[tuple[pa.RecordBatchReader, set[str]]]:
    """The objects as rows, and the keys that mix text and numbers, which come as text.

    Types are taken from every line, not from the first few. Text that looks like a date stays text.
    """
    import duckdb

    with scratch_folder() as scratch:
        path = scratch / "rows.json"
        signed = "utf-8-sig" if encoding == "utf-8" else encoding
        with file.open_text(signed) as text, path.open("w", encoding="utf-8") as plain:
            shutil.copyfileobj(text, plain)
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": f"{max(memory_budget() // 2, 1 << 29)}B",
            "temp_directory": str(scratch),
            "threads": cores(),
        }
        try:
            with duckdb.connect(config=config) as database:
                found = database.sql(f"FROM {_READ}", params={"path": str(path)}).limit(0)
                types = dict(zip(found.columns, found.types, strict=True))
                rows = database.execute(
                    "FROM read_json($path, columns = $columns, maximum_object_size = 67108864)",
                    {"path": str(path), "columns": {k: _type(t) for k, t in types.items()}},
                )
                mixed = {name for name, type in types.items() if str(type) == "JSON"}
                yield rows.to_arrow_reader(1 << 16), mixed
        except duckdb.Error as error:
            message = str(error).splitlines()[0].replace(str(path), file.name)
            raise pa.ArrowInvalid(message) from None


def _type(found: Any) -> str:
    if found.id == "list":
        return f"{_type(found.child)}[]"
    if found.id == "struct":
        quoted = {name.replace('"', '""'): _type(child) for name, child in found.children}
        return "STRUCT({})".format(", ".join(f'"{name}" {type}' for name, type in quoted.items()))
    return str(found) if found.id in _KEPT_TYPES else "VARCHAR"


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
