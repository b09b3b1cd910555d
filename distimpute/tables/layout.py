"""How a text file is laid out, as far as its first lines show."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from distimpute.errors import UserError
from distimpute.tables.files import File
from distimpute.tables.header import KnownIds, Row, column_names, find_start, is_comment, is_ruler
from distimpute.tables.options import TableOptions
from distimpute.tables.spelling import NUMBER_GAPS
from distimpute.telemetry import Notice, emit

SAMPLE_LINES = 200
SEPARATORS = "\t;|,"
"""On a tie the earlier wins: the commas in `a;1,5` are decimal marks."""
SPACES = " "
"""As a separator: any run of white space."""
_QUOTED = r'"(?:[^"]|"")*"'
_NETWORKX_LINE = re.compile(r"[^\s,;]+\s[^\s,;]+\s\{('.*)?\}\s*")


@dataclass(frozen=True)
class Layout:
    """What is needed to read a text file, and to write another like it.

    Attributes:
        head: all that stands above the first row of data, as it was typed.
        lines_above: how many lines that is.
        quoted: the positions of the columns whose cells are in quotes even without need.
        bare: the cells that have none even there, such as `NA`; "" stands for an empty one.
        dictionaries: each line ends in a Python dictionary, as NetworkX writes them.
        spaced: spaces stand between separators and quotes, as in `a, "b"`.
        padding: what then follows each separator that is written.
    """

    separator: str = ","
    encoding: str = "utf-8"
    line_end: str = "\n"
    head: str = ""
    lines_above: int = 0
    has_header: bool = True
    quoted: Sequence[int] = ()
    bare: Sequence[str] = ()
    dictionaries: bool = False
    spaced: bool = False
    padding: str = ""


def sniff(file: File, options: TableOptions, known: KnownIds | None) -> tuple[Layout, list[str]]:
    """The layout of a file, and its columns' names. `known` is given for an edge list."""
    lines = _first_lines(file, options.encoding)
    if lines and 10 * lines[0].count("\0") > len(lines[0]):
        raise UserError(
            f"{file} is not {options.encoding} text: it starts with NUL bytes.\nIf it is text, "
            "pass its --encoding (such as utf-16). If not, give it the suffix of its format."
        )
    mark = "\ufeff" if lines and lines[0].startswith("\ufeff") else ""
    lines[:1] = [line.removeprefix(mark) for line in lines[:1]]
    content = [line for line in lines if line.strip() and not is_comment([line], 1)]
    content = [line for line in content if not is_ruler(line)]
    dictionaries = bool(content) and all(map(_NETWORKX_LINE.fullmatch, content))
    separator = SPACES if dictionaries else options.separator or _choose_separator(content)
    rows, ends = _split(lines, separator)
    if dictionaries:
        rows = [row if is_comment(row, 0) else row[:2] for row in rows]
    width = _usual_width(rows)[0] or 1
    start = find_start(rows, width, False if dictionaries else options.header, known)
    header = None if start.header is None else list(rows[start.header])
    if header and len(header) == width - 1 and any(row[-1] for row in rows[start.data :] if row):
        header.insert(0, "")  # R leaves the column of row names without a cell.
    width = max(width, len(header or ()))
    above = ends[start.data - 1] if start.data else 0
    for row in rows[: start.data if start.header is None else start.header]:
        if any(row) and not is_comment(row, width) and not is_ruler(" ".join(row)):
            emit(Notice(f"{file}: skipped {' '.join(row).strip()[:60]!r} above the table."))
    if header is None and options.header is None and known is None and start.data < len(rows):
        text = f"{file} seems to have no header, so its columns are column1, column2 and so on."
        emit(Notice(f"{text} If its first row names them, pass --header."))
    line_end = re.search(r"\r\n?|\n", "".join(line[-2:] for line in lines))
    body = "".join(lines[above:])
    spaced = separator != SPACES and _is_spaced(file, options.encoding, above, body, separator)
    quoted, bare = _quoting(body, separator, spaced)
    layout = Layout(
        separator=separator,
        encoding=options.encoding,
        line_end=line_end[0] if line_end else "\n",
        head=mark + "".join(lines[:above]),
        lines_above=above,
        has_header=header is not None,
        quoted=quoted,
        bare=bare,
        dictionaries=dictionaries,
        spaced=spaced,
        padding=" " * (spaced and 2 * body.count(f"{separator} ") > body.count(separator)),
    )
    return layout, column_names(header, width)


def _first_lines(file: File, encoding: str) -> list[str]:
    """A sample of lines, not counting the comments above them; fewer of very long ones."""
    lines: list[str] = []
    counted = size = 0
    with file.open_text(encoding) as text:
        for line in text:
            lines.append(line)
            if counted or not line.startswith(("#", "%")):
                counted, size = counted + 1, size + len(line)
            if counted >= SAMPLE_LINES or (counted >= 10 and size > 200_000):
                break
    return lines


def _split(lines: Sequence[str], separator: str) -> tuple[list[Row], list[int]]:
    """Rows of trimmed cells, and the number of lines up to the end of each."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    if separator == SPACES:
        lines = [re.sub(r"^[#%]\s+", "#\0", " ".join(line.split())) + "\n" for line in lines]
    # A quote in a comment must not swallow the lines below.
    lines = [line.replace('"', "'") if is_comment([line], 1) else line for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    ends = []
    for row in reader:
        rows.append([cell.replace("#\0", "# ").strip() for cell in row])
        ends.append(reader.line_num)
    return rows, ends


def _is_spaced(file: File, encoding: str, above: int, sample: str, separator: str) -> bool:
    """The rest of the file is searched only if cells of the sample start with a space."""
    mark = re.escape(separator)
    in_quotes = re.compile(rf"(?:^|(?<={mark})){_QUOTED}", re.M)
    if not re.search(rf"(^|{mark}) ", in_quotes.sub("", sample), re.M):
        return False
    opening = re.compile(rf'(^|{mark}) +"')
    with file.open_text(encoding) as text:
        lines = (line for line in islice(text, above, None) if ' "' in line)
        return any(opening.search(in_quotes.sub("", line)) for line in lines)


def _quoting(text: str, separator: str, spaced: bool) -> tuple[list[int], list[str]]:
    """A layout's `quoted` and `bare`."""
    if '"' not in text:
        return [], []
    plain: dict[int, set[str]] = defaultdict(set)
    needless, position, mark = set(), 0, re.escape(separator)
    pattern = rf"{' *' * spaced}({_QUOTED}|[^{mark}\r\n]*)({mark}|[\r\n]+)"
    for cell, end in re.findall(pattern, text + "\n"):
        if not cell.startswith('"'):
            plain[position].add(cell)
        elif not re.search(rf'[{mark}"\r\n]', cell[1:-1]):
            needless.add(position)
        position = position + 1 if end == separator else 0
    quoted = [i for i in sorted(needless) if {cell.lower() for cell in plain[i]} <= NUMBER_GAPS]
    bare = {cell for i in quoted for cell in plain[i]}
    return quoted, sorted(bare | {"", "\\N"} if any(plain.values()) else bare)


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The number of cells that most rows have, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if any(row) and not is_comment(row, len(row)))
    if not widths:
        return 0, 0.0
    width = max(
        widths,
        key=lambda width: (width > 1 and 5 * widths[width] > widths[1], widths[width], width),
    )
    return width, widths[width] / widths.total()


def _choose_separator(lines: Sequence[str]) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
        return declared[1]
    shares = {}
    for separator in SEPARATORS:
        if any(separator in line for line in lines):
            width, share = _usual_width(_split(lines, separator)[0])
            if width > 1:
                shares[separator] = share
    best = max(shares, key=shares.__getitem__, default=",")
    if shares.get(best, 0) < (1 if best == "\t" else 0.5):
        width, share = _usual_width(_split(lines, SPACES)[0])
        if width > 1 and share > max(0.8, shares.get(best, 0)):
            return SPACES
    return best
