"""Communities with skewed degrees. Nodes are numbered community by community."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distimpute.errors import UserError

COMMUNITY_NODES = 150
FAR_EDGE_SHARE = 0.2
BLOCK_EDGES = 1 << 20
SKEWED_ROUNDS = 4


@dataclass(frozen=True)
class Communities:
    """Consecutive ranges of nodes. If `separate`, no edge joins two: each is a graph."""

    offsets: np.ndarray
    of_node: np.ndarray
    separate: bool

    @classmethod
    def draw(cls, rng: np.random.Generator, nodes: int, graphs: int | None) -> "Communities":
        count = graphs or max(nodes // COMMUNITY_NODES, min(8, nodes))
        shares = rng.lognormal(sigma=0.3 if graphs else 0.7, size=count)
        sizes = 1 + rng.multinomial(nodes - count, shares / shares.sum())
        of_node = np.repeat(np.arange(count, dtype=np.int32), sizes)
        return cls(np.concatenate([[0], sizes.cumsum()]), of_node, separate=bool(graphs))

    def members(self, rng: np.random.Generator, communities: np.ndarray, skew: float) -> np.ndarray:
        """One node of each community. With `skew` above 1, the first nodes are hubs."""
        first = self.offsets[communities]
        sizes = self.offsets[communities + 1] - first
        position = rng.random(len(first)) ** skew
        if skew > 1:  # Thins the far end as well, which leaves some nodes with few edges or none.
            position *= rng.random(len(first)) ** 0.25
        return first + (position * sizes).astype(np.int64)


def edge_blocks(
    rng: np.random.Generator, communities: Communities, edges: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (sources, targets): exactly `edges` distinct pairs in all, with no self-loop."""
    offsets, nodes = communities.offsets, len(communities.of_node)
    even_cuts = np.linspace(0, nodes, 2 + edges // BLOCK_EDGES)
    cuts = np.unique(offsets[np.searchsorted(offsets, even_cuts)])
    for start, stop in pairwise(cuts.tolist()):
        quota = edges * stop // nodes - edges * start // nodes
        if quota > _pair_count(communities, start, stop) // 2:
            raise UserError(
                f"{edges:,} edges would join over half of all possible pairs of {nodes:,} nodes. "
                "Ask for fewer edges or more nodes."
            )
        keys = _distinct_pairs(rng, communities, start, stop, quota)
        yield np.divmod(rng.permutation(keys), nodes)


def _pair_count(communities: Communities, start: int, stop: int) -> int:
    """How many pairs the nodes from `start` to `stop` have to choose from."""
    if not communities.separate:
        return (stop - start) * (len(communities.of_node) - 1) // 2
    sizes = np.bincount(communities.of_node[start:stop])
    return int((sizes * (sizes - 1) // 2).sum())


def _distinct_pairs(
    rng: np.random.Generator, communities: Communities, start: int, stop: int, quota: int
) -> np.ndarray:
    """Draw `quota` pairs as `source * nodes + target`, with sources from `start` to `stop`."""
    nodes = len(communities.of_node)
    keys, rounds = np.empty(0, np.int64), 0
    while shortfall := quota - len(keys):
        # Crowded communities run out of new pairs, so the last rounds draw evenly.
        skew, far_share = (2.0, FAR_EDGE_SHARE) if rounds < SKEWED_ROUNDS else (1.0, 1.0)
        home = communities.of_node[rng.integers(start, stop, shortfall)]
        away = home.copy()
        if not communities.separate:
            far = rng.random(shortfall) < far_share
            away[far] = communities.of_node[rng.integers(0, nodes, far.sum())]
        source, target = communities.members(rng, home, skew), communities.members(rng, away, skew)
        inside = (start <= target) & (target < stop)
        # Of the two blocks that could draw a pair, parity lets only one keep it.
        keep = np.where(inside, source != target, (source < target) == ((source + target) % 2 == 0))
        swap = inside & (source > target)
        drawn = np.where(swap, target * nodes + source, source * nodes + target)[keep]
        drawn.sort()
        keys = np.sort(np.concatenate([keys, drawn]), kind="stable")
        keys, rounds = keys[np.diff(keys, prepend=-1) > 0], rounds + 1
    return keys
