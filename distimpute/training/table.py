"""Per-node parameters, sharded over the workers."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from distimpute.kernels import scratch_array, spans
from distimpute.team import Team

SEEDED_ROWS = 1 << 14
MEMORY_SHARE = 0.25
NARROWEST = 4


def affordable_width(width: int, nodes: int, memory: int) -> int:
    """Halve a table's width until it fits its share of the memory."""
    while width > NARROWEST and 4 * width * nodes > MEMORY_SHARE * memory:
        width //= 2
    return width


@dataclass(frozen=True)
class _Route:
    """Where one lookup's rows came from.

    Attributes:
        order: sorts the asked nodes by owner.
        asked, served: how many rows this worker asked of each, and served to each.
        local: the rows that it served.
    """

    order: Tensor
    asked: list[int]
    served: list[int]
    local: Tensor


class ShardedTable:
    """A `NodeTable` whose rows live on the worker that owns their nodes, and travel by all-to-all.

    Attributes:
        owned: this worker's nodes.
        rows, squares: their values, and Adagrad's sums of mean squared gradients.
        looked_up: the rows of the last `lookup`, until they are trained.
    """

    def __init__(
        self, nodes: int, team: Team, seed: int, width: int, learning_rate: float, spread: float
    ) -> None:
        self.nodes, self.team, self.width, self.learning_rate = nodes, team, width, learning_rate
        self.owned = owned = team.share(nodes)
        self.rows = scratch_array((len(owned), width), np.float32)
        self.squares = scratch_array(len(owned), np.float32)
        self.looked_up: Tensor | None = None
        self._ends = [team.share(nodes, rank).stop for rank in range(team.size)]
        for start, stop in spans(nodes, SEEDED_ROWS):
            low, high = max(start, owned.start), min(stop, owned.stop)
            if low < high:
                rng = np.random.default_rng([seed, start])
                drawn = rng.standard_normal((high - start, width), np.float32)[low - start :]
                self.rows[low - owned.start : high - owned.start] = spread * drawn

    def lookup(self, nodes: np.ndarray) -> Tensor:
        self._route = self._find(nodes)
        self.looked_up = self._fetch(self._route).requires_grad_()
        return self.looked_up

    def read(self, nodes: np.ndarray) -> Tensor:
        return self._fetch(self._find(nodes))

    def whole(self) -> np.ndarray:
        if self.team.size == 1:
            return self.rows
        rows = scratch_array((self.nodes, self.width), np.float32)
        rows[self.owned.start : self.owned.stop] = self.rows
        return self.team.complete(rows)

    def descend(self, gradient: Tensor, lr_share: float) -> None:
        """Row-wise Adagrad on the rows of the last lookup."""
        route, self.looked_up = self._route, None
        if self.team.size > 1:
            gradient = self._exchange(gradient[route.order], route.asked, route.served)
        distinct, places = np.unique(route.local.numpy(), return_inverse=True)
        local, rows = torch.from_numpy(distinct), torch.from_numpy(self.rows)
        total = torch.zeros(len(local), self.width)
        total.index_add_(0, torch.from_numpy(places), gradient.cpu())
        self.squares[distinct] += total.square().mean(dim=1).numpy()
        rates = self.learning_rate * lr_share / (np.sqrt(self.squares[distinct]) + 1e-10)
        rows.index_add_(0, local, total.mul_(torch.from_numpy(-rates)[:, None]))

    def _find(self, nodes: np.ndarray) -> _Route:
        wanted = torch.tensor(np.asarray(nodes), dtype=torch.int64)
        if self.team.size == 1:
            return _Route(wanted[:0], [], [], wanted)
        owners = np.searchsorted(self._ends, wanted.numpy(), side="right").astype(np.int16)
        order = torch.from_numpy(np.argsort(owners, kind="stable"))
        asked, each = np.bincount(owners, minlength=self.team.size).tolist(), [1] * self.team.size
        served = self._exchange(torch.tensor(asked), each, each).tolist()
        local = self._exchange(wanted[order], asked, served).cpu() - self.owned.start
        return _Route(order.to(self.team.device), asked, served, local)

    def _fetch(self, route: _Route) -> Tensor:
        rows = torch.from_numpy(self.rows).index_select(0, route.local)
        if self.team.size == 1:
            return rows.to(self.team.device)
        arrived = self._exchange(rows, route.served, route.asked)
        return torch.empty_like(arrived).index_copy_(0, route.order, arrived)

    def _exchange(self, sent: Tensor, sending: list[int], receiving: list[int]) -> Tensor:
        sent = sent.to(self.team.device).contiguous()
        received = sent.new_empty((sum(receiving), *sent.shape[1:]))
        dist.all_to_all_single(received, sent, receiving, sending)
        return received
