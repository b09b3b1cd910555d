"""Write a store. Memory grows with the nodes alone; edges and values pass through the disk."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from distimpute.columns import Column, HeldOut, Values
from distimpute.errors import UserError
from distimpute.kernels import block_rows, spans
from distimpute.resources import require_memory
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location
from distimpute.store import manifest as layout
from distimpute.store.adjacency import Adjacency, Edges, build_adjacency, map_in_order
from distimpute.store.arrays import Ragged, Spill, offsets_of
from distimpute.store.draft import Draft, drafting
from distimpute.store.packing import Packing
from distimpute.store.reader import Store
from distimpute.store.renumber import PASSES, locality_order
from distimpute.telemetry import stage

PARTITION_BYTES = 64 << 20
BLOCK_EDGES = 1 << 22
MOST_NODES = 2**31 - 1


@dataclass(frozen=True)
class Source:
    """A graph in its input order and numbering.

    Attributes:
        columns: numeric, then binary, then categorical.
        values: blocks of consecutive rows. If they stop short, the other nodes have no value.
        edges: blocks of (sources, targets, weights or None), with any duplicates and loops.
        graph_ids: in a collection, each node's graph. Graphs are stored in the order of these.
        labels: -1 where unknown.
        attachments: finished files to keep with the store, by name.
        notes: anything that JSON can hold.
    """

    columns: Sequence[Column]
    nodes: int
    values: Iterable[Values]
    edges: Iterable[Edges]
    graph_ids: np.ndarray | None = None
    labels: np.ndarray | None = None
    attachments: Mapping[str, Path] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


def write_store(location: Location | Folder, source: Source) -> Store:
    """Write a new store, or replace one. Edges are read first, then values, then the rest."""
    folder, packing = Folder(location), Packing(source.columns)
    if not 0 < source.nodes <= MOST_NODES:
        raise UserError(
            f"the graph for {folder} has {source.nodes:,} nodes.\n"
            f"A store holds from 1 to {MOST_NODES:,}."
        )
    require_memory(source.nodes)
    with drafting(folder) as draft, scratch_folder() as scratch:
        with stage("Sorting edges") as advance:
            graph = build_adjacency(_counted(source.edges, advance), source.nodes, scratch)
        with stage("Reading values", source.nodes) as advance:
            planes, gap_counts = _spill_values(source, packing, scratch, advance)
        graph_of_row = _write_graphs(draft, source.graph_ids, graph)
        with stage("Renumbering", PASSES) as advance:
            row_of_node = locality_order(graph, graph_of_row, advance)
        node_of_row = np.empty_like(row_of_node)
        node_of_row[row_of_node] = np.arange(source.nodes, dtype=np.int32)

        edge_bytes = graph.neighbours.nbytes * (1 if graph.weights is None else 2)
        row_bytes = 8 + packing.row_bytes + edge_bytes // source.nodes
        rows_per_partition = 1 << max(PARTITION_BYTES // row_bytes, 1).bit_length() - 1
        partitions = spans(source.nodes, rows_per_partition)

        def write_partition(index: int) -> int:
            rows = row_of_node[slice(*partitions[index])]
            draft.write(layout.edges_file(index), _lists(graph.relabelled(rows, node_of_row)))
            if planes:
                arrays = {name: plane.take(rows, axis=0) for name, plane in planes.items()}
                draft.write(layout.values_file(index), arrays)
            return len(rows)

        with stage("Writing the store", source.nodes) as advance:
            for written in map_in_order(write_partition, range(len(partitions))):
                advance(written)
            degrees = np.diff(graph.offsets).astype(np.int32)[row_of_node]
            draft.write(layout.NODES_FILE, {"degree": degrees, "node_of_row": node_of_row})
            if source.labels is not None:
                labels = np.asarray(source.labels, np.int32)[row_of_node]
                draft.write(layout.LABELS_FILE, {"label": labels})
            for name, path in source.attachments.items():
                draft.adopt(layout.ATTACHMENT_PREFIX + name, path)
        draft.publish(
            nodes=source.nodes,
            edges=len(graph.neighbours) // 2,
            weighted=graph.weights is not None,
            rows_per_partition=rows_per_partition,
            graph_fingerprint=_fingerprint(*graph, node_of_row),
            columns=tuple(source.columns),
            gap_counts=gap_counts.tolist(),
            notes=source.notes,
        )
    return Store(folder)


def derive_store(
    store: Store,
    location: Location | Folder,
    hide: Callable[[np.ndarray], np.ndarray],
    validation: HeldOut | None = None,
) -> Store:
    """The same graph and numbering with some cells gone, and with no labels or attachments.

    Args:
        hide: given consecutive nodes, says which cells go, as a mask of shape [nodes, columns].
            It is called once for each node, in order.
        validation: cells that stay, to be validated on and never to be an input.
    """
    packing, gap_counts = Packing(store.columns), np.zeros(len(store.columns), np.int64)
    with drafting(Folder(location)) as draft, stage("Hiding values", store.nodes) as advance:
        for index, partition in enumerate(store.partitions):
            blocks = []
            for span in spans(partition, block_rows(len(store.columns))):
                nodes = np.arange(*span)
                values = store.values(nodes).without(hide(nodes))
                gap_counts += values.gaps().sum(axis=0)
                blocks.append(packing.pack(values))
            arrays = {name: np.vstack([b[name] for b in blocks]) for name in packing.planes}
            draft.write(layout.values_file(index), arrays)
            draft.adopt(layout.edges_file(index), store.file(layout.edges_file(index)))
            advance(len(partition))
        for name in store.manifest.files.keys() & {layout.NODES_FILE, layout.GRAPHS_FILE}:
            draft.adopt(name, store.file(name))
        if validation is not None:
            mask = np.packbits(validation.mask, axis=1, bitorder="little")
            nodes = validation.nodes.astype(np.int64)
            draft.write(layout.VALIDATION_FILE, {"node": nodes, "mask": mask})
        draft.publish(**vars(store.manifest) | {"gap_counts": gap_counts.tolist()})
    return Store(location)


def _counted(edges: Iterable[Edges], advance: Callable[[int], None]) -> Iterator[Edges]:
    for block in edges:
        yield block
        advance(len(block[0]))


def _spill_values(
    source: Source, packing: Packing, scratch: Path, advance: Callable[[int], None]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    spills = {name: Spill(scratch / name, *plane) for name, plane in packing.planes.items()}
    gap_counts, rows = np.zeros(len(source.columns), np.int64), 0

    def add(values: Values) -> None:
        nonlocal gap_counts, rows
        gap_counts += values.gaps().sum(axis=0, dtype=np.int32)
        for name, array in packing.pack(values).items():
            spills[name].append(array)
        rows += len(values)
        advance(len(values))

    for values in source.values:
        add(values)
    if rows > source.nodes:
        raise ValueError(f"{rows} rows of values for {source.nodes} nodes")
    for start, stop in spans(range(rows, source.nodes), block_rows(len(source.columns))):
        add(packing.blank(stop - start))
    return {name: spill.mapped() for name, spill in spills.items()}, gap_counts


def _write_graphs(draft: Draft, ids: np.ndarray | None, graph: Adjacency) -> np.ndarray | None:
    """Number a collection's graphs from 0, and return each row's."""
    if ids is None:
        return None
    _, graph_of_row, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    for start in range(0, len(graph.neighbours), BLOCK_EDGES):
        targets = graph.neighbours[start : start + BLOCK_EDGES]
        bounds = graph.offsets.clip(start, start + len(targets))
        crossing = np.flatnonzero(np.repeat(graph_of_row, np.diff(bounds)) != graph_of_row[targets])
        if len(crossing):
            row = np.searchsorted(graph.offsets, start + crossing[0], side="right")
            raise UserError(
                f"an edge joins rows {row:,} and {targets[crossing[0]] + 1:,} of the node table, "
                "which are in different graphs.\n"
                "Give each node an id of its own across all graphs, or leave out --graph-id."
            )
    draft.write(layout.GRAPHS_FILE, {"start": offsets_of(sizes)})
    return graph_of_row


def _lists(graph: Adjacency) -> dict[str, Ragged]:
    lists = {"neighbours": Ragged(graph.offsets, graph.neighbours)}
    if graph.weights is not None:
        lists["weights"] = Ragged(graph.offsets, graph.weights)
    return lists


def _fingerprint(*arrays: np.ndarray | None) -> str:
    digest = xxhash.xxh3_128()
    for array in arrays:
        if array is not None:
            digest.update(array.data)
    return digest.hexdigest()
