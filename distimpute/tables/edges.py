"""Reading an edge list: its ends and its weights, in blocks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.errors import UserError
from distimpute.tables.cells import Cells, as_floats, decoded, is_number, is_text
from distimpute.tables.guessing import Speller, decimal_mark
from distimpute.tables.header import KnownIds
from distimpute.tables.ids import Ids, as_typed, scoped
from distimpute.tables.inputs import Input, Table
from distimpute.tables.names import find_column, listing, match_column, unnamed, usual_ends
from distimpute.tables.options import TableOptions
from distimpute.tables.spelling import NUMBER_GAPS, WORD_GAPS

BLOCK_EDGES = 1 << 21


class EdgeList:
    """An edge list with its columns chosen.

    Attributes:
        head: its first rows, with all their columns.
        ends: the names of the source and the target column; none if it is empty.
        guessed: whether those were taken by position alone.
    """

    def __init__(self, table: Table, options: TableOptions, known: KnownIds) -> None:
        self._options = options
        self._input = Input(table, replace(options, header=None, separator=None, sheet=None), known)
        self.name = self._input.name
        self._batches = self._input.batches()
        self.head = next(self._batches)
        with suppress(StopIteration):
            while not len(self.head):
                self.head = next(self._batches)
        self.ends: list[str] = []
        self.guessed = False
        self._weight: str | None = None
        self.graph: str | None = None
        if len(self.head):
            self._choose_columns(self.head.schema.names)

    def _choose_columns(self, names: list[str]) -> None:
        options = self._options
        asked = {
            "--edge-source": options.edge_source,
            "--edge-target": options.edge_target,
            "--edge-weight": options.edge_weight,
        }
        source, target, self._weight = (
            None if wanted is None else find_column(names, wanted, option, self.name)
            for option, wanted in asked.items()
        )
        self.graph = match_column(names, options.graph_id) if options.graph_id else None
        usual = usual_ends(names)
        self.guessed = usual is None and None in (source, target)
        is_wide = len(names) > max(len(self.head) - 1, 10)
        if self.guessed and is_wide and _are_numbers(self.head.columns[1:12]):
            raise UserError(
                f"{self.name} has {len(names):,} columns of numbers, like an adjacency matrix or "
                "a transposed edge list.\nGive it a row for each edge, or name the columns of "
                "the ends with --edge-source and --edge-target."
            )
        numbered = len(names) > 2 and names[0] in (unnamed(0), "") and names[1] != unnamed(1)
        taken = source, target, self._weight, self.graph
        free = iter(name for name in usual or names[numbered:] if name not in taken)
        ends = [next(free, None) if end is None else end for end in (source, target)]
        self.ends = [end for end in ends if end is not None]
        if len(set(self.ends)) < 2:
            raise UserError(
                f"{self.name} needs two columns, for the ends of each edge, and has "
                f"{listing(names)}.\nName them with --edge-source and --edge-target."
            )

    def keys(self, block: pa.Table | pa.RecordBatch, end: str, by_graph: bool) -> Cells:
        return scoped(block[end], block[self.graph]) if by_graph else block[end]

    def blocks(self, size: int) -> Iterator[pa.Table]:
        """Equal blocks whatever the file's format, so that unlisted nodes get the same numbers."""
        if not self.ends:
            return
        names = [*dict.fromkeys(n for n in (*self.ends, self._weight, self.graph) if n is not None)]
        held: list[pa.RecordBatch] = []
        room = size
        for batch in chain([self.head], self._batches):
            batch = batch.select(names)
            if held and not batch.schema.equals(held[0].schema):
                yield pa.Table.from_batches(held)
                held, room = [], size
            while room <= len(batch):
                yield pa.Table.from_batches([*held, batch[:room]])
                held, batch, room = [], batch[room:], size
            held.append(batch)
            room -= len(batch)
        yield pa.Table.from_batches(held)

    def weights(self, block: pa.Table, kept: np.ndarray, first_row: int) -> np.ndarray | None:
        if self._weight is None:
            return None
        values = decoded(block[self._weight])
        if is_text(values.type):
            separator = self._input.separator
            mark = decimal_mark(pa.table({"": values[:9999].cast(pa.string())}), [""], separator)
            speller = Speller(self.name, decimal=self._options.decimal or mark)
            values = speller.guess(self._weight, values, numeric=True).read(values)
        readable = is_number(values.type) or values.type == pa.bool_()
        weights = as_floats(values) if readable else np.full(len(block), np.nan)
        wrong = np.flatnonzero(kept & ~((weights >= 0) & (weights <= np.finfo(np.float32).max)))
        if len(wrong):
            cell = block[self._weight][wrong[0]].as_py()
            raise UserError(
                f"row {first_row + wrong[0] + 1:,} of {self.name} has "
                f"{'no weight' if cell is None else f'the weight {cell!r}'} in column "
                f"{self._weight!r}.\nGive each edge a finite weight of 0 or more, or leave out "
                "--edge-weight."
            )
        return np.where(kept, weights, 0).astype(np.float32)


def _are_numbers(columns: list[pa.Array]) -> bool:
    firsts = (as_typed(cells[:1]).fill_null("0") for cells in columns)
    return all(pc.match_substring_regex(first, r"^[\d.e+-]+$").true_count for first in firsts)


def is_gap(ends: Cells, ids: Ids) -> np.ndarray:
    """Which of these ends, none of them a listed id, say that there is no node."""
    text = pc.utf8_lower(as_typed(ends)).fill_null("")
    text = pc.replace_substring_regex(text, r"^[-=_–—─]+$", "")  # A ruler.
    gaps = pa.array(NUMBER_GAPS if ids.integers else WORD_GAPS, text.type)
    return np.asarray(pc.is_in(text, gaps).to_numpy(zero_copy_only=False))
