"""Turning the ends of an edge list into row numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distimpute.kernels import in_parallel
from distimpute.resources import memory_budget
from distimpute.store.adjacency import Edges
from distimpute.tables.cells import decoded
from distimpute.tables.edges import BLOCK_EDGES, EdgeList, is_gap
from distimpute.tables.ids import Ids, as_typed


@dataclass
class NumberedEdges:
    """Edges between row numbers, on disk. Nodes that only they name come after the table's rows.

    Attributes:
        unlisted: the ids of those nodes, as the edge list spells them.
        skipped: edges that lack an end.
    """

    files: list[Path]
    unlisted: pa.Array
    skipped: int = 0

    def __iter__(self) -> Iterator[Edges]:
        for path in self.files:
            with np.load(path) as block:
                yield block["sources"], block["targets"], block.get("weights")


def number_edges(
    edges: EdgeList, ids: Ids, by_graph: bool, scratch: Path, advance: Callable[[int], None]
) -> NumberedEdges:
    result = NumberedEdges([], pa.array([], pa.large_string()))
    seen, first_row = result.unlisted, 0
    # A look-up by hash builds its table anew, so it is given as many edges as there are nodes.
    size = max(BLOCK_EDGES, min(len(ids), memory_budget() // 512) * ids.is_hashed)
    for block in edges.blocks(size):
        keys = [edges.keys(block, end, by_graph) for end in edges.ends]
        ends = in_parallel(lambda end, _, keys=keys: ids.rows(keys[end]), 2, 1)  # type: ignore[misc]
        unknown = [np.flatnonzero(rows < 0) for rows in ends]
        kept = np.ones(len(block), bool)
        for cells, places in zip(keys, unknown, strict=True):
            if len(places):
                kept[places[is_gap(decoded(cells).take(places), ids)]] = False
        for end, cells, rows, places in zip(edges.ends, keys, ends, unknown, strict=True):
            if len(places := places[kept[places]]):
                spelled = ids.spell(decoded(cells).take(places))
                known = len(seen)
                seen = pc.unique(pa.concat_arrays([seen, spelled]))
                rows[places] = len(ids) + pc.index_in(spelled, seen).to_numpy()
                firsts = places[pc.index_in(seen[known:], spelled).to_numpy()]
                typed = as_typed(decoded(block[end]).take(firsts))
                result.unlisted = pa.concat_arrays([result.unlisted, typed])
        result.skipped += int((~kept).sum())
        arrays = {"sources": ends[0], "targets": ends[1]}
        if (weights := edges.weights(block, kept, first_row)) is not None:
            arrays["weights"] = weights
            kept &= weights > 0
        result.files.append(scratch / f"edges-{len(result.files)}.npz")
        chosen = slice(None) if kept.all() else kept
        np.savez(result.files[-1], allow_pickle=False, **{k: v[chosen] for k, v in arrays.items()})
        first_row += len(block)
        advance(len(block))
    return result
