"""Write a synthetic graph block by block."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow.types import is_floating

from distimpute.errors import UserError
from distimpute.storage import Folder
from distimpute.synthetic.attributes import Factors, draw_attributes
from distimpute.synthetic.structure import Communities, edge_blocks
from distimpute.telemetry import stage

BLOCK_CELLS = 1 << 23
EDGE_SCHEMA = pa.schema({"source": pa.int64(), "target": pa.int64()})


@dataclass(frozen=True)
class Recipe:
    """The arguments of `generate`, checked."""

    nodes: int
    edges: int
    columns: int
    seed: int
    mixed: bool
    missing: float
    incomplete: float
    graphs: int | None
    words: bool

    def __post_init__(self) -> None:
        for name, least in {"nodes": 1, "edges": 0, "columns": 1, "seed": 0}.items():
            if getattr(self, name) < least:
                raise UserError(f"--{name} is {getattr(self, name)}. Pass at least {least}.")
        for name in "missing", "incomplete":
            if not 0 <= getattr(self, name) < 1:
                raise UserError(
                    f"--{name} is {getattr(self, name)}. Pass a share from 0 to below 1."
                )
        if self.graphs is not None and not 1 <= self.graphs <= self.nodes:
            raise UserError(f"--graphs is {self.graphs}. Pass between 1 and {self.nodes:,}.")
        if self.mixed and self.words:
            raise UserError("--mixed and --words ask for different columns. Pass only one.")


def write_files(location: str, recipe: Recipe) -> None:
    folder = Folder(location)
    folder.claim("truth.parquet")
    rng = np.random.default_rng(recipe.seed)
    communities = Communities.draw(rng, recipe.nodes, recipe.graphs)
    factors = Factors(rng, communities)
    ids = rng.permutation(recipe.nodes)
    with ExitStack() as stack:
        edges, nodes, truth = (
            stack.enter_context(folder.writing(f"{name}.parquet"))
            for name in ("edges", "nodes", "truth")
        )
        with (
            pq.ParquetWriter(edges, EDGE_SCHEMA, use_dictionary=False) as writer,
            stage("Drawing edges", recipe.edges) as advance,
        ):
            for sources, targets in edge_blocks(rng, communities, recipe.edges):
                factors.connect(sources, targets)
                writer.write_table(pa.table([ids[sources], ids[targets]], schema=EDGE_SCHEMA))
                advance(len(sources))
        _write_pairs(_node_blocks(rng, recipe, factors, ids), (nodes, truth))


def _node_blocks(
    rng: np.random.Generator, recipe: Recipe, factors: Factors, ids: np.ndarray
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield rows with gaps and without. They are shuffled, unless they are a collection's."""
    attributes = draw_attributes(rng, recipe.columns, recipe.mixed, recipe.words)
    order = np.arange(recipe.nodes) if recipe.graphs else rng.permutation(recipe.nodes)
    block_rows = max(BLOCK_CELLS // recipe.columns, 1024)
    with stage("Drawing attributes", recipe.nodes) as advance:
        for start in range(0, recipe.nodes, block_rows):
            nodes = order[start : start + block_rows]
            truth = {"id": pa.array(ids[nodes])}
            if recipe.graphs:
                truth["graph"] = pa.array(factors.community_of_node[nodes])
            seen, traits = dict(truth), factors.of(nodes)
            empty = rng.random(len(nodes)) < recipe.missing
            for name, attribute in attributes.items():
                truth[name] = attribute.values(rng, traits)
                gaps = empty | (rng.random(len(nodes), np.float32) < recipe.incomplete)
                seen[name] = pc.if_else(gaps, None, truth[name])
            yield pa.table(seen), pa.table(truth)
            advance(len(nodes))


def _write_pairs(blocks: Iterator[tuple[pa.Table, pa.Table]], paths: tuple[Path, Path]) -> None:
    with ExitStack() as stack:
        writers: list[pq.ParquetWriter] = []
        for tables in blocks:
            schema = tables[0].schema
            repetitive = [f.name for f in schema if f.name != "id" and not is_floating(f.type)]
            writers = writers or [
                stack.enter_context(pq.ParquetWriter(path, schema, use_dictionary=repetitive))
                for path in paths
            ]
            for writer, table in zip(writers, tables, strict=True):
                writer.write_table(table)
