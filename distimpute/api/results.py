"""What a fitted imputer shows, at a prompt and in a notebook."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

from distimpute.storage import Location, split
from distimpute.training.run import ColumnSummary, Summary

SHOWN_COLUMNS = 40
_HEADER = ("column", "kind", "gaps", "error", "error of the mean")


class Scores(Mapping[str, ColumnSummary]):
    """Held-out errors by column: RMSE in the column's units, or an error rate.

    Attributes:
        error: the columns' errors over those of their means, averaged. Below 1 beats the mean.
        summary: everything that the run recorded, its models' scores included.
    """

    def __init__(self, summary: Summary) -> None:
        self.summary, self.error = summary, summary.error
        self._columns = {column.name: column for column in summary.columns}

    def __getitem__(self, name: object) -> ColumnSummary:
        return self._columns[str(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def _rows(self) -> list[tuple[str, ...]]:
        return [
            (c.name, c.kind, f"{c.gaps:,}", _number(c.error), _number(c.mean_error))
            for c in self.summary.columns[:SHOWN_COLUMNS]
        ]

    def _caption(self) -> str:
        rest = f" (first {SHOWN_COLUMNS} of {len(self):,} columns)" * (len(self) > SHOWN_COLUMNS)
        return f"Held-out error relative to the mean's: {_number(self.error)}{rest}"

    def __repr__(self) -> str:
        rows = [_HEADER, *self._rows()]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([self._caption(), *lines])

    def _repr_html_(self) -> str:
        rows = [("th", _HEADER), *(("td", row) for row in self._rows())]
        cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in rows)
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table><caption>{escape(self._caption())}</caption>{body}</table>"


def _number(value: Any) -> str:
    return "n/a" if value is None else f"{value:.4g}"


@dataclass(frozen=True)
class Page:
    """A run's report: one self-contained HTML file."""

    html: str = field(repr=False)

    def save(self, path: Location) -> None:
        folder, name = split(path)
        folder.write_bytes(name, self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its styles and the notebook's stay apart."""
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )
