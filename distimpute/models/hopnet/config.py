"""hopnet's settings, and what they come to for some data."""

from dataclasses import dataclass

from pydantic import Field

from distimpute.models.contract import Context, Settings

FAR_HOPS_BUDGET = 1e10
NEIGHBOUR_ROWS_BUDGET = 2e8
ENOUGH_WITHIN_TWO_HOPS = 100
WIDEST_TABLE = 256


class HopnetConfig(Settings):
    """What is left unset follows from the data: one way for words, another for tables."""

    width: int | None = Field(None, ge=1)
    """Of the row network."""

    blocks: int | None = Field(None, ge=0)
    """Residual blocks in the row network."""

    dropout: float | None = Field(None, ge=0, lt=1)
    """In the row network."""

    cell_width: int | None = Field(None, ge=0)
    """Of the network that all cells share; 0 leaves it out."""

    hops: int | None = Field(None, ge=2)
    """How far the summaries reach: 10, or 2 in a large graph where that finds enough."""

    hop_decay: float = Field(0.8, gt=0, le=1)
    """The weight of each hop past the third, as a share of the one before."""

    folds: int | None = Field(None, ge=2)
    """A node's far summary leaves out its whole fold. By default 2 to 16, as time allows."""

    neighbours: int | None = Field(None, ge=0)
    """How many neighbours' rows the network reads one by one; 0 for summaries alone."""

    linear: bool = True
    """Start numbers from a linear-Gaussian estimate, if there are at most 128 of them."""

    learning_rate: float | None = Field(None, gt=0)
    """AdamW's, at its peak."""

    weight_decay: float | None = Field(None, ge=0)
    """AdamW's."""

    batch_rows: int | None = Field(None, ge=1)
    """Rows in each batch of a step."""

    refit: float | None = Field(None, ge=0)
    """The share of the steps to train again with the hold-out visible."""

    x: dict = {}


@dataclass(frozen=True)
class Shape:
    """`HopnetConfig` with nothing left unset."""

    width: int
    blocks: int
    dropout: float
    cell_width: int
    hops: int
    hop_decay: float
    folds: int
    neighbours: int
    linear: bool
    learning_rate: float
    weight_decay: float
    batch_rows: int
    refit: float
    x: dict
    steps: int
    wide: bool
    collection: bool

    @property
    def summaries(self) -> int:
        return 2 + (self.hops > 2) + self.collection


def shape_for(config: HopnetConfig, context: Context) -> Shape:
    codec, counts = context.codec, context.codec.encoding.statistics.counts
    rows, degree = max(int(counts.max()), 1), 2 * context.edges / context.nodes
    wide = codec.ranked or codec.columns > WIDEST_TABLE
    far_cost = far_hops_cost(context.nodes, context.edges, codec.width + codec.columns, 10)
    near_is_enough = degree**2 * counts.mean() / context.nodes >= ENOUGH_WITHIN_TWO_HOPS
    usual = {
        "hops": 2 if near_is_enough and 2 * far_cost > FAR_HOPS_BUDGET else 10,
        "folds": int(min(max(FAR_HOPS_BUDGET / far_cost, 2), 16)),
        "refit": 0.0,
    }
    if wide:
        usual |= {"width": 128, "blocks": 0, "dropout": 0.5, "cell_width": 16, "neighbours": 0}
        usual |= {"learning_rate": 3e-3, "weight_decay": 0.05, "batch_rows": 32}
        steps = 500
    else:
        reads = context.nodes * min(degree, 16) * codec.width
        usual |= {"width": 128, "blocks": 2, "dropout": 0.1, "cell_width": 0}
        usual |= {"neighbours": 16 * (reads <= NEIGHBOUR_ROWS_BUDGET)}
        usual |= {"learning_rate": 3e-3, "weight_decay": 0.05, "batch_rows": 128}
        steps = int(min(max(15 * rows**0.5, 100), 3000))
    given = config.model_dump(exclude_none=True)
    collection = context.largest_graph is not None
    return Shape(**usual | given, steps=steps, wide=wide, collection=collection)  # type: ignore[arg-type]


def far_hops_cost(nodes: int, edges: int, channels: int, hops: int) -> float:
    """Numbers moved for one fold."""
    return hops * (2 * edges + 3 * nodes) * max(channels, 16)
