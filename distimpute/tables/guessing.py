"""Working out the spelling of a column of text from all of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.cells import Cells
from distimpute.tables.spelling import NUMBER_GAPS, WORD_GAPS, Spelling, without

_SAMPLE = 1000
_DASHES = frozenset({"-", "--", "---", "–", "—"})
_AFFIXES = re.compile(
    r"[-+−(]?(?P<prefix>[$€£¥₹]\s?)?[-+−\d.,'’\s]*\d"
    r"(?P<suffix>\s?[%‰$€£¥₹]|\s?°[CF]?|\s[^\W\d]{1,3}(/[^\W\d]{1,3})?)?[-)]?"
)
_MARKS = [(".", group) for group in ("", ",")] + [(",", group) for group in ("", ".")]
_MARKS += [(decimal, group) for decimal in ".," for group in " \u00a0\u202f'’"]
_SHOWS_DECIMAL = r"^\D{{0,2}}(0{0}\d+|[\d{1}]+{0}(\d{{1,2}}|\d{{4,}})|\d{{4,}}{0}\d+)\s?[%€]?$"


@dataclass(frozen=True)
class Speller:
    """Guesses the spellings of one table's columns.

    Attributes:
        table: its name, for messages.
        nulls: the user's own spellings of a gap.
        decimal: the table's decimal mark, if anything shows it.
    """

    table: str
    nulls: tuple[str, ...] = ()
    decimal: str | None = None

    def guess(self, name: str, cells: Cells, numeric: bool | None = None) -> Spelling:
        """With `numeric` True a word is an error; with False, nothing is."""
        spelling = self._guess(name, cells, numeric)
        if spelling.type != "number" or spelling.vector or not (cells.null_count or spelling.gaps):
            return spelling
        whole = rf"^-?\d{{1,16}}([{spelling.decimal}]0)?$"
        for part in cells[:50], cells:
            if not _all_match(without(pc.utf8_trim_whitespace(part), spelling.gaps), whole):
                return spelling
        return replace(spelling, type="integer", pointed=True)

    def _guess(self, name: str, cells: Cells, numeric: bool | None) -> Spelling:
        if not self.nulls and (plain := self._plain(cells)):
            return plain if numeric or not _has_leading_zeros(cells, plain) else Spelling()
        trimmed = pc.utf8_trim_whitespace(cells)
        gaps = self._gaps_in(trimmed, NUMBER_GAPS)
        values = without(trimmed, gaps).drop_null()
        if not len(values):
            return Spelling("integer", gaps)
        found = _flags(values) or _vectors(values) or self._numbers(name, values, numeric)
        if found and (numeric or not _has_leading_zeros(values, found)):
            return replace(found, gaps=gaps, plain=False)
        if not found and numeric is not False:
            self._refuse_strays(name, trimmed, values, bool(numeric))
        return self.words(cells)

    def words(self, cells: Cells) -> Spelling:
        """The spelling of a column of categories.

        `NA` among other capitals is one of them, and so is `-` among other signs.
        """
        distinct = pc.utf8_trim_whitespace(pc.unique(cells)).drop_null()
        gaps = self._gaps_in(distinct, WORD_GAPS)
        others = without(distinct, (*gaps, "NA", *_DASHES)).drop_null()
        if _all_match(others, r"[\pL\pN]"):
            gaps += self._gaps_in(without(distinct, gaps), _DASHES)
        codes = pc.match_substring_regex(others, r"^[A-Z]{2,5}$").true_count
        is_gap = "NA" in self._gaps_in(distinct, NUMBER_GAPS) and 2 * codes < len(others)
        return Spelling(gaps=(*gaps, "NA") if is_gap else gaps)

    def _plain(self, cells: Cells) -> Spelling | None:
        """Beside decimal commas, the point in `1.234` separates thousands."""
        plain = _plain(cells)
        return None if plain and plain.type == "number" and self.decimal == "," else plain

    def _gaps_in(self, trimmed: Cells, usual: frozenset[str]) -> tuple[str, ...]:
        longest = max(len(gap.encode()) for gap in (*usual, *self.nulls))
        short = pc.unique(trimmed.filter(pc.less_equal(pc.binary_length(trimmed), longest)))
        folded = pc.utf8_lower(without(short, ("Nan",)))  # A province, and a name.
        is_usual = pc.is_in(folded, pa.array(usual, short.type))
        is_named = pc.is_in(short, pa.array([null.strip() for null in self.nulls], short.type))
        return tuple(sorted(short.filter(pc.or_(is_usual, is_named)).to_pylist()))

    def _numbers(self, name: str, values: Cells, numeric: bool | None) -> Spelling | None:
        if plain := self._plain(values):
            return plain
        sample = values[:_SAMPLE]
        if not _all_match(sample, r"\d|(?i:inf)"):
            return None
        distinct = pc.unique(values)
        fitting: dict[str, Spelling] = {}
        for style in _styles(sample):
            if style.decimal not in fitting and _all_match(sample, style.pattern()):
                fits = _all_match(distinct, style.pattern())
                if fits and (plain := _plain(style.strip(distinct))):
                    fitting[style.decimal] = replace(style, type=plain.type)
        if len(fitting) < 2:
            return next(iter(fitting.values()), None)
        unclear = distinct.filter(pc.match_substring(distinct, ","))
        if self.decimal is None and len(unclear) and numeric is not False:
            cell = unclear[0].as_py()
            raise UserError(
                f"column {name!r} of {self.table} has numbers such as {cell!r}, whose comma may "
                "separate thousands or decimals.\nPass --decimal . for thousands, or --decimal ,"
            )
        return fitting[self.decimal or "."]

    def _refuse_strays(self, name: str, cells: Cells, values: Cells, numeric: bool) -> None:
        """A few words among many numbers are more likely notes or gaps than categories."""
        sample = values[:_SAMPLE]
        if (
            not numeric
            and pc.sum(pc.match_substring_regex(sample, r"\d")).as_py() < len(sample) / 2
        ):
            return
        counts = {style: pc.sum(_is_number(sample, style)).as_py() for style in _styles(sample)}
        style = max(counts, key=counts.__getitem__)
        if not numeric and counts[style] < len(sample) / 2:
            return
        distinct = pc.unique(values)
        fits = _is_number(distinct, style)
        numbers, strays = distinct.filter(fits), distinct.filter(pc.invert(fits))
        measured = len(numbers) > 20 or pc.match_substring(numbers, style.decimal).true_count > 2
        few = len(strays) <= max(min(10, len(numbers) // 3), len(numbers) // 100)
        if numeric or (measured and few and strays and not _has_leading_zeros(numbers, style)):
            stray = (strays or distinct)[0].as_py()
            raise UserError(
                f"column {name!r} of {self.table} holds numbers, but row "
                f"{pc.index(cells, stray).as_py() + 1:,} has {stray[:60]!r}.\nCorrect the cell, or "
                f"pass --null {stray[:60]!r} if it is a gap, or --categorical or --ignore {name!r}."
            )


def decimal_mark(rows: pa.Table, names: list[str], separator: str | None) -> str | None:
    """The decimal mark that the first cells of these columns show; else the separator's."""
    head = rows.select(names).slice(0, max(100_000 // max(len(names), 1), 5))
    cells = pa.chunked_array([chunk for column in head for chunk in column.chunks], pa.string())
    cells = pc.utf8_trim_whitespace(cells.combine_chunks())
    points, commas = (
        pc.match_substring_regex(cells, _SHOWS_DECIMAL.format(re.escape(mark), other)).true_count
        for mark, other in (".,", ",.")
    )
    if commas > points and (separator != "," or not points):
        return ","
    return "." if points or separator == "," else None


def _plain(cells: Cells) -> Spelling | None:
    for spelling in Spelling("integer", plain=True), Spelling("number", plain=True):
        try:
            spelling.read(cells[:50])  # A cast reads on after its first failure, and slowly.
            for start in range(0, len(cells), 1 << 16):
                spelling.read(cells[start : start + (1 << 16)])
        except pa.ArrowInvalid:
            continue
        if spelling.type == "integer":  # Arrow reads 0x1F as a number; users mean a code.
            return None if pc.any(pc.starts_with(cells, "0x")).as_py() else spelling
        # Here whole numbers have NaN among them, or are too long to be measurements.
        return None if _all_match(cells, r"^-?(\d+|(?i:nan))$") else spelling
    return None


def _styles(sample: Cells) -> list[Spelling]:
    """Every choice of marks, with the currency or unit sign that the sample has most."""
    matches = [match for cell in sample.to_pylist() if (match := _AFFIXES.fullmatch(cell))]
    affixes = Counter((m["prefix"] or "", m["suffix"] or "") for m in matches if m.lastgroup)
    prefix, suffix = max(affixes, key=affixes.__getitem__, default=("", ""))
    style = Spelling("number", styled=True, prefix=prefix, suffix=suffix)
    return [replace(style, decimal=decimal, thousands=group) for decimal, group in _MARKS]


def _is_number(cells: Cells, style: Spelling) -> Cells:
    has_digits = pc.match_substring_regex(cells, r"^[^eE]*\d|(?i:inf)")
    return pc.and_(has_digits, pc.match_substring_regex(cells, style.pattern()))


def _all_match(cells: Cells, pattern: str) -> bool:
    parts = cells[:_SAMPLE], cells[_SAMPLE:]
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


def _has_leading_zeros(cells: Cells, spelling: Spelling) -> bool:
    """Digits such as `01001` are a code."""
    if spelling.type != "integer" and not spelling.styled:
        return False
    zeros = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
    return bool(pc.any(zeros).as_py()) and _all_match(cells, r"^\d+$")


def _flags(values: Cells) -> Spelling | None:
    if values[0].as_py().lower() not in ("true", "false"):
        return None
    words = pc.unique(values).to_pylist()
    if {word.lower() for word in words} - {"true", "false"}:
        return None
    case = str.upper if words[0].isupper() else str.title if words[0].istitle() else str.lower
    return Spelling("flag", flags=(case("false"), case("true")))


def _vectors(values: Cells) -> Spelling | None:
    if not _all_match(values, r"^\[[^\[\]]*\]$"):
        return None
    separator = re.search(r", ?", values[0].as_py())
    spelling = Spelling("number", vector=separator[0] if separator else " ")
    try:
        spelling.read(values)
    except pa.ArrowInvalid:
        return None
    return spelling
