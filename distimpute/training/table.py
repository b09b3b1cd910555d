"""Per-node parameters, sharded over the workers."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from distimpute.arrays import scratch_array
from distimpute.kernels import spans
from distimpute.team import Team, uploaded

SEEDED_ROWS = 1 << 14
MEMORY_SHARE, CARD_SHARE = 0.25, 0.5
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
        home: the worker's card if it has room, and otherwise the host.
    """

    def __init__(
        self, nodes: int, team: Team, seed: int, width: int, learning_rate: float, spread: float
    ) -> None:
        self.nodes, self.team, self.width, self.learning_rate = nodes, team, width, learning_rate
        self.owned = owned = team.share(nodes)
        self.home = _home(team.device, 4 * len(owned) * (2 * width + 1))
        self.rows, self.squares = self._zeros(len(owned), width), self._zeros(len(owned))
        self.looked_up: Tensor | None = None
        self._ends = [team.share(nodes, rank).stop for rank in range(team.size)]
        for start, stop in spans(nodes, SEEDED_ROWS):
            low, high = max(start, owned.start), min(stop, owned.stop)
            if low < high:
                rng = np.random.default_rng([seed, start])
                drawn = rng.standard_normal((high - start, width), np.float32)[low - start :]
                self.rows[low - owned.start : high - owned.start] = torch.from_numpy(spread * drawn)

    def lookup(self, nodes: np.ndarray) -> Tensor:
        self._route = self._find(nodes)
        self.looked_up = self._fetch(self._route).requires_grad_()
        return self.looked_up

    def read(self, nodes: np.ndarray) -> Tensor:
        return self._fetch(self._find(nodes))

    def own_rows(self) -> np.ndarray:
        return self.rows.cpu().numpy()

    def copy_of_rows(self) -> Tensor:
        return self._zeros(*self.rows.shape).copy_(self.rows)

    def descend(self, gradient: Tensor, lr_share: float) -> None:
        """Row-wise Adagrad on the rows of the last lookup."""
        route, self.looked_up = self._route, None
        if self.team.size > 1:
            gradient = self.team.exchange(gradient[route.order], route.asked, route.served)
        distinct, places = (
            uploaded(torch.from_numpy(some), self.home)
            for some in np.unique(route.local.numpy(), return_inverse=True)
        )
        total = self.rows.new_zeros(len(distinct), self.width)
        total.index_add_(0, places, gradient.to(self.home))
        squares = self.squares.index_select(0, distinct).add_(total.square().mean(dim=1))
        self.squares.index_copy_(0, distinct, squares)
        rates = -self.learning_rate * lr_share / (squares.sqrt() + 1e-10)
        self.rows.index_add_(0, distinct, total.mul_(rates[:, None]))

    def _zeros(self, *shape: int) -> Tensor:
        if self.home.type == "cpu":
            return torch.from_numpy(scratch_array(shape, np.float32))
        return torch.zeros(shape, device=self.home)

    def _find(self, nodes: np.ndarray) -> _Route:
        wanted = torch.tensor(np.asarray(nodes), dtype=torch.int64)
        if self.team.size == 1:
            return _Route(wanted[:0], [], [], wanted)
        owners = np.searchsorted(self._ends, wanted.numpy(), side="right").astype(np.int16)
        order = torch.from_numpy(np.argsort(owners, kind="stable"))
        asked = np.bincount(owners, minlength=self.team.size).tolist()
        served = self.team.arriving(asked)
        local = self.team.exchange(wanted[order], asked, served) - self.owned.start
        return _Route(uploaded(order, self.team.device), asked, served, local)

    def _fetch(self, route: _Route) -> Tensor:
        rows = self.rows.index_select(0, uploaded(route.local, self.home))
        rows = uploaded(rows, self.team.device)
        if self.team.size == 1:
            return rows
        arrived = self.team.exchange(rows, route.served, route.asked)
        return torch.empty_like(arrived).index_copy_(0, route.order, arrived)


def _home(device: torch.device, size: int) -> torch.device:
    too_large = device.type == "cuda" and size > CARD_SHARE * torch.cuda.mem_get_info(device)[0]
    return torch.device("cpu") if too_large else device
