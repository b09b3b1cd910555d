"""Refuse, before any work, paths that would lose a job's results or that its workers cannot see."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import ray
from ray.exceptions import GetTimeoutError, NodeDiedError, WorkerCrashedError

from distimpute.cluster.session import on_node
from distimpute.errors import UserError
from distimpute.storage import Folder

ANSWER_SECONDS = 60
SHARED_PLACES = "a folder mounted at the same path on every node, or a URI such as s3://BUCKET/KEY"


def check_outputs_last(outputs: Sequence[str]) -> None:
    """Refuse outputs inside a job's working directory, which Ray deletes."""
    for output, path in _local(outputs).items():
        if {"runtime_resources", "working_dir_files"} <= set(path.parts):
            raise UserError(
                f"{output} is inside the job's temporary working directory, and would vanish "
                f"with it.\nGive an absolute path in {SHARED_PLACES}."
            )


def check_paths_shared(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse local paths that are not the same on every node that can run a worker.

    An input must exist there, with the same size. For an output, the nodes must see a file that
    the driver has just made beside it. Inputs that no node has are left to their readers.
    """
    here = ray.get_runtime_context().get_node_id()
    nodes = [
        node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] != here
    ]
    if not nodes:
        return
    with ExitStack() as stack:
        witnesses = list(_local(inputs).items())
        witnesses += [
            (name, _marker_beside(name, path, stack)) for name, path in _local(outputs).items()
        ]
        paths = [path for _, path in witnesses]
        look = ray.remote(num_cpus=0, max_retries=0)(_sizes)
        views = [look.options(**on_node(node["NodeID"])).remote(paths) for node in nodes]
        for node, view in zip(nodes, views, strict=True):
            try:
                seen = ray.get(view, timeout=ANSWER_SECONDS)
            except (GetTimeoutError, NodeDiedError, WorkerCrashedError):
                continue  # The node is leaving, and will run no worker.
            for (name, _), ours, theirs in zip(witnesses, _sizes(paths), seen, strict=True):
                if ours != theirs:
                    raise UserError(
                        f"{name} is not shared between this node and the one at "
                        f"{node['NodeManagerAddress']}, where workers run.\n"
                        f"Put it in {SHARED_PLACES}."
                    )


def _local(locations: Sequence[str]) -> dict[str, Path]:
    """The locations that are not URIs, as absolute paths; a glob stands for its fixed folder."""
    return {
        str(location): Path(re.sub(r"[^/]*[*?].*", "", folder.location)).resolve()
        for location in locations
        if (folder := Folder(location)).is_local
    }


def _marker_beside(name: str, path: Path, stack: ExitStack) -> Path:
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    try:
        return Path(stack.enter_context(tempfile.TemporaryDirectory(".shared", ".", folder)))
    except OSError as error:
        raise UserError(
            f"{name} cannot be written: {error.strerror} in {folder}.\nChoose another output."
        ) from error


def _sizes(paths: Sequence[Path]) -> list[int | None]:
    """Each file's size, 0 for a folder, and None for what is not there."""
    return [p.stat().st_size if p.is_file() else 0 if p.exists() else None for p in paths]
