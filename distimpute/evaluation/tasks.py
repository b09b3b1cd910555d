"""A task is a store's truth, and the stores without it that models get."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from distimpute.columns import HeldOut
from distimpute.errors import UserError
from distimpute.evaluation.masks import Mask, Masking, Role
from distimpute.evaluation.walks import blocks, edges_among, graph_of
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, Location
from distimpute.store import MANIFEST_FILE, Source, Store, derive_store, write_store
from distimpute.store.manifest import digest


@dataclass(frozen=True)
class Task:
    """Locations of stores, so that it can be sent to other machines.

    Attributes:
        truth: read by the scorer alone.
        visible: the same graph with no test value and no label. This is what gets filled.
        training: what models train on: `visible`, less the test graphs in a split by graph.
    """

    truth: str
    visible: str
    training: str
    masking: Masking
    seed: int


def mask_store(store: Store, masking: Masking, seed: int, location: Location) -> Task:
    """Write the masked stores under `location`, unless they are there already."""
    if seed < 0:
        raise UserError(f"the seed is {seed}.\nPass 0 or more.")
    folder = Folder(location) / f"mask-{digest([store.fingerprint, asdict(masking), seed])[:16]}"
    by_graph = masking.protocol == "graphs"
    visible, training = folder / "visible", folder / ("training" if by_graph else "visible")
    if not training.exists(MANIFEST_FILE):
        mask = Mask(store, masking, seed)
        masked = derive_store(store, visible, mask.removed, mask.validation())
        if (masked.gap_counts == store.gap_counts).all():
            folder.remove()
            raise UserError(
                f"seed {seed} hides no observed value of these {store.nodes:,} nodes.\n"
                "Raise --missing or --incomplete."
            )
        if by_graph:
            _write_training(masked, np.flatnonzero(mask.roles != Role.TEST), training)
    return Task(store.location, visible.location, training.location, masking, seed)


def stored(folder: Folder, write: Callable[[str], Store]) -> Store:
    """The store in `folder`, which `write` makes if there is none."""
    return Store(folder) if folder.exists(MANIFEST_FILE) else write(folder.location)


def write_subgraph(store: Store, nodes: np.ndarray, location: Location) -> Store:
    """A store whose input rows are `nodes`, with the edges among them."""
    edges = edges_among(store, nodes)
    source = Source(
        columns=store.columns,
        nodes=len(nodes),
        values=map(store.values, blocks(store, nodes)),
        edges=((a, b, weights if store.weighted else None) for a, b, weights in edges),
        graph_ids=graph_of(store, nodes),
        labels=None if store.labels is None else store.labels[nodes],
        notes=store.notes,
    )
    return write_store(location, source)


def _write_training(visible: Store, nodes: np.ndarray, folder: Folder) -> None:
    with scratch_folder() as scratch:
        part, validation = write_subgraph(visible, nodes, scratch), visible.validation
        if validation is not None:
            renumbered = part.node_of_row[np.searchsorted(nodes, validation.nodes)]
            validation = HeldOut(renumbered, validation.mask).take(renumbered.argsort())
        width = len(part.columns)
        derive_store(part, folder, lambda rows: np.zeros((len(rows), width), bool), validation)
