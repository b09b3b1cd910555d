"""Rows that one worker computes and another needs."""

import numpy as np
import torch

from distimpute.arrays import scratch_array
from distimpute.graph.share import Share
from distimpute.kernels import block_rows, spans
from distimpute.team import MESSAGE_BYTES, Team


class Wanted:
    """The nodes that each worker wants rows for. All build it, and call `deliver`, together.

    Args:
        nodes: this worker's, in ascending order.
        total: nodes in the graph.

    Attributes:
        by_any: whether any worker wants each node of the graph.
        place: each node's position among this worker's; past the end if it is not one.
    """

    def __init__(self, nodes: np.ndarray, total: int, team: Team) -> None:
        self._team, self._count = team, len(nodes)
        self.place = np.full(total, len(nodes), np.int32)
        self.place[nodes] = np.arange(len(nodes), dtype=np.int32)
        self._bits = team.gather(np.packbits(self.place < len(nodes), bitorder="little"))
        either = np.bitwise_or.reduce(self._bits)
        self.by_any = np.unpackbits(either, count=total, bitorder="little").view(bool)

    def includes(self, nodes: np.ndarray) -> bool:
        """Whether every worker's `nodes` are among those that it wants."""
        return all(self._team.gather(bool((self.place[nodes] < self._count).all())))

    def of(self, share: Share) -> np.ndarray:
        """The rows of a share that any worker wants."""
        return np.flatnonzero(self.by_any[share.rows])

    def pick(self, share: Share, rows: np.ndarray) -> np.ndarray:
        """`deliver` from all the rows of a share, which are spent."""
        own = self.of(share)
        if len(own) < len(rows):  # Moving them up in place spares a second array.
            for start, stop in spans(len(own), block_rows(rows.shape[1])):
                rows[start:stop] = rows[own[start:stop]]
        # A copy of a few rows lets the rest go.
        kept = rows[: len(own)].copy() if len(own) <= len(rows) // 16 else rows[: len(own)]
        return self.deliver(share.nodes.start + own, kept)

    def deliver(self, made: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Send each row to the workers that want it, and return this one's, by `place`.

        Args:
            made: the nodes of `rows`, in ascending order. The workers' make up `by_any`.
        """
        team = self._team
        if team.size == 1:
            return rows
        result = scratch_array((self._count, *rows.shape[1:]), rows.dtype)
        messages = max(team.gather(rows.nbytes)) * team.size // MESSAGE_BYTES + 1
        for nodes, part in zip(*(np.array_split(a, messages) for a in (made, rows)), strict=True):
            picks = [np.flatnonzero(bits[nodes >> 3] >> (nodes & 7) & 1) for bits in self._bits]
            sending, picked = [len(pick) for pick in picks], np.concatenate(picks)
            receiving = team.arriving(sending)
            arrived, their_rows = (
                team.exchange(torch.from_numpy(a[picked]), sending, receiving).numpy()
                for a in (nodes, part)
            )
            result[self.place[arrived]] = their_rows
        return result
