"""RITR's settings. Those left at None depend on the data: see `DEFAULTS`."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt

from distimpute.models.contract import Context, Settings

WHOLE_NODES, WHOLE_EDGES, WHOLE_SLOTS = 20_000, 1_000_000, 1 << 25
BATCH_SEEDS, BATCH_SLOTS = 512, 1 << 20
DENSE_DEGREE = 10

# For tables, for words on a sparse graph, and for words where the mean degree is DENSE_DEGREE or
# more. Few neighbours make it easy to learn a node's own words by heart, hence the strong dropout.
DEFAULTS: dict[str, tuple[Any, Any, Any]] = {
    "hidden": (128, 256, 256),
    "normalization": ("mean", "symmetric", "mean"),
    "alpha": (20.0, 30.0, 100.0),
    "positive_weight": (0.0, 0.2, 0.0),
    "input_dropout": (0.4, 0.5, 0.0),
    "dropout": (0.0, 0.8, 0.3),
    "decoder_dropout": (0.0, 0.7, 0.5),
    "hide": (0.25, 0.25, 0.0),
    "shown_weight": (0.1, 1.0, 1.0),
    "learning_rate": (5e-3, 1e-2, 7e-3),
    "table_learning_rate": (2e-3, 5e-2, 5e-2),
    "block": (16, 128, 16),
    "fan_out": ((5,), (5, 5), (5,)),
}
LOOP_ON_WORDS = 0.2
# A large table is not learned by heart, and long runs of seeds look most like the whole graph.
FOR_LARGE_TABLES = {"input_dropout": 0.1, "hide": 0.4, "block": 256}


def doublings(context: Context) -> int:
    """Of a sampled batch. Those of words are large as they are."""
    return 0 if context.codec.ranked else min(context.doublings, 2)


class RitrConfig(Settings):
    hidden: int | None = Field(None, ge=1, le=8192)
    """Width of the first layer of each encoder and of the decoder."""

    latent: int = Field(64, ge=1, le=4096)
    """Width of the embeddings, d."""

    table_width: int = Field(64, ge=1, le=4096)
    """Width of the structure encoder's row for each node. Less, if memory is short."""

    normalization: Literal["symmetric", "mean"] | None = None
    """The paper's Ã is `symmetric`. With `mean`, each of its rows sums to 1."""

    self_loop: float | None = Field(None, gt=0)
    """Weight of each node's loop in Ã, in edges: 0.2 on words, the mean degree on tables."""

    noise: float = Field(0.1, ge=0)
    """Standard deviation of the noise in the gaps, as a share of the column's."""

    initial: Literal["structure", "zero"] = "structure"
    """What a node with no value starts from (Eq. 5)."""

    refine: bool = True
    """Aggregate the initial embeddings over the affinity (Eq. 6)."""

    recompose: bool = True
    """Give observed nodes their attribute embeddings back after refining (Eq. 7)."""

    gamma: float = Field(0.5, ge=0, le=1)
    """The adjacency's share of the affinity (Eq. 9). At 1 the affinity is never updated."""

    update_interval: int = Field(30, ge=1)
    """Steps between updates of the affinity; in sampled batches, the span of its running mean."""

    alpha: float | None = Field(None, gt=0)
    """Weight of the attribute loss (Eq. 13)."""

    beta: float = Field(0.2, ge=0)
    """Weight of the consistency loss (Eq. 13)."""

    order: int = Field(2, ge=1, le=6)
    """The power r of the adjacency in the consistency loss (Eq. 3)."""

    attribute_loss: Literal["likelihood", "squared"] = "likelihood"
    """The mean over visible cells of each kind's own loss, or Eq. 11 as printed."""

    positive_weight: float | None = Field(None, ge=0, le=1)
    """In the likelihood, a 1 weighs (zeros / ones) to this power."""

    structure_loss: Literal["sampled", "all_pairs"] = "sampled"
    """Edges against as many random pairs, or Eq. 12 as printed, in quadratic time."""

    pretrain_steps: int = Field(0, ge=0)
    """First steps that minimise the consistency loss alone (Algorithm 1)."""

    input_dropout: float | None = Field(None, ge=0, lt=1)
    """Of the attribute encoder's input."""

    dropout: float | None = Field(None, ge=0, lt=1)
    """After the encoders' first layers."""

    decoder_dropout: float | None = Field(None, ge=0, lt=1)
    """After the decoder's first layer."""

    hide: float | None = Field(None, ge=0, lt=1)
    """Share of observed nodes that each step treats as missing."""

    shown_weight: float | None = Field(None, gt=0, le=1)
    """Weight in the attribute loss of the nodes that are not hidden, beside those that are."""

    learning_rate: float | None = Field(None, gt=0)
    """Of AdamW, for all weights but the table."""

    table_learning_rate: float | None = Field(None, gt=0)
    """Of the table's row-wise Adagrad."""

    weight_decay: float = Field(0.1, ge=0)
    """Decoupled, as in AdamW."""

    average: float = Field(0.9, ge=0, lt=1)
    """Decay per step of the moving average of the weights."""

    seeds: int | None = Field(None, ge=1)
    """Nodes trained on in a batch. By default all of a small graph, else 512 to 2,048."""

    block: int | None = Field(None, ge=1)
    """Seeds come in runs of so many consecutive nodes, close in the graph. 1 is at random."""

    fan_out: tuple[NonNegativeInt, ...] | None = Field(None, max_length=5)
    """Neighbours that each node brings into the halo, hop by hop."""

    def resolved(self, context: Context) -> Self:
        """With a value for every setting that depends on the data."""
        nodes, width = context.nodes, context.codec.width
        small = nodes <= WHOLE_NODES and context.edges <= WHOLE_EDGES
        seeds = min(BATCH_SEEDS << doublings(context), max(BATCH_SLOTS // width, 64))
        degree, words = 2 * context.edges / nodes, context.codec.ranked
        regime = 0 if not words else 1 if degree < DENSE_DEGREE else 2
        defaults = {
            "seeds": nodes if small and nodes * width <= WHOLE_SLOTS else seeds,
            "self_loop": LOOP_ON_WORDS if words else max(degree, 1.0),
            **{name: values[regime] for name, values in DEFAULTS.items()},
            **(FOR_LARGE_TABLES if doublings(context) else {}),
        }
        return self.model_copy(
            update={name: value for name, value in defaults.items() if getattr(self, name) is None}
        )


class ItrConfig(RitrConfig):
    noise: float = Field(0.0, ge=0)
    """ITR puts no noise in the gaps."""

    beta: float = Field(0.0, ge=0)
    """ITR has no consistency loss."""
