"""A store as a model may see it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from distimpute.codec import Codec
from distimpute.columns import HeldOut, Values
from distimpute.graph.gaps import Gaps
from distimpute.graph.products import multiply_rows
from distimpute.kernels import block_rows, in_parallel, scratch_array, spans
from distimpute.store import Store
from distimpute.team import Team

GAP_PATTERNS = 4096


def visible_values(store: Store, hidden: HeldOut | None, nodes: np.ndarray) -> Values:
    values = store.values(nodes)
    return values if hidden is None else hidden.hide(nodes, values)


def count_observed(store: Store, team: Team) -> np.ndarray:
    """How many observed cells each node has."""
    counts = np.empty(store.nodes, np.int32)

    def count(start: int, stop: int) -> None:
        counts[start:stop] = (~store.values(np.arange(start, stop)).gaps()).sum(axis=1)

    in_parallel(count, team.share(store.nodes), block_rows(len(store.columns)))
    return team.complete(counts)


class Dataset:
    """The graph and its visible cells.

    Args:
        hidden: cells that no model may see.
        observed_counts: `count_observed`, if it is at hand.
    """

    def __init__(
        self,
        store: Store,
        codec: Codec,
        team: Team,
        hidden: HeldOut | None = None,
        observed_counts: np.ndarray | None = None,
    ) -> None:
        self._store, self._hidden, self._given_counts = store, hidden, observed_counts
        self.codec, self.team = codec, team
        self.nodes, self.edges, self.csr = store.nodes, store.edges, store.csr
        self.degrees, self.graph_starts = store.degrees, store.graph_starts

    def cells(self, nodes: np.ndarray) -> np.ndarray:
        """Float32 of shape [len(nodes), columns], NaN where a cell is a gap or hidden."""
        return self.codec.encoding.cells(visible_values(self._store, self._hidden, nodes))

    @cached_property
    def _observed_counts(self) -> np.ndarray:
        if self._given_counts is not None:
            return self._given_counts
        return count_observed(self._store, Team.alone(gpu=False))

    @cached_property
    def visible_counts(self) -> np.ndarray:
        counts = self._observed_counts.copy()
        if self._hidden is not None:
            counts[self._hidden.nodes] -= self._hidden.mask.sum(axis=1, dtype=np.int32)
        return counts

    @cached_property
    def observed(self) -> np.ndarray:
        """Whether each node has a visible cell."""
        return self.visible_counts > 0

    @cached_property
    def strengths(self) -> np.ndarray:
        """Each node's sum of edge weights."""
        if not self._store.weighted:
            return self.degrees.astype(np.float32)
        ones, totals = np.ones((self.nodes, 1), np.float32), np.empty((self.nodes, 1), np.float32)
        none = np.empty(0, np.float32)
        multiply_rows(self.csr, ones, none, none, none, ones, False, totals, 0, self.nodes)
        return totals[:, 0]

    @cached_property
    def gaps(self) -> Gaps:
        """The pattern of the real gaps. Columns with no value at all do not count as gaps."""
        used = self._store.gap_counts < self.nodes
        lacking, validation = self._observed_counts < used.sum(), self._store.validation
        if validation is not None:
            lacking[validation.nodes] = True
        nodes = np.flatnonzero(lacking)
        count = min(len(nodes), GAP_PATTERNS, 4 * block_rows(len(used)))
        sample = np.random.default_rng(0).choice(nodes, count, replace=False)
        patterns = visible_values(self._store, validation, sample).gaps()
        return Gaps(patterns[:, self.codec.encoding.order])

    def map_rows(
        self,
        compute: Callable[[int, int], np.ndarray],
        width: int,
        dtype: DTypeLike = np.float32,
        block: int | None = None,
    ) -> np.ndarray:
        """Stack `compute(start, stop)` over all nodes. Workers divide them and share the result."""
        result = scratch_array((self.nodes, width), dtype)
        block = block or block_rows(max(width, self.codec.width))
        for start, stop in spans(self.team.share(self.nodes), block):
            result[start:stop] = compute(start, stop)
        return self.team.complete(result)

    def propagate(
        self,
        x: np.ndarray,
        left: np.ndarray | None = None,
        right: np.ndarray | None = None,
        own: np.ndarray | None = None,
        *,
        base: np.ndarray | None = None,
        squared: bool = False,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """diag(left) A diag(right) x + diag(own) base. Workers divide the rows, as in `map_rows`.

        Args:
            x: of shape [nodes, width].
            base: `x` unless given.
            squared: use the squares of the edges' weights.
            out: an array to reuse; not `x`.
        """
        x = np.require(x, np.float32, ["C", "W"])
        added = x if base is None else base
        result = scratch_array(x.shape, np.float32) if out is None else out
        factors = [
            np.require([] if f is None else f, np.float32, ["C", "W"]) for f in (left, right, own)
        ]
        in_parallel(
            lambda *span: multiply_rows(self.csr, x, *factors, added, squared, result, *span),
            self.team.share(self.nodes),
            block_rows(4 * x.shape[1] + 16),
        )
        return self.team.complete(result)
