"""A model with all that it learns: weights, their moving average, and its per-node table."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from distimpute.codec import Codec
from distimpute.models.contract import Context
from distimpute.models.registry import model_class
from distimpute.storage import Folder
from distimpute.team import Team
from distimpute.training.run import Job
from distimpute.training.snapshots import Snapshot, save_snapshot
from distimpute.training.table import ShardedTable, affordable_width


class Learner:
    """One of a job's models, built as every worker and every later `predict` builds it.

    Args:
        halvings: of its batches, after running out of memory.
    """

    def __init__(
        self,
        name: str,
        job: Job,
        codec: Codec,
        team: Team,
        settings: Mapping[str, Any],
        halvings: int = 0,
    ) -> None:
        self.name, self.job, self.team, self.halvings = name, job, team, halvings
        self.table: ShardedTable | None = None
        precision, kind = job.config.training.precision, model_class(name)
        bfloat16 = _has_bfloat16(team.device) if precision == "auto" else precision == "bfloat16"
        context = Context(codec, job.nodes, job.edges, job.largest_graph, self._table, bfloat16)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(job.config.seed)
            self.model = kind(kind.Config.model_validate(settings), context)
        self.model.to(team.device)

    def _table(self, width: int, learning_rate: float, spread: float = 0.1) -> ShardedTable:
        job = self.job
        width = affordable_width(width, job.nodes, job.memory)
        self.table = ShardedTable(
            job.nodes, self.team, job.config.seed, width, learning_rate, spread
        )
        return self.table

    @contextmanager
    def predicting(self) -> Iterator[None]:
        self.model.eval()
        with torch.no_grad():
            yield
        self.model.train()

    def save(
        self,
        folder: Folder,
        facts: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
        rows: Mapping[str, Tensor],
    ) -> None:
        """Save the model, and more `tensors` and per-node `rows` with it."""
        weights = {f"model.{key}": value for key, value in self.model.state_dict().items()}
        own = {} if self.table is None else {"rows": self.table.rows}
        first = self.team.share(self.job.nodes).start
        save_snapshot(folder, self.team, facts, {**weights, **tensors}, {**own, **rows}, first)

    def load(self, snapshot: Snapshot, rows: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Load the model and the other per-node `rows`. Returns the other tensors."""
        tensors = snapshot.tensors()
        names = [key for key in tensors if key.startswith("model.")]
        self.model.load_state_dict({key.removeprefix("model."): tensors.pop(key) for key in names})
        if self.table is not None:
            snapshot.read_rows({"rows": self.table.rows, **rows}, self.table.owned)
        return tensors


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
