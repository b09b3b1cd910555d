"""How Train's workers form their `torch.distributed` group."""

import secrets
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray.train
import torch
import torch.distributed as dist
from ray.train.torch import TorchConfig

# Ray notices dead workers by itself, and one worker may wait long for another's share of a stage.
COLLECTIVE_TIMEOUT_SECONDS = 6 * 3600


@dataclass
class GroupConfig(TorchConfig):
    timeout_s: int = COLLECTIVE_TIMEOUT_SECONDS
    gpu: bool = False
    meeting_folder: Path | None = None
    """Workers of one machine meet through a file here: torch's port listens on all interfaces."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, config: GroupConfig) -> None:
        # Only the workers can tell: the head of a GPU cluster usually has no card.
        cards = config.gpu and all(worker_group.execute(_has_card))
        config = replace(config, backend="nccl" if cards else "gloo")
        if config.meeting_folder is None:
            super().on_start(worker_group, config)
        else:
            worker_group.execute(_meet, config, config.meeting_folder / secrets.token_hex(8))


def _has_card() -> bool:
    return torch.cuda.is_available()


def _meet(config: GroupConfig, file: Path) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        config.backend,
        init_method=file.as_uri(),
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=config.timeout_s),
    )
