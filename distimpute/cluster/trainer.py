"""Run a job's work on a group of workers under Ray Train's `TorchTrainer`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ray.train
import torch
import torch.distributed as dist
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, get_device

from distimpute.cluster import relay
from distimpute.cluster.capacity import Request
from distimpute.cluster.process_group import GroupConfig
from distimpute.cluster.session import environment, on_one_machine
from distimpute.cluster.workplace import Workplace
from distimpute.errors import UserError
from distimpute.resources import cores
from distimpute.scratch import scratch_folder
from distimpute.team import Team
from distimpute.telemetry import Notice, Restarted, Steps, emit

MAX_RESTARTS = 5
# What a worker sees when a peer, its card or its network fails. Other errors would only repeat.
RETRIED = (RuntimeError, OSError)


class NoWorkers(Exception):
    """The workers could not be started, or started again: their nodes are gone or taken."""


def run_workers(work: Callable[[Team], None], request: Request, workplace: Workplace) -> None:
    """Call `work` on every worker. If one dies, call it again on all: it resumes by itself."""
    settings = environment(
        RAY_CHDIR_TO_TRIAL_DIR="0",
        RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.3",
    )
    # Train's storage gets nothing of ours, since checkpoints go to the run's own folder.
    with settings, scratch_folder() as scratch, relay.mailbox() as box:
        trainer = TorchTrainer(
            partial(_worker, box, work, workplace),
            torch_config=GroupConfig(
                gpu=request.gpus > 0, meeting_folder=scratch if on_one_machine() else None
            ),
            scaling_config=ScalingConfig(
                num_workers=request.workers,
                use_gpu=request.gpus > 0,
                resources_per_worker=request.bundle,
            ),
            run_config=RunConfig(
                name="distimpute",
                storage_path=str(scratch),
                failure_config=FailureConfig(MAX_RESTARTS, controller_failure_limit=0),  # type: ignore[call-arg]
            ),
        )
        try:
            relay.follow(box, relay.in_background(trainer.fit))
        except ray.train.WorkerGroupError as error:
            causes = {relay.last_line(failure) for failure in error.worker_failures.values()}
            raise UserError(
                f"workers failed {MAX_RESTARTS + 1} times, at last with: {'; '.join(causes)}\n"
                "If they ran out of memory, lower --memory. The same command resumes the run."
            ) from error
        except (ray.train.ControllerError, ray.exceptions.RayActorError) as error:
            raise NoWorkers(relay.last_line(error)) from error


def _worker(box: Any, work: Callable[[Team], None], workplace: Workplace) -> None:
    context = ray.train.get_context()
    leads = context.get_world_rank() == 0
    restarted = leads and ray.get(box.count_start.remote()) > 1
    on_card = dist.get_backend() == "nccl"
    device = get_device() if on_card else torch.device("cpu")
    sharers = context.get_local_world_size()

    def run() -> None:
        if restarted:
            emit(Restarted())
        if ray.get_gpu_ids() and not on_card:
            emit(Notice("Each worker holds a GPU, but torch finds no CUDA card: training on CPUs."))
        if on_card:
            torch.cuda.set_device(device)
        torch.set_num_threads(cores())
        with workplace.entered(sharers):
            work(Team.joined(device))

    relay.attend(box, run, lambda event: leads or isinstance(event, Steps), RETRIED)
