"""Synthetic graphs with gaps, of any size. Importing this package loads no array library."""

from os import PathLike

NODES = 10_000
COLUMNS = 16
MISSING = 0.2
INCOMPLETE = 0.1
EDGES_PER_NODE = 10
EDGES_PER_NODE_IN_COLLECTION = 2


def generate(
    folder: str | PathLike[str],
    nodes: int = NODES,
    edges: int | None = None,
    columns: int = COLUMNS,
    seed: int = 0,
    mixed: bool = False,
    missing: float = MISSING,
    incomplete: float = INCOMPLETE,
    *,
    graphs: int | None = None,
    words: bool = False,
) -> None:
    """Write `nodes.parquet`, `edges.parquet` and `truth.parquet` (the nodes without gaps).

    Memory grows with the nodes alone, by about 100 bytes each.

    Args:
        folder: a path or a URI.
        edges: distinct undirected edges; by default 10 per node, or 2 in a collection.
        mixed: half of the columns are binary, categorical or integer.
        missing: share of nodes with no value at all.
        incomplete: share of the other nodes' cells that are gaps.
        graphs: write a collection of so many small graphs, named in the column `graph`.
        words: every column is a sparse 0/1, as in a bag of words.
    """
    from distimpute.synthetic.files import Recipe, write_files

    if edges is None:
        per_node = EDGES_PER_NODE_IN_COLLECTION if graphs else EDGES_PER_NODE
        graph_size = nodes // max(graphs or 1, 1)
        edges = min(per_node * nodes, nodes * max(graph_size - 1, 0) // 6)
    recipe = Recipe(nodes, edges, columns, seed, mixed, missing, incomplete, graphs, words)
    write_files(str(folder), recipe)
