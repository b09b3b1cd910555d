"""Deciding what each column of a node table is: numbers, flags, categories, or none of them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from distimpute.columns import Column, Kind
from distimpute.errors import UserError
from distimpute.tables.cells import Cells, decoded, is_blank, is_list, is_number, is_text
from distimpute.tables.fields import Field
from distimpute.tables.guessing import Speller
from distimpute.tables.names import listing
from distimpute.tables.spelling import NUMBER_GAPS, category_key
from distimpute.telemetry import Notice, emit

MOST_CATEGORIES = 20_000
EMPTY = "no observed value"
_DATE = (
    r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[ -]\pL{3,9}[ -]\d{2,4}|\pL{3,9} \d\d?, \d{4})([T ,]+\d\d?:\d\d.*)?$"
)


@dataclass(frozen=True)
class Verdict:
    """How a column is read, and either the store's columns for it or why it passes through."""

    field: Field
    columns: Sequence[Column] = ()
    reason: str = ""


@dataclass(frozen=True)
class Judge:
    """Decides about the columns of one table.

    Attributes:
        loose: its format does not tell integers from floats, as JSON and Excel do not.
    """

    speller: Speller
    untyped: frozenset[str]
    loose: bool = False

    def passed(self, name: str, cells: Cells, reason: str) -> Verdict:
        """A column that is copied. Only the plain numbers of a text file are given a type."""
        if name in self.untyped and not is_blank(cells):
            spelling = replace(self.speller, nulls=()).guess(name, cells, numeric=False)
            if (
                spelling.type != "word"
                and not spelling.styled
                and not is_blank(spelling.read(cells))
            ):
                return Verdict(Field(name, spelling, untyped=True), reason=reason)
        return Verdict(Field(name), reason=reason)

    def infer(self, name: str, cells: Cells, forced: Kind | None = None) -> Verdict:
        asked = forced
        if forced is None and pa.types.is_dictionary(cells.type):
            forced = Kind.CATEGORICAL
        field = self._field(name, cells, forced)
        values = field.read(cells[:200] if _is_measured(field, cells, forced) else cells)
        if is_blank(values):
            found: list[Column] | str = EMPTY
        elif forced is Kind.CATEGORICAL or is_text(values.type):
            found = self._categories(name, values, forced is not None)
        elif is_list(values.type):
            found = _vector(name, values, forced)
        else:
            found = _numbers(name, values, forced, self.loose and not field.untyped)
        if not isinstance(found, str):
            return Verdict(field, found)
        if asked and found != EMPTY:
            raise UserError(
                f"column {name!r} of {self.speller.table} cannot be {forced}: it holds {found}.\n"
                f"Leave it out of --{forced}, and it is copied as it is."
            )
        return Verdict(Field(name), reason=found)

    def _field(self, name: str, cells: Cells, forced: Kind | None) -> Field:
        field = Field(name, untyped=name in self.untyped, nulls=self.speller.nulls)
        if field.untyped:
            numeric = None if forced is None else forced is Kind.NUMERIC
            spelling = self.speller.guess(name, cells, numeric)
            if forced is Kind.CATEGORICAL and (spelling.styled or spelling.vector):
                spelling = self.speller.words(cells)
            return replace(field, spelling=spelling)
        if forced is Kind.CATEGORICAL or not is_text(decoded(cells[:0]).type):
            return field
        # In a typed table, whole numbers kept as text are codes. Fractions never are.
        spelling = self.speller.guess(name, decoded(cells), numeric=forced is not None)
        is_measure = spelling.pointed or (spelling.type == "number" and not spelling.vector)
        return replace(field, spelling=spelling) if forced or is_measure else field

    def _categories(self, name: str, values: Cells, forced: bool) -> list[Column] | str:
        if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
            return f"values of type {values.type}"
        observed = values.filter(pc.invert(values.is_null(nan_is_null=True)))
        try:
            distinct = pc.unique(observed[: 10 * MOST_CATEGORIES]).cast(pa.large_string())
            if len(distinct) <= MOST_CATEGORIES < len(observed):
                distinct = pc.unique(observed).cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return f"values of type {values.type}"
        if not forced:
            if len(distinct) <= MOST_CATEGORIES:
                distinct = _commonest_spellings(distinct, observed)
            if pc.match_substring_regex(distinct, _DATE).true_count > 0.9 * len(distinct):
                return "dates"
            mostly_distinct = 2 * len(distinct) > len(observed) >= 40
            if mostly_distinct or len(distinct) > max(0.9 * len(observed), 7):
                is_digits = pc.all(pc.match_substring_regex(distinct, r"^-?\d+$")).as_py()
                return (
                    "digits kept as text; --numeric fills them" if is_digits else "free text or ids"
                )
        if len(distinct) > MOST_CATEGORIES:
            return f"over {MOST_CATEGORIES:,} distinct values"
        categories = tuple(sorted(distinct.to_pylist()))
        _mention_doubts(name, categories)
        return [Column(name, Kind.CATEGORICAL, categories)]


def _commonest_spellings(distinct: pa.Array, observed: Cells) -> pa.Array:
    """One word for each category, where it is typed in several ways."""
    if len({*map(category_key, distinct.to_pylist())}) == len(distinct):
        return distinct
    counts = pc.value_counts(observed).sort("ascending", by="values").to_pylist()
    words = (entry["values"] for entry in sorted(counts, key=lambda entry: entry["counts"]))
    return pa.array({category_key(word): word for word in words}.values(), pa.large_string())


def _mention_doubts(name: str, categories: Sequence[str]) -> None:
    """Only the user knows whether `NA` is Namibia, and whether `M` and `m` are one thing."""
    if doubtful := [word for word in categories if word.strip().lower() in NUMBER_GAPS]:
        text = f"Column {name!r}: took {listing(doubtful)} for a category. If it marks gaps, "
        emit(Notice(f"{text}pass --null {doubtful[0]!r}."))
    firsts: dict[str, str] = {}
    for word in categories:
        folded = unicodedata.normalize("NFKC", word).casefold().strip().rstrip(".")
        if folded and (first := firsts.setdefault(folded, word)) != word:
            emit(Notice(f"Column {name!r}: took {first!r} and {word!r} for two categories."))
            return


def _is_measured(field: Field, cells: Cells, forced: Kind | None) -> bool:
    """Whether the first cells settle that a column of text is numeric, which saves reading it."""
    if not field.untyped or forced is Kind.CATEGORICAL or len(cells) < 10_000:
        return False
    head = field.read(cells[:200])
    return is_number(head.type) and _has_finite(head) and not _is_binary(head)


def _has_finite(values: Cells) -> bool:
    if not pa.types.is_floating(values.type):
        return bool(values.null_count < len(values))
    return any(pc.any(pc.is_finite(part)).as_py() for part in (values[:200], values))


def _is_binary(values: Cells) -> bool:
    if pa.types.is_integer(values.type):
        ends = pc.min_max(values)
        return bool(ends[0].as_py() >= 0 and ends[1].as_py() <= 1)
    if not pa.types.is_floating(values.type):
        return bool(values.type == pa.bool_())
    for part in values[:200], values:
        for chunk in getattr(part, "chunks", [part]):
            numbers = chunk.to_numpy(zero_copy_only=False)
            if ((numbers > 1) | (numbers < 0) | ((numbers > 0) & (numbers < 1))).any():
                return False
    return True


def _numbers(
    name: str, values: Cells, forced: Kind | None, loose: bool = False
) -> list[Column] | str:
    if pa.types.is_temporal(values.type):
        return "dates"
    if not (is_number(values.type) or values.type == pa.bool_()):
        return f"values of type {values.type}"
    if not _has_finite(values):
        return EMPTY
    if values.type == pa.bool_() or (forced is None and _is_binary(values)):
        return [Column(name, Kind.BINARY)]
    whole = pa.types.is_integer(values.type) or getattr(values.type, "scale", 1) <= 0
    if loose and not whole and values.null_count:
        whole = pc.all(pc.equal(pc.floor(values), values)).as_py()
    return [Column(name, Kind.NUMERIC, whole=whole)]


def _vector(name: str, values: Cells, forced: Kind | None) -> list[Column] | str:
    found = _numbers(name, decoded(pc.list_flatten(values)), forced)
    lengths = list_lengths(values)
    if isinstance(found, str):
        return f"lists of {found}" if found != EMPTY and lengths else EMPTY
    if len(lengths) > 1:
        return "lists of different lengths"
    return [replace(found[0], element=element) for element in range(lengths.pop())]


def list_lengths(lists: Cells) -> set[int]:
    """An empty list is a gap."""
    return set(pc.unique(pc.list_value_length(lists)).to_pylist()) - {None, 0}
