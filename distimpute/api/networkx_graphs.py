"""NetworkX graphs, which come back as copies with their nodes' attributes filled."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
import pyarrow as pa

from distimpute.api import objects
from distimpute.api.container import Container, free_name
from distimpute.api.edges import WEIGHT, weighted
from distimpute.tables.ids import Ids
from distimpute.tables.options import TableOptions


@objects.without_collecting()
def from_networkx(graph: nx.Graph, options: TableOptions) -> Container:
    """Each node attribute is a column. A node that lacks it, or has None or NaN, has a gap."""
    nodes, rows = list(graph), [found for _, found in graph.nodes(data=True)]
    labels = list(dict.fromkeys(chain.from_iterable(rows)))
    cells = [[found.get(label) for found in rows] for label in labels]
    arrays = [objects.to_arrow(column) for column in cells]
    names = [str(label) for label in labels]
    key = free_name("node", names)
    table = pa.table([np.arange(len(nodes)), *arrays], names=[key, *names])

    @objects.without_collecting()
    def rebuild(filled: pa.Table) -> nx.Graph:
        result = _copy(graph)
        attributes = [result.nodes[node] for node in nodes]
        for label, *column in zip(labels, cells, arrays, filled.columns[1:], strict=True):
            for place, value in objects.filled_cells(*column).items():
                attributes[place][label] = value
        return result

    def present(bounds: pa.Table) -> dict[Any, dict[str, Any]]:
        rows = bounds.remove_column(0).to_pylist()
        return {
            node: {name: value for name, value in row.items() if value is not None}
            for node, row in zip(nodes, rows, strict=False)
        }

    edges = _edges(graph, nodes, options.edge_weight)
    return Container(table, edges, replace(weighted(options), id=key), rebuild, present)


def _edges(graph: nx.Graph, nodes: list[Any], weight: str | None) -> pa.Table:
    """With their ends as positions in `nodes`."""
    if weight is None:
        around = [others for _, others in graph.adjacency()]
        sources = _positions(nodes, (node for node, _ in graph.adjacency()))
        targets = _positions(nodes, chain.from_iterable(around))
        return pa.table({"source": sources.repeat([*map(len, around)]), "target": targets})
    listed = list(graph.edges(data=weight, default=1))
    return pa.table(
        {
            "source": _positions(nodes, (source for source, _, _ in listed)),
            "target": _positions(nodes, (target for _, target, _ in listed)),
            WEIGHT: objects.to_arrow([value for _, _, value in listed]),
        }
    )


def _positions(nodes: list[Any], ends: Iterable[Any]) -> np.ndarray:
    """Integers, the usual nodes, are looked up all at once."""
    if nodes and all(type(node) is int and abs(node) < 2**62 for node in nodes):
        return Ids(pa.array(nodes)).rows(pa.array(np.fromiter(ends, np.int64)))
    position = {node: place for place, node in enumerate(nodes)}
    return np.fromiter(map(position.__getitem__, ends), np.int32)


def _copy(graph: nx.Graph) -> nx.Graph:
    """As `graph.copy()`, which adds edges one by one, and an undirected one from both its ends.

    Multigraphs, subclasses and views may keep their edges otherwise, and are left to that method.
    """
    if type(graph) not in (nx.Graph, nx.DiGraph) or nx.is_frozen(graph):
        return graph.copy()
    result = type(graph)()
    result.graph.update(graph.graph)
    result.add_nodes_from(graph.nodes(data=True))
    names = ("_adj", "_pred") if graph.is_directed() else ("_adj",)
    rows = [others for name in names for others in getattr(graph, name).values()]
    # Both ends of an edge share one dict. Pairing them by a sort spares a cache miss for each.
    ends = list(chain.from_iterable(map(dict.values, rows)))
    addresses = np.fromiter(map(id, ends), np.int64, len(ends))
    _, first, edge_of_end = np.unique(addresses, return_index=True, return_inverse=True)
    copies = np.fromiter((ends[end].copy() for end in first.tolist()), object, len(first))
    coming = iter(copies[edge_of_end])
    for name in names:
        copied = getattr(result, name)
        for node, others in getattr(graph, name).items():
            copied[node].update(zip(others, coming, strict=False))
    return result
