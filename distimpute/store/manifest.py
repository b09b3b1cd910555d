"""The manifest: what a store holds, and the size and checksum of each of its files."""

import json
from dataclasses import dataclass
from typing import Any

import xxhash

from distimpute.columns import Column, Kind
from distimpute.errors import UserError
from distimpute.storage import Folder

FORMAT = "distimpute-store"
VERSION = 1
MANIFEST_FILE = "manifest.json"
STORE_MARKER = ".distimpute-store"

NODES_FILE = "nodes.arrow"
GRAPHS_FILE = "graphs.arrow"
LABELS_FILE = "labels.arrow"
VALIDATION_FILE = "validation.arrow"
ATTACHMENT_PREFIX = "attachment-"


def edges_file(partition: int) -> str:
    return f"edges-{partition:05d}.arrow"


def values_file(partition: int) -> str:
    return f"values-{partition:05d}.arrow"


def digest(content: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return xxhash.xxh3_128_hexdigest(text.encode())


@dataclass(frozen=True)
class Manifest:
    """docs/formats.md describes each field."""

    nodes: int
    edges: int
    weighted: bool
    rows_per_partition: int
    graph_fingerprint: str
    data: str
    files: dict[str, dict[str, Any]]
    columns: tuple[Column, ...]
    gap_counts: list[int]
    notes: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        """Of all that a model can see: neither labels, attachments nor notes count."""
        seen = [
            entry["checksum"]
            for name, entry in sorted(self.files.items())
            if name != LABELS_FILE and not name.startswith(ATTACHMENT_PREFIX)
        ]
        return digest([seen, [vars(column) for column in self.columns]])

    def write(self, folder: Folder) -> None:
        content = {"format": FORMAT, "version": VERSION, **vars(self)}
        content["columns"] = [vars(column) for column in self.columns]
        content = json.loads(json.dumps(content))  # The checksum is of what a reader will see.
        content["checksum"] = digest(content)
        folder.write_bytes(MANIFEST_FILE, json.dumps(content).encode())

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        if not folder.exists(MANIFEST_FILE):
            raise UserError(_why_absent(folder))
        try:
            content = json.loads(folder.read_bytes(MANIFEST_FILE))
        except ValueError:
            raise damaged(folder, {MANIFEST_FILE: "is not JSON"}) from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise UserError(
                f"{folder} is not a store: its {MANIFEST_FILE} is another program's.\n"
                "Give the folder that `distimpute ingest` wrote."
            )
        version = content.get("version")
        if isinstance(version, int) and version > VERSION:
            raise UserError(
                f"{folder} is a store of format {version}, and this distimpute reads up to "
                f"{VERSION}.\nUpgrade distimpute, or ingest the tables again with this one."
            )
        if content.pop("checksum", None) != digest(content):
            raise damaged(folder, {MANIFEST_FILE: "does not match its checksum"})
        del content["format"], content["version"]
        content["columns"] = tuple(
            Column(**c | {"kind": Kind(c["kind"]), "categories": tuple(c["categories"])})
            for c in content["columns"]
        )
        return cls(**content)


def damaged(folder: Folder, faults: dict[str, str]) -> UserError:
    listed = "; ".join(f"{name} {fault}" for name, fault in faults.items())
    return UserError(
        f"the store {folder} is damaged: {listed}.\n"
        "Restore it from a copy, or ingest the tables again."
    )


def _why_absent(folder: Folder) -> str:
    if folder.exists(STORE_MARKER):
        return f"the store {folder} was never finished.\nRun `distimpute ingest` again."
    state = f"it has no {MANIFEST_FILE}" if folder.exists() else "it does not exist"
    return (
        f"{folder} is not a store: {state}.\n"
        "Make one with `distimpute ingest NODES EDGES -o STORE`."
    )
