"""A store as a model may see it."""

from functools import cached_property

import numpy as np

from distimpute.codec import Codec
from distimpute.columns import HeldOut, Values
from distimpute.graph.gaps import Gaps
from distimpute.graph.share import Share
from distimpute.kernels import block_rows, in_parallel
from distimpute.store import Store
from distimpute.store.csr import Csr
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
    """The graph and its visible cells. All workers build it together.

    Args:
        hidden: cells that no model may see.
        observed_counts: `count_observed`, if it is at hand.

    Attributes:
        share: this worker's nodes, for passes over the graph that divide among the workers.
        held_out: the nodes that have hidden cells.
        strengths: each node's sum of edge weights.
    """

    def __init__(
        self,
        store: Store,
        codec: Codec,
        team: Team,
        hidden: HeldOut | None = None,
        observed_counts: np.ndarray | None = None,
    ) -> None:
        self._store, self._hidden = store, hidden
        self._observed_counts = (
            count_observed(store, team) if observed_counts is None else observed_counts
        )
        self.codec, self.team = codec, team
        self.nodes, self.edges, self.share = store.nodes, store.edges, Share(store, team)
        self.degrees, self.graph_starts = store.degrees, store.graph_starts
        self.held_out = np.empty(0, np.int64) if hidden is None else hidden.nodes
        self.strengths = (
            self.propagate(np.ones((self.nodes, 1), np.float32))[:, 0]
            if store.weighted
            else self.degrees.astype(np.float32)
        )

    @property
    def csr(self) -> Csr:
        """The whole adjacency, for batches that reach anywhere."""
        return self._store.csr

    def cells(self, nodes: np.ndarray) -> np.ndarray:
        """Float32 of shape [len(nodes), columns], NaN where a cell is a gap or hidden."""
        return self.codec.encoding.cells(visible_values(self._store, self._hidden, nodes))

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

    def propagate(self, x: np.ndarray, *factors: np.ndarray, squared: bool = False) -> np.ndarray:
        """`Share.propagate` from and to arrays over all nodes, which had better be narrow."""
        share = self.share
        return share.gathered(share.propagate(x[share.rows], *factors, squared=squared))
