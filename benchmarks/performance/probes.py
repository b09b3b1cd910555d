"""Things that no command does: `probes.py NAME NODES EDGES [CONTAINER|MODEL]`."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPEATS = 3
STREAM_FLOATS = 1 << 26
TRAINING_SECONDS = 4


def sort_in_duckdb(nodes: str, edges: str) -> dict[str, float]:
    """The least that an ingest must do: number the ids, and sort both directions of each edge."""
    import duckdb

    duckdb.execute(
        """
        WITH numbered AS (SELECT id, file_row_number::INTEGER AS node FROM read_parquet($nodes)),
        mapped AS MATERIALIZED (
            SELECT a.node AS u, b.node AS v FROM read_parquet($edges)
            JOIN numbered a ON source = a.id JOIN numbered b ON target = b.id)
        SELECT u, v FROM mapped UNION ALL SELECT v, u FROM mapped ORDER BY 1, 2
        """,
        {"nodes": nodes, "edges": edges},
    ).fetchnumpy()
    return {}


def fill_container(nodes: str, edges: str, container: str) -> dict[str, float]:
    """One call of `impute` with the mean, after a tiny one that pays for the imports."""
    import numpy as np

    import distimpute

    given = _load(nodes, edges, container)
    distimpute.impute(np.array([[1.0], [np.nan], [2.5]]), [(0, 1), (1, 2)], model="mean")
    return {"seconds": round(_fastest(lambda: distimpute.impute(*given, model="mean"), 1), 2)}


def propagate(nodes: str, edges: str) -> dict[str, float]:
    """One product with the adjacency, beside the rate at which the same threads copy memory."""
    import numpy as np

    from distimpute.graph.products import multiply_rows
    from distimpute.kernels import in_parallel
    from distimpute.tables import TableOptions, ingest

    store = ingest(nodes, edges, "store", TableOptions())
    x, out = np.ones((2, store.nodes, len(store.columns)), np.float32)
    none, csr = np.empty(0, np.float32), store.csr
    source, target = np.ones((2, STREAM_FLOATS), np.float32)

    def multiply(start: int, stop: int) -> None:
        multiply_rows(csr, x, 0, True, none, none, none, x, False, out, 0, start, stop)

    def copy(start: int, stop: int) -> None:
        np.negative(source[start:stop], out=target[start:stop])

    product = _fastest(lambda: in_parallel(multiply, store.nodes, 1 << 12), REPEATS)
    copying = _fastest(lambda: in_parallel(copy, STREAM_FLOATS, 1 << 22), REPEATS)
    moved = 2 * store.edges * (4 + x[0].nbytes) + out.nbytes
    return {
        "seconds": round(product, 3),
        "bytes_per_second": round(moved / product),
        "copied_per_second": round(2 * source.nbytes / copying),
    }


def waiting(nodes: str, edges: str, model: str) -> dict[str, float]:
    """The share of its steps' time that training waits for batches."""
    from distimpute.tables import TableOptions, ingest
    from distimpute.telemetry import Event, Steps, listening
    from distimpute.training.config import load_config
    from distimpute.training.tasks import train

    events: list[Event] = []
    store = ingest(nodes, edges, "store", TableOptions())
    with listening(events.append):
        train(store.location, "run", load_config(model=model, time_limit=TRAINING_SECONDS))
    reports = [event for event in events if isinstance(event, Steps)]
    waited = sum(report.sampling_seconds for report in reports)
    worked = sum(report.compute_seconds + report.all_reduce_seconds for report in reports)
    return {"waiting": round(waited / (waited + worked), 3)}


def _fastest(work: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _load(nodes: str, edges: str, container: str) -> tuple[Any, ...]:
    import pyarrow.parquet as pq

    tables = pq.read_table(nodes), pq.read_table(edges)
    if container == "Arrow":
        return tables
    if container == "Polars":
        import polars

        return tuple(map(polars.from_arrow, tables))
    frames = tuple(table.to_pandas() for table in tables)
    if container == "pandas":
        return frames
    by_id, pairs = frames[0].set_index("id").sort_index(), frames[1].to_numpy()
    if container == "NumPy":
        return by_id.to_numpy(), pairs
    if container == "PyG":
        import torch
        from torch_geometric.data import Data

        return (Data(x=torch.tensor(by_id.to_numpy()), edge_index=torch.tensor(pairs.T)),)
    import networkx

    graph = networkx.Graph(pairs.tolist())
    graph.add_nodes_from(by_id.to_dict("index").items())
    return (graph,)


PROBES = {
    "duckdb": sort_in_duckdb,
    "container": fill_container,
    "propagate": propagate,
    "waiting": waiting,
}

if __name__ == "__main__":
    Path("figures.json").write_text(json.dumps(PROBES[sys.argv[1]](*sys.argv[2:])))
