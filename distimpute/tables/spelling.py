"""How a column of text spells its values: reading them, and writing new ones in its manner."""

import re
import string
import unicodedata
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from distimpute.tables.cells import Cells

# Both in lower case. Among words, only what nobody would name a category is a gap.
WORD_GAPS = frozenset({"", "\\n", "null", "n/a", "#n/a", "nan", "<na>", "(null)", "?"})
NUMBER_GAPS = WORD_GAPS | {
    *("na", "n.a.", "(na)", "#na", "none", "nil", "missing", "-nan"),
    *("-", "--", "---", "–", "—", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
_TYPES = {"integer": pa.int64(), "number": pa.float64(), "flag": pa.bool_()}


@dataclass(frozen=True)
class Spelling:
    """The manner of one column.

    Attributes:
        gaps: the cells, trimmed, that stand for a gap.
        plain: Arrow reads the numbers as they are, and empty cells are the only gaps.
        styled: the numbers have more than spaces around them: any of the marks below.
        thousands: what stands between groups of three digits.
        prefix, suffix: around each number, such as `$` and `%`. `12%` is read as 12.
        pointed: integers end in `.0`, as pandas writes those of a column with gaps.
        flags: the words for false and true.
        vector: each cell is a list of numbers in brackets, which this separates.
    """

    type: Literal["integer", "number", "flag", "word"] = "word"
    gaps: tuple[str, ...] = ()
    plain: bool = False
    styled: bool = False
    decimal: str = "."
    thousands: str = ""
    prefix: str = ""
    suffix: str = ""
    pointed: bool = False
    flags: tuple[str, ...] = ("false", "true")
    vector: str = ""

    def read(self, cells: Cells) -> Cells:
        """Typed values, null in gaps."""
        if not self.plain:
            cells = without(pc.utf8_trim_whitespace(cells), self.gaps)
        if self.type == "word":
            return cells
        if self.vector:
            return _read_vectors(cells)
        if self.styled:
            cells = self.strip(cells)
        if self.pointed:
            cells = pc.replace_substring(cells, ".0", "")
        return cells.cast(_TYPES[self.type])

    def strip(self, cells: Cells) -> Cells:
        """Styled numbers as Arrow reads them."""
        for mark in {self.prefix.strip(), self.suffix.strip(), self.thousands} - {""}:
            cells = pc.replace_substring(cells, mark, "")
        cells = pc.replace_substring(cells, self.decimal, ".")
        cells = pc.replace_substring_regex(cells, r"^\+|[\s\pZ)]", "")
        return pc.replace_substring_regex(cells, r"^(?:[−(](.*)|(.*)-)$", r"-\1\2")

    def write(self, values: pa.Array) -> pa.Array:
        """Text that `read` turns back into these values."""
        if self.vector:
            joined = pc.binary_join(values.cast(pa.list_(pa.string())), self.vector)
            return pc.binary_join_element_wise("[", joined, "]", "")
        if self.type == "flag" and values.type == pa.bool_():
            return pc.if_else(values, self.flags[1], self.flags[0])
        cells = values.cast(pa.string())
        if self.pointed and pa.types.is_integer(values.type):
            cells = pc.binary_join_element_wise(cells, "0", ".")
        if not self.styled:
            return cells
        cells = pc.replace_substring(cells, ".", "\0")
        while self.thousands and pc.any(pc.match_substring_regex(cells, r"^-?\d{4}")).as_py():
            cells = pc.replace_substring_regex(cells, r"^(-?\d+)(\d{3})", rf"\1{self.thousands}\2")
        cells = pc.replace_substring(cells, "\0", self.decimal)
        return pc.binary_join_element_wise(self.prefix, cells, self.suffix, "")

    def pattern(self) -> str:
        """What a styled number of this spelling looks like."""
        whole = r"\d*"
        if self.thousands:
            mark = _literal(self.thousands)
            whole = rf"(\d*|[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}})"
        digits = rf"({whole}({_literal(self.decimal)}\d*)?([eE][-+]?\d+)?|(?i:inf|infinity))"
        prefix, suffix = (f"({_literal(mark.strip())})?" for mark in (self.prefix, self.suffix))
        number = rf"{prefix}[\s\pZ]?[-+−]?{digits}[\s\pZ]?{suffix}"
        return rf"^([-+−]?{number}|\({number}\)|{number}-)$"


def without(cells: Cells, gaps: tuple[str, ...]) -> Cells:
    """The cells, with nulls for those that are among `gaps`."""
    if not gaps:
        return cells
    return pc.if_else(pc.is_in(cells, pa.array(gaps, cells.type)), None, cells)


def category_key(word: str) -> str:
    """Equal for `New York`, `new york` and ` NEW  YORK`.

    Case is kept where it may be all the meaning: in `M` and `m`, `Aa` and `AA`, `mAh` and `MAh`.
    """
    word = " ".join(unicodedata.normalize("NFC", word).split())
    lower = word.lower()
    letters = re.findall(r"[^\W\d_]", lower)
    is_word = (len(letters) > 2 and len(set(letters)) > 1) or lower == "no"
    is_usual = word in (word.upper(), word.title(), word.capitalize(), string.capwords(word))
    return lower if is_word and is_usual else word


def _literal(mark: str) -> str:
    return re.sub(r"([.$^*+?()\[\]{}|\\])", r"\\\1", mark)


def _read_vectors(cells: Cells) -> Cells:
    if isinstance(cells, pa.ChunkedArray):
        return pa.chunked_array(map(_read_vectors, cells.chunks), pa.list_(pa.float64()))
    lists = pc.split_pattern_regex(pc.utf8_trim(cells, "[] \r\n"), r"\s*,\s*|\s+")
    numbers = without(pc.utf8_lower(lists.values), tuple(NUMBER_GAPS)).cast(pa.float64())
    return pa.ListArray.from_arrays(lists.offsets, numbers, mask=lists.is_null())
