import pytest
import torch
import torch.distributed as dist

from distimpute.cluster.launcher import ray_launcher
from distimpute.tables import TableOptions, ingest
from distimpute.telemetry import Notice, Steps, emit, listening
from distimpute.training.config import load_config
from distimpute.training.tasks import train


@pytest.mark.gpu
def test_trains_under_torch_trainer_with_nccl(tables, tmp_path):
    store = ingest(*map(str, tables), str(tmp_path / "store"), TableOptions())
    config = load_config(overrides=["training.steps=200"], model="ritr")
    workers, events = min(torch.cuda.device_count(), 2), []

    def launch(work):
        def telling(team):
            emit(Notice(f"{dist.get_backend()} on {team.device.type}"))
            work(team)

        launcher.launch(telling)

    with listening(events.append), ray_launcher(workers, gpu=True) as launcher:
        run = train(store.location, tmp_path / "run", config, launch)
    assert Notice("nccl on cuda") in events
    on_cards = {e.rank for e in events if isinstance(e, Steps) and e.gpu_memory_bytes}
    assert on_cards == set(range(workers))
    assert run.summary.error < 1
