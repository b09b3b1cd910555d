"""Reading a column as a run's own table was read, however little of it there is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from distimpute.columns import Column, Kind
from distimpute.errors import UserError
from distimpute.tables.cells import Cells, decoded, is_blank, is_list, is_number, is_text
from distimpute.tables.fields import Field
from distimpute.tables.guessing import Speller
from distimpute.tables.kinds import Judge, Verdict, list_lengths
from distimpute.tables.spelling import Spelling

_SPELLED: dict[str, Any] = {"int64": "integer", "double": "number", "bool": "flag"}


def type_name(field: Field, type: pa.DataType) -> str:
    """The name of a wide Arrow type that holds the values of a column of that type."""
    if field.type:
        return field.type
    if field.spelling:
        return next(
            (k for k, spelled in _SPELLED.items() if spelled == field.spelling.type), "string"
        )
    type = getattr(type, "value_type", type)
    if is_number(type):
        return "int64" if pa.types.is_integer(type) else "double"
    return "bool" if type == pa.bool_() else "string"


def conform(
    judge: Judge, name: str, cells: Cells, columns: Sequence[Column], trained: Field, type: str
) -> Verdict:
    """Find the field that gives a run's columns.

    Args:
        columns: the run's, of one name.
        trained: how the run's own table was read.
        type: the `type_name` that it had there.
    """
    column = columns[0]
    is_category = column.kind is Kind.CATEGORICAL
    field = Field(name, untyped=name in judge.untyped, nulls=judge.speller.nulls)
    if field.untyped or (is_text(decoded(cells[:0]).type) and not is_category):
        vector = "" if column.element is None else ", "
        usual = trained.spelling or Spelling(_SPELLED.get(type, "word"), vector=vector)
        field = replace(field, spelling=_respell(judge.speller, decoded(cells), column, usual))
    values = field.read(cells)
    if _holds(values.type, column.categories) if is_category else _fits(values, columns):
        return Verdict(field, columns)
    if is_blank(values) or (is_list(values.type) and not list_lengths(values)):
        return Verdict(replace(field, type=type), columns)
    if is_category and not pa.types.is_nested(values.type):
        return Verdict(replace(field, type="string"), columns)
    wanted = "numbers" if column.element is None else f"lists of {len(columns)} numbers"
    raise UserError(
        f"column {name!r} of {judge.speller.table} does not hold "
        f"{'categories' if is_category else wanted}, as it did in training: its type is "
        f"{values.type}.\nConvert it, or train on this table."
    )


def _respell(speller: Speller, cells: Cells, column: Column, usual: Spelling) -> Spelling:
    if column.kind is Kind.CATEGORICAL:
        spelling = speller.guess(column.name, cells, numeric=False)
        if usual.type == "word" or spelling.styled:
            gaps = {*speller.words(cells).gaps, *usual.gaps} - {*column.categories}
            return Spelling(gaps=tuple(sorted(gaps)))
    else:
        speller = replace(speller, decimal=speller.decimal or usual.decimal)
        spelling = speller.guess(column.name, cells, numeric=True)
    if is_blank(spelling.read(cells)):
        return replace(usual, gaps=spelling.gaps, plain=False)
    widened = spelling.type == "integer" and usual.type == "number"
    return replace(spelling, type="number") if widened else spelling


def _fits(values: Cells, columns: Sequence[Column]) -> bool:
    type = values.type
    if columns[0].element is not None:
        if not is_list(type) or list_lengths(values) - {len(columns)}:
            return False
        type = type.value_type
    return is_number(type) or (type == pa.bool_() and columns[0].kind is Kind.BINARY)


def _holds(type: pa.DataType, categories: Sequence[str]) -> bool:
    words = pa.array(categories, pa.string())
    try:
        return bool(words.cast(type).cast(pa.string()).equals(words))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
