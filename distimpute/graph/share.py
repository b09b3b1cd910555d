"""One worker's nodes, and passes over the graph with arrays that hold only their rows."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch

from distimpute.arrays import scratch_array
from distimpute.graph.products import multiply_rows
from distimpute.kernels import block_rows, in_parallel
from distimpute.store import Store
from distimpute.team import MESSAGE_BYTES, Team, side_by_side


class Share:
    """A run of consecutive nodes. Only their partitions of the edges are read.

    Every worker must make the same calls of `propagate` and `gathered`.

    Attributes:
        rows: where the nodes lie in an array over the whole graph.
    """

    def __init__(self, store: Store, team: Team) -> None:
        self.team, self.nodes = team, team.share(store.nodes)
        self.rows = slice(self.nodes.start, self.nodes.stop)
        self._csr = store.csr_of(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def numbers(self, start: int, stop: int) -> np.ndarray:
        """The nodes of some rows of the share."""
        return np.arange(self.nodes.start + start, self.nodes.start + stop)

    def zeros(self, width: int) -> np.ndarray:
        return scratch_array((len(self), width), np.float32)

    def fill(
        self, out: np.ndarray, compute: Callable[[int, int], np.ndarray], block: int
    ) -> np.ndarray:
        """Set `out[start:stop]` to `compute(start, stop)`, for several blocks at once."""

        def write(start: int, stop: int) -> None:
            out[start:stop] = compute(start, stop)

        side_by_side(write, len(out), block)
        return out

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
        """The share's rows of diag(left) A diag(right) x + diag(own) base.

        Args:
            x: the share's rows, as are `base` and `out`.
            left, right, own: over all nodes. A row costs next to nothing where `left` is 0.
            base: `x` unless given.
            squared: use the squares of the edges' weights.
            out: an array to reuse; not `x`.
        """
        x = _writable(x)
        result = self.zeros(x.shape[1]) if out is None else out
        left, right, own = (_writable(np.empty(0) if f is None else f) for f in (left, right, own))
        terms = left, right, own, x if base is None else base, squared, result, self.nodes.start

        def add(first: int, rows: np.ndarray, begins: bool) -> None:
            in_parallel(
                lambda *span: multiply_rows(self._csr, rows, first, begins, *terms, *span),
                self.nodes,
                block_rows(4 * x.shape[1] + 16),
            )

        add(self.nodes.start, x, begins=True)
        for first, rows in self._visitors(x):
            add(first, rows, begins=False)
        return result

    def gathered(self, rows: np.ndarray) -> np.ndarray:
        """Every worker's rows, as one array over the whole graph."""
        if self.team.size == 1:
            return rows
        whole = scratch_array((self._csr.nodes, *rows.shape[1:]), rows.dtype)
        whole[self.rows] = rows
        return self.team.complete(whole)

    def _visitors(self, x: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The first node and the rows of each other worker, passed round a ring one at a time."""
        team, nodes, ranks = self.team, self._csr.nodes, np.arange(self.team.size)
        if team.size == 1:
            return
        room = scratch_array((math.ceil(nodes / team.size), x.shape[1]), np.float32)
        messages = room.nbytes // MESSAGE_BYTES + 1
        for turn in range(1, team.size):
            source, target = (team.rank - turn) % team.size, (team.rank + turn) % team.size
            theirs = team.share(nodes, source)
            arrived = room[: len(theirs)]
            for sent, part in zip(
                *(np.array_split(a, messages) for a in (x, arrived)), strict=True
            ):
                sizes = len(sent) * (ranks == target), len(part) * (ranks == source)
                team.exchange(torch.from_numpy(sent), *sizes, out=torch.from_numpy(part))
            yield theirs.start, arrived


def _writable(array: np.ndarray) -> np.ndarray:
    """One type of array, so that the kernel is compiled once."""
    return np.require(array, np.float32, ["C", "W"])
