"""Copying a run."""

import shutil
from collections.abc import Iterator

from distimpute.storage import Folder
from distimpute.training.run import RUN_FILE, SUMMARY_FILE


def run_files(folder: Folder) -> Iterator[str]:
    for name in folder.names():
        if folder.size(name) is None:
            yield from (f"{name}/{inner}" for inner in run_files(folder / name))
        else:
            yield name


def copy_run(source: Folder, target: Folder) -> None:
    """A run is finished once it has its summary, so that goes first and comes last."""
    target.remove(SUMMARY_FILE)
    for name in set(target.names()) & {*source.names(), "models"} - {RUN_FILE}:
        target.remove(name)
    for name in sorted(
        run_files(source), key=lambda name: (name != RUN_FILE, name == SUMMARY_FILE)
    ):
        with target.writing(name) as path:
            shutil.copyfile(source.fetch(name), path)
