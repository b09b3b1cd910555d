"""Kill a worker, a node or the driver at random moments of every stage. The result must not change.

DISTIMPUTE_KILLS sets their number, and DISTIMPUTE_KILLS_SEED repeats a sequence.
"""

import os
import random
import time
from contextlib import ExitStack, suppress

import psutil
import pyarrow.parquet as pq
import pytest

from tests.cluster.servers import BIN, Cluster, running
from tests.cluster.tables import assert_filled, write_tables

pytestmark = pytest.mark.cluster

KILLS = int(os.environ.get("DISTIMPUTE_KILLS", 30))
VICTIMS = ("worker", "node", "driver")
# Each stage, in order, with about how many seconds it lasts.
STAGES = {"ingest": 0.3, "start": 2.0, "train": 1.0, "fill": 0.1, "write": 1.0}
SETTINGS = ["training.steps=200", "training.checkpoint_seconds=0.3", "ritr.seeds=256"]
NOTICE_DEAD_NODES_SOON = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 300,
    "health_check_failure_threshold": 3,
}
JOB_SECONDS = 900


class Job:
    """`distimpute impute` on two nodes, started again whenever its driver is killed."""

    def __init__(self, stack, cluster, tables, folder):
        folder.mkdir()
        self.stack, self.cluster, self.log = stack, cluster, folder / "log"
        self.output, self.work = folder / "filled.parquet", folder / "work"
        self.command = [BIN / "distimpute", "impute", *tables, "-o", self.output, "--model", "ritr"]
        self.command += ["--work", self.work, "--address", cluster.address, "--workers", 2]
        self.command += ["--wait", 120, "--memory", "4GB", *(f"--set={each}" for each in SETTINGS)]
        self.deadline = time.monotonic() + JOB_SECONDS
        self.start()

    def start(self):
        self.started = time.time()
        self.driver = self.stack.enter_context(running(self.command, self.log))

    def workers(self, kind=("ray::RayTrainWorker", "ray::_on_worker")):
        raylets = [node.all_processes["raylet"][0].process.pid for node in self.nodes()]
        found = []
        for raylet in raylets:
            for process in psutil.Process(raylet).children():
                with suppress(psutil.Error):
                    found += [process] * "".join(process.cmdline()).startswith(kind)
        return found

    def nodes(self):
        return sorted(self.cluster.nodes.worker_nodes, key=lambda node: node.node_id)

    def is_in(self, stage):
        trained = any(self.work.glob("run-*/summary.json"))
        match stage:
            case "ingest":
                return any(self.work.glob("store-*")) and self.workers()
            case "start":
                return self.workers("ray::RayTrainWorker")
            case "train":
                return self.changed("run-*/*/*/checkpoints/*") > time.time() - 0.3
            case "fill":
                return trained and self.workers("ray::RayTrainWorker")
            case "write":
                filled = self.changed("run-*/fills-*") > self.started
                return filled and self.workers("ray::_on_worker")

    def changed(self, pattern):
        return max((path.stat().st_mtime for path in self.work.glob(pattern)), default=0)

    def reaches(self, stage):
        while self.driver.poll() is None:
            with suppress(OSError):
                if self.is_in(stage):
                    return True
            assert time.monotonic() < self.deadline, self.log.read_text()
            time.sleep(0.02)
        return False

    def kill(self, victim, rng):
        """Whether there was one to kill."""
        workers = self.workers()
        if self.driver.poll() is not None or not workers:
            return False
        worker = rng.choice(workers)
        try:
            if victim == "worker":
                worker.kill()
            elif victim == "node":
                raylet = worker.ppid()
                (node,) = [
                    n for n in self.nodes() if n.all_processes["raylet"][0].process.pid == raylet
                ]
                worker.kill()
                self.cluster.nodes.remove_node(node, allow_graceful=False)
                self.cluster.add_node(cpus=1)
            else:
                self.driver.kill()
                self.driver.wait()
                self.start()
        except psutil.NoSuchProcess:
            return False
        if victim == "driver":
            psutil.wait_procs(workers, 30)
        return True

    def result(self):
        assert self.driver.wait(JOB_SECONDS) == 0, self.log.read_text()
        return pq.read_table(self.output)


def test_every_job_finishes_with_the_output_of_an_unbroken_one(tmp_path):
    seed = int(os.environ.get("DISTIMPUTE_KILLS_SEED", random.getrandbits(32)))
    print(f"DISTIMPUTE_KILLS_SEED={seed}")
    rng, kills = random.Random(seed), 0
    tables = write_tables(tmp_path / "tables", nodes=20_000)
    with ExitStack() as stack:
        cluster = Cluster(stack, _system_config=NOTICE_DEAD_NODES_SOON)
        for _ in range(2):
            cluster.add_node(cpus=1)
        unbroken = Job(stack, cluster, tables, tmp_path / "unbroken")
        expected = unbroken.result()
        assert_filled(tables[0], unbroken.output)
        shift = rng.randrange(len(VICTIMS))
        for turn in range(KILLS):
            if kills == KILLS:
                break
            job = Job(stack, cluster, tables, tmp_path / f"job{turn}")
            for position, (stage, seconds) in enumerate(STAGES.items()):
                if kills < KILLS and job.reaches(stage):
                    time.sleep(rng.uniform(0, seconds))
                    victim = VICTIMS[(shift + turn + position) % len(VICTIMS)]
                    if job.kill(victim, rng):
                        kills += 1
                        print(f"kill {kills}: job {turn}, {victim} in {stage}", flush=True)
            assert job.result().equals(expected), job.log.read_text()
            print(f"job {turn} equals the unbroken one", flush=True)
    assert kills == KILLS
