"""Giving every column of a node table its part: a key, an attribute, or copied through."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from distimpute.columns import Column, Kind, Values
from distimpute.errors import UserError
from distimpute.kernels import in_parallel
from distimpute.tables.cells import Cells
from distimpute.tables.conform import conform, type_name
from distimpute.tables.excel import holds_dates
from distimpute.tables.fields import Field, encode, place, task_size
from distimpute.tables.guessing import Speller
from distimpute.tables.ids import as_integers
from distimpute.tables.inputs import block_rows
from distimpute.tables.kinds import Judge, Verdict
from distimpute.tables.names import find_column, listing, match_column
from distimpute.tables.options import TableOptions
from distimpute.tables.spelling import Spelling


class Trained(Protocol):
    """What is needed of a run, or of the store that it was trained on."""

    @property
    def columns(self) -> Sequence[Column]: ...

    @property
    def notes(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Attributes:
    """A node table as models see it.

    Attributes:
        fields: for each of the store's columns by its name, and for each other column by its own.
        passed: why each column that is not an attribute is copied through.
    """

    rows: pa.Table
    columns: list[Column]
    fields: dict[str, Field]
    passed: dict[str, str]

    def values(self) -> Iterator[Values]:
        slots, size = place(self.fields, self.columns), block_rows(len(self.columns))
        for start in range(0, len(self.rows), size):
            yield encode(self.rows.slice(start, size), slots, self.columns)

    def as_notes(self) -> dict[str, Any]:
        schema = self.rows.schema
        fields = [self.fields[name] for name in dict.fromkeys(c.name for c in self.columns)]
        return {
            "fields": {name: field.as_note() for name, field in self.fields.items()},
            "types": [type_name(field, schema.field(field.name).type) for field in fields],
            "passed": self.passed,
        }


def named_columns(
    names: Sequence[str], options: TableOptions, table: str, lenient: bool = False
) -> dict[str, str]:
    """The option that names each column. With `lenient`, only the graph id must exist."""
    asked = {
        "--graph-id": [options.graph_id],
        "--label": [options.label],
        "--ignore": options.ignore,
        "--categorical": options.categorical,
        "--numeric": options.numeric,
    }
    exact, named = set(names), dict[str, str]()
    for option, listed in asked.items():
        for wanted in listed:
            if wanted is None or (
                lenient and option != "--graph-id" and match_column(names, wanted) is None
            ):
                continue
            name = wanted if wanted in exact else find_column(names, wanted, option, table)
            if named.setdefault(name, option) != option and option != "--ignore":
                raise UserError(
                    f"column {name!r} of {table} is named by both {named[name]} and {option}.\n"
                    "Keep one of them."
                )
    return named


def make_judge(
    table: str, nulls: Sequence[str], decimal: str | None, untyped: list[str], like: Trained | None
) -> Judge:
    """What a run took for a gap is one in every table that it fills."""
    inherited = () if like is None else like.notes["null"]
    speller = Speller(table, tuple(dict.fromkeys([*nulls, *inherited])), decimal)
    return Judge(speller, frozenset(untyped))


def choose_attributes(
    rows: pa.Table, judge: Judge, key: str, named: Mapping[str, str], like: Trained | None
) -> Attributes:
    """Infer every column's kind, or with `like` take the kinds that a run was trained with."""
    names = rows.column_names
    trained = {} if like is None else _trained_columns(like, names, judge.speller.table)
    kinds = {"--categorical": Kind.CATEGORICAL, "--numeric": Kind.NUMERIC}
    reasons = {"--graph-id": "graph id", "--label": "label", "--ignore": "ignored"}

    def decide(position: int) -> Verdict:
        name, cells = names[position], rows.column(position)
        option = named.get(name, "")
        if name in trained:
            return conform(judge, name, cells, *trained[name])
        if name == key or option == "--graph-id":
            field = key_field(name, cells, name in judge.untyped)
            return Verdict(field, reason="id" if name == key else reasons[option])
        if option in reasons or like is not None:
            return judge.passed(name, cells, reasons.get(option, "not in training"))
        if not option and holds_dates(rows.field(position)):
            return Verdict(Field(name), reason="dates")
        return judge.infer(name, cells, kinds.get(option))

    parts = in_parallel(
        lambda start, stop: [*map(decide, range(start, stop))],
        len(names),
        task_size(len(names), len(rows)),
    )
    verdicts = [verdict for part in parts for verdict in part]
    found = [column for verdict in verdicts for column in verdict.columns]
    order = list(Kind)
    columns = sorted(found, key=lambda c: order.index(c.kind)) if like is None else [*like.columns]
    return Attributes(
        rows,
        columns,
        fields={v.columns[0].name if v.columns else v.field.name: v.field for v in verdicts},
        passed={v.field.name: v.reason for v in verdicts if v.reason},
    )


def key_field(name: str, cells: Cells, untyped: bool) -> Field:
    """Ids in text get a type only if integers would be written as the very same text."""
    if untyped:
        for part in cells[:100], cells:
            if not pa.chunked_array([as_integers(part).cast(cells.type)]).equals(part):
                return Field(name)
        return Field(name, Spelling("integer", plain=True), untyped=True)
    return Field(name)


def _trained_columns(
    like: Trained, names: Sequence[str], table: str
) -> dict[str, tuple[list[Column], Field, str]]:
    """By this table's name for it: each of the run's attributes, its field and its type."""
    groups = defaultdict(list)
    for column in like.columns:
        groups[column.name].append(column)
    exact = set(names)
    found = {name: name if name in exact else match_column(names, name) for name in groups}
    if absent := [name for name, match in found.items() if match is None]:
        raise UserError(
            f"{table} lacks columns that the run was trained on: {listing(absent)}.\n"
            "Add them, empty if their values are unknown, or train on this table."
        )
    return {
        str(found[name]): (columns, Field.from_note(like.notes["fields"][name]), type)
        for (name, columns), type in zip(groups.items(), like.notes["types"], strict=True)
    }
