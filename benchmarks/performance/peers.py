"""What a user would run otherwise, from files to file: `peers.py NAME NODES EDGES OUTPUT`.

Each peer fills a matrix of standardised numbers and centred one-hot categories, with NaN in gaps.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

FITTED_ROWS = 100_000
"""The learning peers fit on a sample of a large table, as their users would, and fill all of it."""


def feature_propagation(x: np.ndarray, edges: np.ndarray, spans: list[slice]) -> np.ndarray:
    """PyG's transform (Rossi et al. 2022), with its default of 40 iterations."""
    import torch
    from torch_geometric.data import Data
    from torch_geometric.transforms import FeaturePropagation

    values, index = torch.from_numpy(x), torch.from_numpy(edges)
    graph = Data(x=values.nan_to_num(), edge_index=index)
    return FeaturePropagation(values.isnan())(graph).x.numpy()


def iterative_imputer(x: np.ndarray, edges: np.ndarray, spans: list[slice]) -> np.ndarray:
    """scikit-learn's, which does not see the edges."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    imputer = IterativeImputer(n_nearest_features=30, random_state=0)
    if len(x) <= FITTED_ROWS:
        return imputer.fit_transform(x)
    return imputer.fit(np.random.default_rng(0).choice(x, FITTED_ROWS, False)).transform(x)


def lightgbm_on_neighbours(x: np.ndarray, edges: np.ndarray, spans: list[slice]) -> np.ndarray:
    """Trees for each column, on the rest of the row, the means at one and two hops, and degree."""
    import lightgbm
    import scipy.sparse as sp

    adjacency = sp.csr_array((np.ones(edges.shape[1], np.float32), tuple(edges)), (len(x),) * 2)
    degrees, known = adjacency.sum(axis=1)[:, None], ~np.isnan(x)

    def hops(matrix: np.ndarray) -> np.ndarray:
        near = adjacency @ matrix
        return np.hstack([near, adjacency @ near - degrees * matrix])

    counts = hops(known.astype(np.float32))
    around = hops(np.nan_to_num(x)) / np.where(counts > 0.5, counts, np.nan)
    filled, rng = x.copy(), np.random.default_rng(0)
    for span in spans:
        train, gaps = np.flatnonzero(known[:, span.start]), np.flatnonzero(~known[:, span.start])
        train = np.sort(rng.permutation(train)[:FITTED_ROWS])
        seen, asked = (
            np.hstack([np.delete(x[rows], span, axis=1), around[rows], degrees[rows]])
            for rows in (train, gaps)
        )
        # Half of the training rows lose what some row that is to be filled lacks.
        losing, own = rng.random(len(train)) < 0.5, x.shape[1] - (span.stop - span.start)
        seen[losing, :own] += 0 * asked[rng.integers(len(gaps), size=losing.sum()), :own]
        for slot in range(span.start, span.stop):
            trees = lightgbm.train(
                {"learning_rate": 0.05, "verbosity": -1},
                lightgbm.Dataset(seen, x[train, slot]),
                num_boost_round=200,
            )
            filled[gaps, slot] = trees.predict(asked)
    return filled


PEERS = {
    "FeaturePropagation": feature_propagation,
    "IterativeImputer": iterative_imputer,
    "LightGBM": lightgbm_on_neighbours,
}


def _encoded(table: pd.DataFrame) -> Iterator[tuple[np.ndarray, pd.Index | None]]:
    for _, column in table.items():
        if column.dtype.kind in "fi":
            yield column.to_numpy(np.float32)[None], None
        else:
            codes, levels = pd.factorize(column)
            one_hot = codes == np.arange(len(levels))[:, None]
            yield np.where(codes < 0, np.float32("nan"), one_hot), levels


def main(peer: str, nodes: str, edges: str, output: str) -> None:
    table = pd.read_parquet(nodes)
    ids = pd.Index(table["id"])
    ends = np.stack([ids.get_indexer(end) for _, end in pd.read_parquet(edges).items()])
    attributes = table.drop(columns=["id", "graph"], errors="ignore")
    blocks, levels = zip(*_encoded(attributes), strict=True)
    stops = np.cumsum([len(block) for block in blocks])
    spans = [slice(stop - len(block), stop) for block, stop in zip(blocks, stops, strict=True)]
    x = np.vstack(blocks)
    centre, scale = np.nanmean(x, axis=1), np.nanstd(x, axis=1) + 1e-9
    x = np.ascontiguousarray((x.T - centre) / scale)
    estimates = (PEERS[peer](x, np.hstack([ends, ends[::-1]]), spans) * scale + centre).T
    filled = {}
    for name, span, names in zip(attributes, spans, levels, strict=True):
        guess = estimates[span.start] if names is None else names[estimates[span].argmax(axis=0)]
        filled[name] = table[name].where(table[name].notna(), np.asarray(guess))
    pd.DataFrame({"id": ids, **filled}).to_parquet(output, use_dictionary=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
