"""Finding columns by the names that users give, and by those that other tools write."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from distimpute.errors import UserError

# Lower case, letters and digits only. Earlier entries win.
ID_NAMES = ("id", "nodeid", "node", "vertexid", "vertex")
END_NAMES = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("source", "destination"),
    ("origin", "destination"),
    ("origin", "dest"),
    ("start", "end"),
    ("node1", "node2"),
    ("id1", "id2"),
    ("head", "tail"),
    ("u", "v"),
)
ROW_NUMBERS = "index"
"""As the id of a table that has no such column: the rows' positions, from 0."""
_END_WORDS = {word for pair in END_NAMES for word in pair if len(word) > 1}


def _plain(name: str) -> str:
    """A name without case and punctuation. Of Neo4j's `personId:ID(Person)`, the role."""
    if role := re.search(r":(ID|START_ID|END_ID)(\(.*\))?(\{.*\})?$", name):
        name = role[1]
    return re.sub(r"[\W_]", "", name.lower())


def _end_word(name: str) -> str:
    """`FromNodeId` and `source_id` name the same ends as `from` and `source`."""
    return re.sub(r"(?<=.)(node)?(id)?$", "", _plain(name))


def is_key_name(name: str) -> bool:
    return _plain(name) in ID_NAMES or _end_word(name) in _END_WORDS


def usual_id(names: Sequence[str]) -> str | None:
    plain = [_plain(name) for name in names]
    return next((names[plain.index(usual)] for usual in ID_NAMES if usual in plain), None)


def usual_ends(names: Sequence[str]) -> tuple[str, str] | None:
    words = [_end_word(name) for name in names]
    for source, target in END_NAMES:
        if source in words and target in words:
            return names[words.index(source)], names[words.index(target)]
    return None


def unnamed(position: int) -> str:
    """What a column without a name is called. They count from 1, as in `cut` and `awk`."""
    return f"column{position + 1}"


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The column of that name; failing that, the only one that differs in case and spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if name.strip().lower() == wanted.strip().lower()]
    return alike[0] if len(alike) == 1 else None


def find_column(names: Sequence[str], wanted: str, option: str, table: str) -> str:
    """The column that an option names, or gives by its position from 1."""
    if (found := match_column(names, wanted)) is not None:
        return found
    if wanted.isdecimal() and 0 < int(wanted) <= len(names):
        position = int(wanted) - 1
        if names[position] == unnamed(position):
            return names[position]
    close = difflib.get_close_matches(wanted, names, n=1)
    cure = f"Did you mean {close[0]!r}? " if close else ""
    raise UserError(
        f"{table} has no column {wanted!r}, which {option} names.\n"
        f"{cure}Its columns are {listing(names)}."
    )


def check_names(table: str, names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(
            f"{table} has more than one column named {listing(repeated)}.\n"
            "Rename them. If that row of a file is not a header, pass --no-header."
        )


def listing(items: Sequence[object], most: int = 15) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
