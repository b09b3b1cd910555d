"""Run two workers on a private cluster, and print what that does to the machine."""

import json
import os

import psutil
import ray

from distimpute.cluster.launcher import ray_launcher
from distimpute.telemetry import Notice, emit, listening

seen = {}


def work(team):
    team.barrier()
    if team.leads:
        processes = [driver := psutil.Process(DRIVER), *driver.children(recursive=True)]
        pids = {process.pid for process in processes}
        sockets = [each for each in psutil.net_connections("tcp") if each.pid in pids]
        report = {
            "listening": [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN],
            "commands": [
                " ".join(each.as_dict(["cmdline"])["cmdline"] or []) for each in processes
            ],
            "home": os.environ["HOME"],
        }
        emit(Notice(json.dumps(report)))
    team.barrier()


DRIVER = os.getpid()
with (
    listening(lambda event: isinstance(event, Notice) and seen.update(json.loads(event.text))),
    ray_launcher(workers=2, gpu=False) as launcher,
):
    launcher.launch(work)
    seen["ray_folder"] = ray.nodes()[0]["RayletSocketName"].partition("/session_")[0]
print(json.dumps(seen))
