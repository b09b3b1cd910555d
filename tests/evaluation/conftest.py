import numpy as np
import pytest

from distimpute.store import Source, write_store
from tests.graphs import columns_of, communities, table


@pytest.fixture
def labelled(tmp_path):
    """Writes a store of four communities with no gap; `change` may alter values and labels."""

    def write(name="truth", change=lambda values, labels: None, nodes=400):
        _, edges, values = communities(nodes=nodes)
        labels = values.codes[:, 0].copy()
        change(values, labels)
        blocks = [(*np.ascontiguousarray(edges.T), None)]
        source = Source(columns_of(values), nodes, [values], blocks, labels=labels)
        return write_store(tmp_path / name, source)

    return write


@pytest.fixture
def collection(tmp_path):
    """100 paths of 6 nodes. The first column gives a graph's label away."""
    graphs, rng = np.repeat(np.arange(100), 6), np.random.default_rng(0)
    values = table(rng.normal(size=(600, 3)) + np.outer(graphs % 2, [4, 0, 0]))
    starts = np.flatnonzero(np.diff(graphs) == 0)
    edges = [(starts, starts + 1, None)]
    source = Source(columns_of(values), 600, [values], edges, graphs, graphs % 2)
    return write_store(tmp_path / "collection", source)
