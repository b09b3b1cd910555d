"""Classify nodes or graphs by their filled attributes."""

import numpy as np

from distimpute.columns import Fill, Kind
from distimpute.errors import UserError
from distimpute.evaluation.classifiers import classify, draw_folds
from distimpute.evaluation.masks import Role
from distimpute.evaluation.walks import adjacency, as_matrix, blocks, fill_matrix, graph_of
from distimpute.store import Store
from distimpute.telemetry import Notice, emit

MOST_CELLS = 1 << 25
MOST_NODES = 100_000
LEAST_ITEMS = 10
MOST_CLASSES = 500
SHARED_VARIANCE = 16


class Downstream:
    """Collects filled rows as they pass, then trains classifiers on them.

    Where a collection has one label per graph, the items are its graphs. Otherwise they are the
    test nodes that lost a value, as in the SAT paper.
    """

    def __init__(self, truth: Store, visible: Store, roles: np.ndarray) -> None:
        if truth.labels is None:
            raise UserError(
                "classification needs labels, and this data has none.\n"
                "Ingest it with --label COLUMN, or leave out --label."
            )
        if (classes := truth.labels.max() + 1) > MOST_CLASSES:
            raise UserError(
                f"the label has {classes:,} distinct values, too many to be classes.\n"
                f"Pass a column with at most {MOST_CLASSES} to --label."
            )
        self.visible, self.roles, self.labels = visible, roles, truth.labels
        self.graphs = graph_of(truth, np.arange(truth.nodes))
        if self.graphs is not None and np.diff(self.labels)[np.diff(self.graphs) == 0].any():
            self.graphs = None
        taking_part = self.labels >= 0
        if self.graphs is None:
            lost = [visible.values(n).gaps() & ~truth.values(n).gaps() for n in blocks(truth)]
            taking_part &= np.concatenate([part.any(axis=1) for part in lost])
            taking_part &= roles == Role.TEST
        self.nodes = np.flatnonzero(taking_part)
        width = sum(len(column.categories) or 1 for column in truth.columns)
        if len(self.nodes) > (limit := min(MOST_NODES, MOST_CELLS // width)):
            emit(Notice(f"Classifying with the first {limit:,} of {len(self.nodes):,} nodes."))
            self.nodes = self.nodes[:limit]
        if len(np.unique(self._items())) < LEAST_ITEMS:
            raise UserError(
                f"classification needs {LEAST_ITEMS} labelled nodes or graphs with hidden values, "
                "and there are fewer.\nHide more, or leave out --label."
            )
        self.cells = as_matrix(visible.values(self.nodes))

    def add(self, fill: Fill, nodes: np.ndarray) -> None:
        places = np.searchsorted(self.nodes, nodes).clip(max=len(self.nodes) - 1)
        rows = np.flatnonzero(self.nodes[places] == nodes)
        seen = self.cells[places[rows]]
        self.cells[places[rows]] = np.where(np.isnan(seen), fill_matrix(fill, rows), seen)

    def scores(self, seed: int) -> dict[str, float]:
        """Accuracies in percent."""
        features, edges = self._features(), adjacency(self.visible, self.nodes)
        _, firsts, items = np.unique(self._items(), return_index=True, return_inverse=True)
        labels, roles = self.labels[self.nodes[firsts]], self.roles[self.nodes[firsts], None]
        split_by_item = (self.roles[self.nodes] == roles[items, 0]).all()
        if not (split_by_item and (roles == Role.TRAIN).any()):
            roles = draw_folds(len(labels), seed)
        networks: dict[str, dict] = {"accuracy_x": {}, "accuracy_xa": {"adjacency": edges}}
        if self.graphs is not None:
            networks = {"accuracy_graph": {"adjacency": edges, "graphs": items}}
        scores = {}
        for name, options in networks.items():
            right = classify(features, labels, roles, seed, **options) == labels[:, None]
            scores[name] = 100 * float(right[roles == Role.TEST].mean())
        return scores

    def _items(self) -> np.ndarray:
        return self.nodes if self.graphs is None else self.graphs[self.nodes]

    def _features(self) -> np.ndarray:
        """Centred. Numbers are standardised; the rest share a scale, so rare words stay small."""
        numbers = sum(column.kind == Kind.NUMERIC for column in self.visible.columns)
        features = np.hstack(
            [
                cells[:, None] == np.arange(len(column.categories))
                if column.kind == Kind.CATEGORICAL
                else np.nan_to_num(cells[:, None])
                for column, cells in zip(self.visible.columns, self.cells.T, strict=True)
            ],
            dtype=np.float64,
        )
        features -= features.mean(axis=0)
        spread = features.std(axis=0)
        if len(spread) > numbers:
            spread[numbers:] = np.sqrt((spread[numbers:] ** 2).sum() / SHARED_VARIANCE)
        return (features / np.where(spread > 1e-9, spread, np.inf)).astype(np.float32)
