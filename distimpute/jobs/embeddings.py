"""A table of what a model has learned about each node."""

import numpy as np
import pyarrow as pa

from distimpute.kernels import block_rows, spans
from distimpute.store import Store
from distimpute.tables.outputs import Output
from distimpute.tables.rows import ROWS_FILE, map_rows
from distimpute.training.tasks import embeddings


def write_embeddings(store: Store, run: str, output: str) -> str:
    """Write the input's keys in their order, each with its vector, and return where."""
    vectors, target = embeddings(store.location, run), Output(output)
    graph = [name for name, option in store.notes["named"].items() if option == "--graph-id"]
    keys = map_rows(store.attachment(ROWS_FILE)).select([store.notes["id"], *graph])
    width = vectors.shape[1]
    schema = pa.schema([*keys.schema, pa.field("embedding", pa.list_(pa.float32(), width))])
    with target.writing(schema) as write:
        for start, stop in spans(len(keys), 8 * block_rows(width)):
            flat = pa.array(np.asarray(vectors[start:stop], np.float32).ravel())
            lists = pa.FixedSizeListArray.from_arrays(flat, width)
            write(pa.Table.from_arrays([*keys[start:stop].columns, lists], schema=schema))
    return str(target)
