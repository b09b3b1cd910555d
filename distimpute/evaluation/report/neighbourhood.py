"""Gaps and held-out error by a node's place in the graph."""

from collections.abc import Mapping, Sequence

import numpy as np

from distimpute.evaluation.report.charts import Bar
from distimpute.evaluation.walks import blocks
from distimpute.store import Store

DEGREES = {"0": 0, "1": 1, "2–3": 2, "4–7": 4, "8–15": 8, "16–31": 16, "32–127": 32, "128+": 128}
DISTANCES = ("own row", "1 hop", "2 hops", "3 hops", "farther")


def gaps_by_degree(degrees: np.ndarray, gaps: np.ndarray) -> list[Bar]:
    return _ratios(list(DEGREES), _band(degrees), gaps.mean(axis=1), np.ones(len(gaps)))


def error_by_degree(store: Store, held: Mapping[str, np.ndarray]) -> list[Bar]:
    return _errors(list(DEGREES), _band(store.degrees[held["nodes"]]), held)


def error_by_distance(store: Store, held: Mapping[str, np.ndarray]) -> list[Bar]:
    """By the hops from a held-out node to the nearest value that is left."""
    nodes = held["nodes"]
    hops = np.where(_observed_cells(store, nodes) > held["cells"], 0, len(DISTANCES) - 1)
    emptied = nodes[hops > 0]
    for distance in range(1, len(DISTANCES) - 1):
        unsettled = np.flatnonzero(hops > distance)
        hops[unsettled[_reaches_value(store, nodes[unsettled], distance, emptied)]] = distance
    return _errors(DISTANCES, hops, held)


def _reaches_value(store: Store, nodes: np.ndarray, hops: int, emptied: np.ndarray) -> np.ndarray:
    """Whether a walk of `hops` edges leads from each node to one that has a value."""
    if not hops:
        return (_observed_cells(store, nodes) > 0) & ~np.isin(nodes, emptied)
    found = [np.zeros(0, bool)]
    for some in blocks(store, nodes):
        owners, ends, _ = store.edges_of(some)
        distinct, places = np.unique(ends, return_inverse=True)
        reached = _reaches_value(store, distinct, hops - 1, emptied)[places]
        found.append(np.bincount(owners[reached], minlength=len(some)) > 0)
    return np.concatenate(found)


def _observed_cells(store: Store, nodes: np.ndarray) -> np.ndarray:
    counts = [(~store.values(some).gaps()).sum(axis=1) for some in blocks(store, nodes)]
    return np.concatenate([np.zeros(0, int), *counts])


def _band(degrees: np.ndarray) -> np.ndarray:
    return np.searchsorted(list(DEGREES.values()), degrees, side="right") - 1


def _errors(labels: Sequence[str], groups: np.ndarray, held: Mapping[str, np.ndarray]) -> list[Bar]:
    squares = _ratios(labels, groups, held["errors"], held["mean_errors"])
    return [bar._replace(value=bar.value**0.5) for bar in squares]


def _ratios(
    labels: Sequence[str], groups: np.ndarray, above: np.ndarray, below: np.ndarray
) -> list[Bar]:
    totals = (np.bincount(groups, weights, len(labels)) for weights in (above, below, None))
    return [
        Bar(label, top / bottom, nodes)
        for label, top, bottom, nodes in zip(labels, *totals, strict=True)
        if bottom > 0
    ]
