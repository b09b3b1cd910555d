"""hopnet's settings, and what they come to for some data."""

import math
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from distimpute.models.contract import STEPS_PER_DOUBLING, Context, Settings

FAR_HOPS_BUDGET = 1e10
"""Numbers moved for the far summary: a second or two."""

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

    first_read: int | None = Field(None, ge=0, le=2)
    """The nearest summary that the row network reads: 0 for hop 1, 1 for hop 2, 2 for the far."""

    neighbours: int | None = Field(None, ge=0)
    """How many neighbours' rows the network reads one by one; 0 for summaries alone."""

    linear: bool = True
    """Start numbers from a linear-Gaussian estimate, if there are at most 128 of them."""

    learning_rate: float | None = Field(None, gt=0)
    """AdamW's, at its peak."""

    weight_decay: float | None = Field(None, ge=0)
    """AdamW's."""

    batch_rows: int | None = Field(None, ge=1)
    """Rows in each batch of a step. For a table, from 128 up to 2,048 in a large graph."""

    training_rows: int | None = Field(None, ge=1)
    """The most observed rows to train on, drawn at random: a million, or a quarter if wide."""

    refit: bool | None = None
    """Train a second network with the hold-out visible, and average the two. On for small data."""


@dataclass(frozen=True)
class Shape:
    """`HopnetConfig` with nothing left unset.

    Attributes:
        wide: there are too many columns to give each its own gates and weights.
    """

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
    training_rows: int
    refit: bool
    steps: int
    leniency: float
    wide: bool
    first_read: int
    collection: bool

    @property
    def summaries(self) -> int:
        return 2 + (self.hops > 2) + self.collection

    def as_config(self) -> HopnetConfig:
        return HopnetConfig(**{name: getattr(self, name) for name in HopnetConfig.model_fields})


def shape_for(config: HopnetConfig, context: Context) -> Shape:
    codec, counts = context.codec, context.codec.encoding.statistics.counts
    degree, wide = 2 * context.edges / context.nodes, codec.ranked or codec.columns > WIDEST_TABLE
    fold_cost = 10 * (2 * context.edges + 3 * context.nodes) * max(codec.width + codec.columns, 16)
    near_is_enough = degree**2 * counts.mean() / context.nodes >= ENOUGH_WITHIN_TWO_HOPS
    too_dear = fold_cost > FAR_HOPS_BUDGET * (2 if wide else 0.5)
    shape: dict[str, Any] = _for_wide(context) if wide else _for_table(context)
    shape["hops"] = 2 if near_is_enough and too_dear else 10
    shape["folds"] = int(min(max(FAR_HOPS_BUDGET / fold_cost, 2), 16 if wide else 8))
    shape |= config.model_dump(exclude_none=True)
    shape["first_read"] = min(shape["first_read"], 1 + (shape["hops"] > 2))
    return Shape(**shape, wide=wide, collection=context.largest_graph is not None)


def _for_wide(context: Context) -> dict[str, Any]:
    """The near summaries single a row out, and a row network that read them would learn the rows
    by heart. The rarer the words, the farther it must keep."""
    codec, statistics = context.codec, context.codec.encoding.statistics
    sightings = (statistics.ones if codec.ranked else statistics.counts).mean()
    sparse = codec.ranked and codec.encoding.prior[codec.flags].mean() < 0.1
    plenty = sightings >= 100
    return {
        "width": 256 if plenty else 128,
        "blocks": 0,
        "dropout": 0.5,
        "cell_width": 16 if sparse else 0,
        "neighbours": 0,
        "first_read": 1 if plenty else 2,
        "learning_rate": 3e-3,
        "weight_decay": 0.5 if plenty else 1.0,
        "batch_rows": 64 if plenty else 32,
        "training_rows": 250_000,
        "steps": int(min(200 + 25 * sightings**0.5, 2000)),
        "leniency": 0.0,
        "refit": statistics.counts.max() <= 50_000,
    }


def _for_table(context: Context) -> dict[str, Any]:
    """The fewer the rows, the more the network is held back; the more, the larger its steps."""
    rows = max(int(context.codec.encoding.statistics.counts.max()), 1)
    scarcity = min(max(math.log10(20_000 / rows), 0), 1)
    doublings = context.doublings if rows >= 20_000 else 0
    reads = 2 * context.edges * max(context.codec.width, 64)
    few_edges = context.edges <= 8 * context.nodes and reads <= NEIGHBOUR_ROWS_BUDGET
    return {
        "width": 128,
        "blocks": 2,
        "dropout": 0.05 + 0.25 * scarcity,
        "cell_width": 0,
        "neighbours": 16 if few_edges else 0,
        "first_read": 0,
        "learning_rate": (3e-3 - 1e-3 * scarcity) * 1.28**doublings,
        "weight_decay": 0.05 + 1.5 * scarcity**2,
        "batch_rows": 128 << doublings,
        "training_rows": 1_000_000,
        "steps": round(min(100 + rows // 8, 2000) * STEPS_PER_DOUBLING**doublings),
        "leniency": 0.015 * scarcity,  # A small hold-out's noise would stop it too soon.
        "refit": rows <= 15_000,
    }
