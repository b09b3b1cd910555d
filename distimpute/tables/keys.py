"""Choosing the node table's id column, and checking it against the edges."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.cells import Cells, decoded, is_number, is_text
from distimpute.tables.edges import EdgeList, is_gap
from distimpute.tables.ids import BY_POSITION, Ids, as_text, scoped
from distimpute.tables.inputs import Table
from distimpute.tables.names import ROW_NUMBERS, find_column, listing, unnamed, usual_id
from distimpute.tables.options import TableOptions
from distimpute.telemetry import Notice, emit

SAMPLE_EDGES = 100_000
MOST_CANDIDATES = 50
ROW_NUMBER_NAMES = (unnamed(0), "", ROW_NUMBERS, "Unnamed: 0")


@dataclass(frozen=True)
class Key:
    """The id column. With `by_graph`, its ids start again in each graph."""

    name: str
    ids: Ids
    by_graph: bool = False


def id_column(rows: pa.Table, table: str, wanted: str | None, taken: set[str]) -> str:
    """The one asked for; else one with a usual name, a saved pandas index, or the first."""
    if wanted is not None:
        return find_column(rows.column_names, wanted, "--id", table)
    names = [name for name in rows.column_names if name not in taken] or rows.column_names
    if (usual := usual_id(names)) is not None:
        return usual
    if b"pandas" in (rows.schema.metadata or {}):
        index = rows.schema.pandas_metadata.get("index_columns", [])
        if len(index) == 1 and index[0] in names:
            return str(index[0])
    is_margin = names[0] == unnamed(0) and rows[names[0]].null_count == len(rows)
    return str(names[is_margin and len(names) > 1])


def check_key(
    rows: pa.Table, table: str, key: Key, graph: str | None, edges: EdgeList, guessed: bool
) -> Key:
    """Refuse ids that repeat, or that the edges show to be the wrong column."""
    distinct = key.ids.is_distinct()
    if not distinct and graph is not None and edges.graph is not None:
        key = Key(key.name, Ids(scoped(rows[key.name], rows[graph])), by_graph=True)
        distinct = key.ids.is_distinct()
    if edges.ends:
        sample = edges.head[:SAMPLE_EDGES]
        ends = [edges.keys(sample, end, key.by_graph) for end in edges.ends]
        match = _Match(key.ids, ends)
        if guessed and not key.by_graph and (match.share < 1 or not distinct):
            _refuse_if_outdone(rows, table, key, edges, ends, match if distinct else None)
        if guessed and distinct and not key.by_graph and usual_id([key.name]) is None:
            _mention_twins(rows, table, key, ends, match)
        if distinct and min(match.shares) < 0.5:
            _judge_few_matches(table, key, edges, match, guessed)
    if not distinct:
        raise key.ids.fault(key.name, table)
    if not edges.ends:
        emit(Notice(f"{edges.name} has no edges, so each row is filled without neighbours."))
    return key


class _Match:
    """How well some edges' ends fit a column of ids. Ends that are gaps do not count."""

    def __init__(self, ids: Ids, ends: list[Cells]) -> None:
        self._ids, self._ends = ids, ends
        self._unknown = [decoded(cells).filter(ids.rows(cells) < 0) for cells in ends]
        gaps = np.array([is_gap(cells, ids).sum() for cells in self._unknown])
        named = np.array([len(cells) for cells in ends]) - gaps
        lost = np.array([len(cells) for cells in self._unknown]) - gaps
        self.shares = 1 - lost / named.clip(min=1)
        self.share = 1 - lost.sum() / max(named.sum(), 1)

    def counts(self) -> tuple[int, int]:
        """How many nodes the ends name, and how many of those are among the ids."""
        named, lost = (
            pc.count_distinct(pa.chunked_array(map(self._ids.spell, each))).as_py()
            for each in (self._ends, self._unknown)
        )
        return named, named - lost

    def complaint(self, edges: EdgeList, column: str, table: str) -> str:
        named, found = self.counts()
        share = f"only {found:,}" if found else "none"
        subject = edges.name if len(edges.head) < SAMPLE_EDGES else f"the start of {edges.name}"
        return (
            f"{subject} names {named:,} nodes, but {share} of them are in column "
            f"{column!r} of {table}."
        )


def _refuse_if_outdone(
    rows: pa.Table, table: str, key: Key, edges: EdgeList, ends: list[Cells], match: _Match | None
) -> None:
    rivals = {name: _Match(ids, ends) for name, ids in _candidates(rows, key.name)}
    best = max(rivals, key=lambda name: rivals[name].share, default=None)
    if best is None or rivals[best].share <= (match.share if match else 0):
        return
    named, found = rivals[best].counts()
    fault = str(key.ids.fault(key.name, table)).splitlines()[0] if match is None else ""
    raise UserError(
        f"{match.complaint(edges, key.name, table) if match else fault}\n"
        f"Column {best!r} has {'all' if found == named else f'{found:,}'} of "
        f"{'them' if match else f'the nodes that {edges.name} names'}: pass --id {best}."
    )


def _mention_twins(rows: pa.Table, table: str, key: Key, ends: list[Cells], match: _Match) -> None:
    """Two columns may hold the same ids in different orders, and only the user knows which."""
    for name, ids in _candidates(rows, key.name):
        tied = _Match(ids, ends).share == match.share > 0.5
        if tied and (ids.rows(ends[0]) != key.ids.rows(ends[0])).any():
            text = f"Columns {key.name!r} and {name!r} of {table} fit the edges equally well."
            if key.name in ROW_NUMBER_NAMES:
                raise UserError(f"{text}\nSay which has the ids: --id {key.name} or --id {name}.")
            emit(Notice(f"{text} Took {key.name!r}; to take the other, pass --id {name}."))
            return


def fits(columns: list[Cells], edges: Table, options: TableOptions) -> list[float]:
    """For each column, the share of the first edges' ends that it holds; -1 if it repeats."""
    indexes = [Ids(cells) for cells in columns]
    listed = EdgeList(edges, options, lambda row: any(ids.has_any(row) for ids in indexes))
    ends = [listed.head[end][:SAMPLE_EDGES] for end in listed.ends]
    return [bool(ends) * _Match(ids, ends).share if ids.is_distinct() else -1 for ids in indexes]


def _candidates(rows: pa.Table, chosen: str) -> Iterator[tuple[str, Ids]]:
    """Other columns that could be ids."""
    tried = 0
    for name in rows.column_names:
        head = decoded(rows[name][:200])
        if name == chosen or head.null_count or not (is_text(head.type) or is_number(head.type)):
            continue
        if len(pc.unique(head)) < len(head) or _has_fractions(head):
            continue
        if (ids := Ids(rows[name])).is_distinct():
            yield name, ids
        if (tried := tried + 1) == MOST_CANDIDATES:
            return


def _has_fractions(cells: Cells) -> bool:
    return bool(pc.match_substring_regex(as_text(cells), r"^-?\d+\.\d+(e-\d+)?$").true_count)


def _judge_few_matches(table: str, key: Key, edges: EdgeList, match: _Match, guessed: bool) -> None:
    complaint = match.complaint(edges, key.name, table)
    names = edges.head.schema.names
    if edges.guessed and len(names) > 2:
        sample = edges.head[:SAMPLE_EDGES]
        shares = {name: _Match(key.ids, [sample[name]]).share for name in names[:MOST_CANDIDATES]}
        filled = [name for name in shares if 2 * sample[name].null_count < len(sample)]
        best = sorted(filled, key=lambda name: -shares[name])[:2]
        if len(best) == 2 and shares[best[1]] >= 0.5:
            source, target = sorted(best, key=names.index)
            raise UserError(
                f"in its first columns, {complaint}\nIts columns {source!r} and {target!r} fit "
                f"best: pass --edge-source {source} --edge-target {target}."
            )
    if match.share >= 0.5:
        return
    if guessed or not match.share:
        first = edges.head[edges.ends[0]][0].as_py()
        raise UserError(
            f"{complaint}\nIts ends, in {listing(edges.ends)}, look like {first!r}, and the ids "
            f"like {key.ids.keys[0].as_py()!r}. Name the right columns with --id, --edge-source "
            "and --edge-target."
            + (f" If they are right, pass --id {key.name}." if match.share else BY_POSITION)
        )
    emit(Notice(complaint))
