"""Users' files in, filled files out. docs/data.md says what is read, and how."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from distimpute.tables.options import TableOptions

if TYPE_CHECKING:
    from distimpute.tables.ingesting import describe, fingerprint, ingest
    from distimpute.tables.outputs import check_output
    from distimpute.tables.recoding import recode
    from distimpute.tables.writing import write_filled

__all__ = [
    "TableOptions",
    "check_output",
    "describe",
    "fingerprint",
    "ingest",
    "recode",
    "write_filled",
]

# Loaded on first use, so that the command line can name its options without Arrow and numba.
_MODULES = {"check_output": "outputs", "recode": "recoding", "write_filled": "writing"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'ingesting')}"), name)
