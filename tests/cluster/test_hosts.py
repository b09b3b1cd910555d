"""A job across two hosts that share nothing but an S3 server.

The hosts are network, mount and UTS namespaces on a bridge with no route out. Making them takes
root, so the test runs only where it cannot disturb a real network: in a namespace with only `lo`.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

from distimpute.storage import Folder
from tests.cluster.servers import BIN, LOCAL, eventually, running
from tests.cluster.tables import assert_filled

pytestmark = pytest.mark.cluster

STORE, HEAD, NODE = "10.77.0.1", "10.77.0.2", "10.77.0.3"
S3_PORT = 5000
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
BOOT = """
set -e
hostname {name}
mount -t tmpfs none {disk}
printf '127.0.0.1 localhost\\n{head} head\\n{node} node\\n' > {disk}/hosts
mount --bind {disk}/hosts /etc/hosts
echo '{{}}' > {disk}/ray_bootstrap_config.yaml  # Or Ray asks cloud metadata servers where it is.
echo booted
exec sleep infinity
"""


def uri(key):
    return f"s3://bucket/{key}?endpoint_override={STORE}:{S3_PORT}&scheme=http&region=us-east-1"


def ip(words, prefix=()):
    subprocess.run([*prefix, "ip", *words.split()], check=True)


def boot(stack, name, address, disk, logs):
    """Make a host with its own disk at `disk`, and return the words that run a command there."""
    script, log = BOOT.format(name=name, disk=disk, head=HEAD, node=NODE), logs / f"{name}.boot"
    command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", script]
    pid = stack.enter_context(running(command, log)).pid
    eventually(lambda: "booted" in log.read_text(), 30)
    there = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts"]
    ip(f"link add to-{name} master hosts up type veth peer name eth0 netns {pid}")
    for words in "link set lo up", "link set eth0 up", f"address add {address}/24 dev eth0":
        ip(words, there)
    return there


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """The words that run a command on the head, and the path of each host's own disk."""
    sealed = [name for _, name in socket.if_nameindex()] == ["lo"]
    if sys.platform != "linux" or os.getuid() or not sealed or not shutil.which("ip"):
        pytest.skip("needs root and iproute2, in a network namespace that has only `lo`")
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    with ExitStack() as stack:
        ip("link add hosts up type bridge")
        stack.callback(ip, "link delete hosts")
        ip(f"address add {STORE}/24 dev hosts")
        server = [BIN / "moto_server", "--host", STORE, "--port", S3_PORT]
        stack.enter_context(running(server, tmp_path / "s3.log"))
        eventually(lambda: socket.create_connection((STORE, S3_PORT)).close() is None)
        boto3 = pytest.importorskip("boto3")
        boto3.client("s3", endpoint_url=f"http://{STORE}:{S3_PORT}").create_bucket(Bucket="bucket")

        disk = stack.enter_context(tempfile.TemporaryDirectory(prefix="h"))
        to_loopback = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "GLOO_SOCKET_IFNAME")
        settings = [f"--unset={name}" for name in to_loopback]
        settings += [f"{name}={value}" for name, value in LOCAL.items() if name not in to_loopback]
        settings += [f"{name}={disk}" for name in ("HOME", "TMPDIR", "RAY_TMPDIR")]
        prefixes = []
        for name, address, role in (
            ("head", HEAD, "--head"),
            ("node", NODE, f"--address={HEAD}:6379"),
        ):
            prefixes.append([*boot(stack, name, address, disk, tmp_path), "env", *settings])
            start = ["ray", "start", "--block", role, f"--node-ip-address={address}"]
            start += ["--num-cpus=1", f"--object-store-memory={10**8}"]
            log = tmp_path / f"{name}.log"
            stack.enter_context(running([*prefixes[-1], "PYTHONUNBUFFERED=1", *start], log))
            eventually(lambda log=log: "runtime started" in log.read_text())
        yield prefixes[0], Path(disk)


def test_two_hosts_that_share_only_s3(hosts, tables, tmp_path):
    head, disk = hosts
    bucket, nodes, edges = Folder(uri("")), uri("nodes.parquet"), uri("edges.parquet")

    def submit(*arguments, code=0):
        command = [*head, "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--"]
        command += ["distimpute", *map(str, arguments), "--set", "training.steps=100"]
        job = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert job.returncode == code, job.stdout + job.stderr
        assert CREDENTIALS["AWS_SECRET_ACCESS_KEY"] not in job.stdout + job.stderr
        return job.stdout

    for table in tables:
        bucket.write_bytes(table.name, table.read_bytes())
    submit("impute", nodes, edges, "-o", uri("filled.parquet"), "--model", "ritr")
    assert_filled(tables[0], bucket.fetch("filled.parquet"))
    requests = (tmp_path / "s3.log").read_text().splitlines()
    assert {HEAD, NODE} <= {line.split()[0] for line in requests if "/store-" in line}

    sweep = {"data": {"g": {"nodes": nodes, "edges": edges}}}
    sweep["conditions"] = {"model": "ritr", "missing": [0.2, 0.5], "seed": [0, 1]}
    bucket.write_bytes("sweep.yaml", yaml.safe_dump(sweep).encode())
    submit("sweep", uri("sweep.yaml"), "-o", uri("sweep"))
    results = pq.read_table(bucket.fetch("sweep/results.parquet"))
    assert results["state"].to_pylist() == ["finished"] * 4

    subprocess.run([*head, "cp", tables[0], disk], check=True)
    for source, output in (disk / "nodes.parquet", uri("a.csv")), (nodes, disk / "b.csv"):
        log = submit("impute", source, edges, "-o", output, code=1)
        assert f"is not shared between this node and the one at {NODE}" in log
