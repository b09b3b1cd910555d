"""What a model must do. It owns its mathematics; the loop owns everything else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from distimpute.codec import Codec
from distimpute.errors import UserError
from distimpute.graph.dataset import Dataset
from distimpute.models.adam import Adam
from distimpute.settings import Settings

__all__ = ["Context", "Draw", "Model", "NodeTable", "Plan", "Predictor", "Settings", "Update"]

STEPS_PER_DOUBLING = 0.6
"""The share of its steps that training keeps each time its batch doubles."""

Predictor = Callable[[np.ndarray], np.ndarray]
"""From nodes to their estimates, float32 of shape [nodes, width]."""

Update = Callable[[Adam, Tensor, Tensor | float], None]
"""`update(optimizer, loss_sum, count)` descends on all workers' loss over all their counts."""


@dataclass(frozen=True)
class Plan:
    """How a model wants to be trained. The job's `training` settings override it.

    Attributes:
        check_every: steps between scores on the hold-out.
        patience: checks without a better score before training stops.
        leniency: later weights count as better unless their error is this share above the least.
        average: decay per step of the moving average of the weights, which is what is scored.
        decay: let every learning rate fall to zero over the steps.
        slots: batches in a step, if not the job's number; 1 when a batch is the whole graph.
        threads: the most that torch should use in a step. Small steps are slower on several.
        refit: after stopping, train once more with the hold-out visible, for about as long.
    """

    steps: int = 0
    check_every: int = 100
    patience: int = 10
    average: float = 0.0
    decay: bool = False
    slots: int | None = None
    refit: bool = False
    leniency: float = 0.0
    threads: int | None = None


@dataclass(frozen=True)
class Draw:
    """One batch of one step. `rng` depends on the seed, the step and the slot, and on no worker.

    Attributes:
        halvings: how often the device has run out of memory.
    """

    rng: np.random.Generator
    step: int
    slot: int
    slots: int
    halvings: int = 0

    def size(self, usual: int) -> int:
        """How large to make a batch of that usual size."""
        return max(usual >> self.halvings, 1)


class NodeTable(Protocol):
    """One learned row per node, wherever the rows live. All workers make each call together."""

    width: int

    def lookup(self, nodes: np.ndarray) -> Tensor:
        """Rows that the next `update` trains by row-wise Adagrad. Call it once in a step."""

    def read(self, nodes: np.ndarray) -> Tensor:
        """Rows, with no gradient."""

    def own_rows(self) -> np.ndarray:
        """The rows of this worker's `Dataset.share`, for reading."""


@dataclass(frozen=True)
class Context:
    """What a model is built from: facts about the graph that it is trained on.

    Attributes:
        largest_graph: in nodes, if the store is a collection of graphs.
        make_table: `(width, learning_rate, spread=0.1)`, where `spread` is the standard deviation
            of the first rows. A model has at most one table, narrower if memory is short.
        bfloat16: whether `Model.autocast` lowers the precision.
    """

    codec: Codec
    nodes: int
    edges: int
    largest_graph: int | None
    make_table: Callable[..., NodeTable]
    bfloat16: bool = False

    @property
    def doublings(self) -> int:
        """How often to double a batch, up to 4 times from 2¹⁹ nodes.

        A large graph learns as much in fewer and larger steps, and those are more efficient on a
        GPU and divide better among workers.
        """
        return min(max(self.nodes.bit_length() - 16, 0), 4)


class Model(nn.Module):
    """A way to fill gaps. One that learns nothing needs only `predictor`.

    Whatever must survive a resume or reach `predict` is a parameter or a buffer.

    Attributes:
        Config: its settings, which are the config's section of its name.
        config: is saved with the final weights, and `predict` builds the model from it. A model
            that works settings out from the data puts them here.
        tied_to_nodes: it has parameters per node, and so refuses other graphs.
    """

    Config: ClassVar[type[Settings]] = Settings
    tied_to_nodes: ClassVar[bool] = False

    def __init__(self, config: Any, context: Context) -> None:
        super().__init__()
        self.config, self.context, self.codec = config, context, context.codec

    @property
    def device(self) -> torch.device:
        return self.codec.prior.device

    def autocast(self) -> torch.autocast:
        """Inside, matrix products use bfloat16 where the hardware is built for it."""
        return torch.autocast(self.device.type, torch.bfloat16, self.context.bfloat16)

    def prepare(self, data: Dataset) -> Plan:
        """Get ready to make batches. Every worker calls it, also on resuming."""
        return Plan()

    def prepare_refit(self, data: Dataset) -> None:
        """Get ready to train again, on data with the hold-out visible, if the plan asked for it."""
        self.prepare(data)

    def optimizers(self) -> list[Adam]:
        return []

    def batch(self, data: Dataset, draw: Draw) -> Any:
        """Make a batch, on a thread beside the step: read no parameter, and draw all chance here.

        Returns:
            A named tuple whose `size` is the number of nodes trained on. Tensors in it, however
            deeply nested, must be dense, and are moved to the device.
        """
        raise NotImplementedError

    def step(self, step: int, batches: Sequence[Any], update: Update) -> dict[str, Tensor]:
        """Train on this worker's batches, and return the terms to log."""
        raise NotImplementedError

    def conclude(self, data: Dataset) -> None:
        """Take a last look at the data, with the hold-out visible, before being saved."""

    def predictor(self, data: Dataset, nodes: np.ndarray) -> Predictor:
        """Get ready to estimate some `nodes`, which ascend. Every worker calls it, with its own.

        The data may be other than `prepare` saw. Each worker then uses the result alone.
        """
        raise NotImplementedError

    def embeddings(self, data: Dataset) -> np.ndarray:
        """A learned vector for each node."""
        raise UserError("--embeddings: this model learns none. Train with --model ritr.")
