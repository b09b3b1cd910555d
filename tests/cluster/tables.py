"""Generated tables for jobs to fill, and the check of what they wrote."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from distimpute.synthetic import generate


def write_tables(folder: Path, nodes: int = 600) -> list[Path]:
    generate(folder, nodes=nodes, columns=6, mixed=True)
    return [folder / "nodes.parquet", folder / "edges.parquet"]


def assert_filled(nodes: Path, output: Path) -> None:
    given, filled = pq.read_table(nodes), pq.read_table(output)
    assert filled.schema.names == given.schema.names
    assert sum(column.null_count for column in given.columns)
    for before, after in zip(given.columns, filled.columns, strict=True):
        assert after.null_count == 0
        assert pa.chunked_array(pc.filter(after, before.is_valid())) == before.drop_null()
