"""What a user may say about their tables. This module imports nothing heavy."""

import codecs
from dataclasses import dataclass

from distimpute.errors import UserError


@dataclass(frozen=True)
class TableOptions:
    """How to read a node table and an edge list. Whatever is left out is inferred."""

    id: str | None = None
    """The node table's key column: by default one with a usual name, else the first."""
    edge_source: str | None = None
    edge_target: str | None = None
    edge_weight: str | None = None
    """Edges are weighted only when this is given."""
    graph_id: str | None = None
    """The column that says which of many small graphs a node belongs to."""
    label: str | None = None
    """Copied through, and read only by `evaluate`."""
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    null: tuple[str, ...] = ()
    """More spellings of a gap, such as -999."""
    encoding: str = "utf-8"
    separator: str | None = None
    """Between the cells of a text node table."""
    header: bool | None = None
    """Whether the node table starts with its columns' names."""
    decimal: str | None = None
    """The decimal mark of numbers in text: a point or a comma."""
    sheet: str | None = None
    """The workbook's sheet that holds the nodes."""

    def __post_init__(self) -> None:
        for name in "ignore", "categorical", "numeric", "null":
            given = getattr(self, name)
            items = (
                () if given is None else [given] if isinstance(given, str | int | float) else given
            )
            object.__setattr__(self, name, tuple(map(str, items)))
        try:
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise UserError(
                f"--encoding {self.encoding} is not an encoding that Python knows. "
                "Usual ones are utf-8, utf-16, cp1252 and latin-1."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise UserError(f"--decimal is {self.decimal!r}. Pass '.' or ','.")
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise UserError(f"--separator is {self.separator!r}. Pass one ASCII character, or tab.")
