"""A model's saved state: a checkpoint, or its final weights.

A snapshot is a folder of safetensors files. `snapshot.json` lists their checksums and is written
last. Per-node arrays are saved by node range, so any number of workers can read them.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import xxhash
from torch import Tensor

from distimpute.kernels import spans
from distimpute.storage import Folder, checksum
from distimpute.team import Team
from distimpute.telemetry import Notice, emit
from distimpute.training.run import Damaged, damaged

MARKER = "snapshot.json"
TENSORS = "tensors.safetensors"
ROWS_IN_A_FILE = 1 << 18
KEPT_CHECKPOINTS = 2


def save_snapshot(
    folder: Folder,
    team: Team,
    facts: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    rows: Mapping[str, Tensor],
    first_node: int,
) -> None:
    """Save what all workers have alike, and each one's `rows`, which begin at its `first_node`."""
    if team.leads:
        folder.remove()
    team.barrier()
    files = {}
    for start, stop in spans(max(map(len, rows.values()), default=0), ROWS_IN_A_FILE):
        name = f"nodes-{first_node + start}-{first_node + stop}.safetensors"
        data = safetensors.torch.save({key: array[start:stop].cpu() for key, array in rows.items()})
        files[name] = _write(folder, name, data)
    if team.leads:
        copies = {key: value.detach().cpu().clone().contiguous() for key, value in tensors.items()}
        files[TENSORS] = _write(folder, TENSORS, safetensors.torch.save(copies))
    files = {name: digest for some in team.gather(files) for name, digest in some.items()}
    if team.leads:
        folder.write_bytes(MARKER, json.dumps({"facts": facts, "files": files}).encode())
    team.barrier()


def _write(folder: Folder, name: str, data: bytes) -> str:
    folder.write_bytes(name, data)
    return xxhash.xxh3_128_hexdigest(data)


class Snapshot:
    """A saved state. Each file is checked before it is read."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        try:
            marker = json.loads(folder.read_bytes(MARKER))
            self.facts: dict[str, Any] = marker["facts"]
            self._files: dict[str, str] = marker["files"]
        except (ValueError, KeyError, TypeError):
            raise damaged(folder / MARKER) from None

    def verify(self, team: Team) -> None:
        """Check this worker's share of the files."""
        for name in sorted(self._files)[team.rank :: team.size]:
            self._checked(name)

    def tensors(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self._checked(TENSORS).read_bytes())

    def read_rows(self, into: Mapping[str, Tensor], nodes: range) -> None:
        for name in self._files.keys() - {TENSORS}:
            start, stop = map(int, name.removesuffix(".safetensors").split("-")[1:])
            low, high = max(start, nodes.start), min(stop, nodes.stop)
            if low < high:
                saved = safetensors.torch.load_file(self._checked(name))
                for key, array in into.items():
                    part = saved[key][low - start : high - start]
                    array[low - nodes.start : high - nodes.start] = part

    def _checked(self, name: str) -> Path:
        path = self.folder.fetch(name) if self.folder.exists(name) else None
        if path is None or checksum(path) != self._files[name]:
            raise damaged(self.folder / name)
        return path


class Checkpoints:
    """The last few snapshots of one stretch of training, named by step."""

    def __init__(self, folder: Folder, team: Team) -> None:
        self.folder, self.team = folder, team

    def place(self, step: int) -> Folder:
        return self.folder / f"{step:09d}"

    def prune(self) -> None:
        if self.team.leads:
            for name in self.folder.names()[:-KEPT_CHECKPOINTS]:
                self.folder.remove(name)

    def latest(self) -> Snapshot | None:
        """The newest one that is whole."""
        for name in reversed(self.team.follow(self.folder.names())):
            if self.team.follow((self.folder / name).exists(MARKER)):
                faults = []
                try:
                    snapshot = Snapshot(self.folder / name)
                    snapshot.verify(self.team)
                except Damaged as error:
                    faults.append(str(error).partition("\n")[0])
                if not (faults := [fault for some in self.team.gather(faults) for fault in some]):
                    return snapshot
                emit(Notice(f"{faults[0]} Going back to the checkpoint before it."))
            if self.team.leads:
                self.folder.remove(name)
        return None
