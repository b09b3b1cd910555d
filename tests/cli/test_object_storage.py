"""Jobs on an S3 server on 127.0.0.1."""

import gc
import io
import secrets
import subprocess
import sys
import time
from pathlib import Path

import boto3
import pyarrow.parquet as pq
import pytest

from distimpute import locking
from distimpute.errors import UserError
from distimpute.locking import occupying
from distimpute.storage import LOCK_PREFIX, Folder

SECRET = "not-for-logs"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
SERVER = """
import logging, sys
from moto.server import ThreadedMotoServer
logging.disable()
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


class Bucket:
    def __init__(self, endpoint):
        self.endpoint, self.name = endpoint, secrets.token_hex(8)
        self.client = boto3.client("s3", endpoint_url=f"http://{endpoint}")
        self.client.create_bucket(Bucket=self.name)

    def uri(self, key, login=""):
        query = f"endpoint_override={self.endpoint}&scheme=http&region=us-east-1"
        return f"s3://{login}{self.name}/{key}?{query}"

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def files(self):
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return [entry["Key"] for entry in listed if not entry["Key"].endswith("/")]


@pytest.fixture(scope="module")
def endpoint():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Bucket(endpoint)


def test_a_job_wholly_on_s3_gives_the_local_result_and_shows_no_secret(cli, graph, bucket):
    bucket.put("in/nodes.parquet", graph[0].read_bytes())
    edges = pq.read_table(graph[1])
    for index, part in enumerate([edges[:500], edges[500:]]):
        pq.write_table(part, "part.parquet")
        bucket.put(f"in/edges-{index}.parquet", Path("part.parquet").read_bytes())
    names = "in/nodes.parquet", "in/edges-*.parquet", "out.parquet", "in/absent.csv"
    nodes, edges, output, absent = (bucket.uri(name, login=f"test:{SECRET}@") for name in names)

    cli("impute", *graph, "-o", "local.parquet", "--model", "propagation")
    ended = cli("impute", nodes, edges, "-o", output, "--model", "propagation", "--json")
    refused = cli("impute", absent, edges, "-o", output)

    assert ended.json["output"] == f"s3://{bucket.name}/out.parquet"
    assert pq.read_table(io.BytesIO(bucket.get("out.parquet"))) == pq.read_table("local.parquet")
    assert f"s3://{bucket.name}/in/absent.csv does not exist" in refused.err
    assert SECRET not in ended.out + ended.err + refused.err
    assert not any(SECRET.encode() in bucket.get(key) for key in bucket.files())
    assert not [key for key in bucket.files() if "store-" in key or LOCK_PREFIX in key]


def test_stores_runs_and_parts_on_s3(cli, graph, bucket):
    store, run = bucket.uri("store"), bucket.uri("run")
    assert cli("ingest", *graph, "-o", store).code == 0
    assert cli("train", store, "-o", run, "--model", "mean").code == 0
    assert cli("predict", run, store, "-o", bucket.uri("out/")).code == 0

    assert {"out/_SUCCESS", "out/part-00000.parquet"} <= set(bucket.files())
    assert "is not empty" in cli("ingest", *graph, "-o", run).err
    values = "store/data-1/values-00000.arrow"
    bucket.put(values, bucket.get(values)[::-1])
    assert "values-00000.arrow does not match" in cli("inspect", store, "--verify").err


def test_an_upload_that_breaks_leaves_the_earlier_object(bucket, monkeypatch):
    def broken(source, sink, _):
        sink.write(source.read(4))
        raise OSError("the line is down")

    folder = Folder(bucket.uri("folder"))
    folder.write_bytes("file", b"the earlier one")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="the line is down"):
        patch.setattr("shutil.copyfileobj", broken)
        folder.write_bytes("file", b"the later one")
    gc.collect()

    assert folder.fetch("file").read_bytes() == b"the earlier one"
    assert bucket.files() == ["folder/file"]


def test_a_live_lease_is_respected_and_a_dead_one_ends(bucket, monkeypatch):
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.05)
    folder = Folder(bucket.uri("run"))
    with occupying(folder), pytest.raises(UserError, match="another job"), occupying(folder):
        pass

    monkeypatch.setattr(locking, "SILENCE_SECONDS", 0.2)
    bucket.put(f"run/{LOCK_PREFIX}-killed", b"")
    with occupying(folder):
        assert folder.names() == []
    assert bucket.files() == []

    with pytest.raises(UserError, match="another job"), occupying(folder):
        for _ in range(600):  # Another job has taken this one for dead.
            folder.remove()
            time.sleep(0.1)
