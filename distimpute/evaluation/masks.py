"""Which cells to hide, and which nodes they are scored on."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit

from distimpute.arrays import scratch_array
from distimpute.columns import HeldOut
from distimpute.errors import UserError
from distimpute.evaluation.walks import as_matrix, blocks, evenly, graph_of
from distimpute.store import Store

PROTOCOLS = ("plain", "sat", "graphs")
STEEPNESS = {"degree": 6.0, "region": 40.0, "value": 6.0}
"""By how much the log-odds of being hidden differ between the most and least exposed."""
PATTERNS = ("random", *STEEPNESS)

SAT_SEED = 72
SAT_MISSING = 0.6
SHARES = {"sat": (0.4, 0.5), "graphs": (0.7, 0.8)}
"""Where the training share ends, and where the test share begins."""
REGIONS = 50
QUANTILE_CELLS = 1 << 22


class Role(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class Masking:
    """How values are hidden.

    Attributes:
        missing: share of nodes that lose all their values.
        incomplete: share of the other nodes' cells that are hidden.
        pattern: `random`, or likelier at low `degree`, by `region` or at a high `value`.
        protocol: `plain` scores every hidden cell. `sat` is the split of nodes in the SAT, ITR
            and RITR papers, which fixes `missing`. `graphs` is DPGAN's split of a collection.
    """

    missing: float = 0.0
    incomplete: float = 0.0
    pattern: str = "random"
    protocol: str = "plain"

    def __post_init__(self) -> None:
        for name, known in ("pattern", PATTERNS), ("protocol", PROTOCOLS):
            if getattr(self, name) not in known:
                raise UserError(
                    f"--{name} {getattr(self, name)} is unknown.\nChoose from {', '.join(known)}."
                )
        for name in "missing", "incomplete":
            if not 0 <= getattr(self, name) <= 1:
                raise UserError(f"--{name} is {getattr(self, name)}.\nPass a share from 0 to 1.")
        if self.protocol == "sat":
            if self.missing not in (0, SAT_MISSING):
                raise UserError(
                    f"--protocol sat always hides {SAT_MISSING:.0%} of the nodes, and --missing is "
                    f"{self.missing}.\nLeave out one of the two."
                )
            object.__setattr__(self, "missing", SAT_MISSING)
        if not (self.missing or self.incomplete):
            raise UserError("nothing would be hidden.\nPass --missing, --incomplete or both.")
        if self.protocol != "graphs" and 1 in (self.missing, self.incomplete):
            raise UserError("every value would be hidden.\nPass shares below 1.")


def draw_roles(store: Store, masking: Masking, seed: int) -> np.ndarray:
    """Each node's `Role`."""
    if masking.protocol == "plain":
        return np.full(store.nodes, Role.TEST, np.int8)
    if masking.protocol == "sat":
        return _by_node(store, _cut(store.nodes, SAT_SEED, SHARES["sat"]))
    graphs = graph_of(store, np.arange(store.nodes))
    if graphs is None or graphs[-1] < 9:
        raise UserError(
            "--protocol graphs splits a collection of at least 10 graphs, and this is not one.\n"
            "Ingest it with --graph-id, or choose another protocol."
        )
    return _cut(graphs[-1] + 1, seed, SHARES["graphs"])[graphs]


class Mask:
    """The cells that a model must not see, at one bit each. Some may be gaps already."""

    def __init__(self, store: Store, masking: Masking, seed: int) -> None:
        self.store, self.roles = store, draw_roles(store, masking, seed)
        self.bits = scratch_array((store.nodes, -(-len(store.columns) // 8)), np.uint8)
        rng = np.random.default_rng(seed)
        exposure = None if masking.pattern == "random" else Exposure(store, masking.pattern, seed)
        if masking.protocol == "sat":
            empty = self.roles != Role.TRAIN
        elif exposure:
            empty = rng.random(store.nodes) < exposure.chance(exposure.of_nodes, masking.missing)
        else:
            kept = 1 - masking.missing
            empty = _by_node(store, _cut(store.nodes, seed, (kept, kept))) == Role.TEST
        for nodes in blocks(store, store.node_of_row):
            chance: float | np.ndarray = masking.incomplete
            if exposure and masking.incomplete:
                chance = exposure.chance(exposure.of_cells(nodes), masking.incomplete)
            hidden = (rng.random((len(nodes), len(store.columns))) < chance) | empty[nodes, None]
            if masking.protocol == "graphs":
                hidden[self.roles[nodes] == Role.TRAIN] = False
            self.bits[nodes] = np.packbits(hidden, axis=1)

    def cells(self, nodes: np.ndarray) -> np.ndarray:
        return np.unpackbits(self.bits[nodes], axis=1, count=len(self.store.columns)).view(bool)

    def removed(self, nodes: np.ndarray) -> np.ndarray:
        """The cells that leave the store. Validation cells stay, for the training loop."""
        return self.cells(nodes) & (self.roles[nodes, None] != Role.VALIDATION)

    def validation(self) -> HeldOut | None:
        nodes = np.flatnonzero(self.roles == Role.VALIDATION)
        if not len(nodes):
            return None
        parts = blocks(self.store, nodes)
        mask = np.vstack([self.cells(part) & ~self.store.values(part).gaps() for part in parts])
        some = mask.any(axis=1)
        return HeldOut(nodes[some], mask[some]) if some.any() else None


class Exposure:
    """How prone nodes and cells are to be hidden under an uneven pattern, as ranks in [0, 1]."""

    def __init__(self, store: Store, pattern: str, seed: int) -> None:
        self.store, self.pattern = store, pattern
        self.rng = np.random.default_rng([seed, 1])
        if pattern == "degree":
            keys = -store.degrees
        elif pattern == "region":
            keys = _regions(store, self.rng)
        else:
            sample = evenly(store.node_of_row, QUANTILE_CELLS // len(store.columns))
            columns = as_matrix(store.values(sample)).T
            self.quantiles = [np.sort(column[~np.isnan(column)]) for column in columns]
            keys = np.concatenate([self._ranks(part).mean(axis=1) for part in blocks(store)])
        self.of_nodes = np.empty(store.nodes)
        order = np.lexsort([self.rng.random(store.nodes), keys])
        self.of_nodes[order] = (np.arange(store.nodes) + 0.5) / store.nodes

    def of_cells(self, nodes: np.ndarray) -> np.ndarray:
        if self.pattern == "value":
            return self._ranks(nodes, self.rng.random((len(nodes), len(self.quantiles))))
        return self.of_nodes[nodes, None]

    def chance(self, ranks: np.ndarray, share: float) -> np.ndarray:
        """A logistic curve over the ranks, shifted so that its mean is `share`."""
        steepness = STEEPNESS[self.pattern]
        with np.errstate(divide="ignore"):
            odds = np.expm1(steepness * share) / (np.exp(steepness) - np.exp(steepness * share))
            return expit(steepness * ranks + np.log(odds))

    def _ranks(self, nodes: np.ndarray, within_ties: float | np.ndarray = 0.5) -> np.ndarray:
        cells = as_matrix(self.store.values(nodes))
        below, upto = (
            np.column_stack(list(self._shares(cells, side))) for side in ("left", "right")
        )
        return np.where(np.isnan(cells), 0.5, below + within_ties * (upto - below))

    def _shares(self, cells: np.ndarray, side: str) -> Iterator[np.ndarray]:
        for quantiles, column in zip(self.quantiles, cells.T, strict=True):
            yield quantiles.searchsorted(column, side) / max(len(quantiles), 1)  # type: ignore[call-overload]


def _regions(store: Store, rng: np.random.Generator) -> np.ndarray:
    """A random key for each node, shared by all that are nearest to the same random centre."""
    if (graphs := graph_of(store, np.arange(store.nodes))) is not None:
        return rng.random(graphs[-1] + 1)[graphs]
    keys, reached = rng.random(store.nodes), np.zeros(store.nodes, bool)
    frontier = rng.choice(store.nodes, int(np.clip(store.nodes // 20, 1, REGIONS)), replace=False)
    reached[frontier] = True
    while len(frontier):
        found = []
        for nodes in blocks(store, frontier):
            owners, ends, _ = store.edges_of(nodes)
            new = ~reached[ends]
            keys[ends[new]], reached[ends] = keys[nodes[owners[new]]], True
            found.append(np.unique(ends[new]))
        frontier = np.concatenate(found)
    return keys


def _cut(count: int, seed: int, shares: tuple[float, float]) -> np.ndarray:
    """Roles for `count` things. The legacy generator is what gives the papers' split."""
    order = np.random.RandomState(seed).permutation(count)
    roles = np.full(count, Role.TRAIN, np.int8)
    roles[order[int(shares[0] * count) :]] = Role.VALIDATION
    roles[order[int(shares[1] * count) :]] = Role.TEST
    return roles


def _by_node(store: Store, by_row: np.ndarray) -> np.ndarray:
    by_node = np.empty_like(by_row)
    by_node[store.node_of_row] = by_row
    return by_node
