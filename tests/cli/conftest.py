import gc
import json
import signal
import sys
from dataclasses import dataclass

import pytest

from distimpute.cli.main import main
from distimpute.synthetic import generate


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the program in this process, in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    for name in "freeze", "set_threshold":
        monkeypatch.setattr(gc, name, lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["distimpute", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ended(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    """The node table and the edge list of a small graph with mixed columns."""
    folder = tmp_path_factory.mktemp("graph")
    generate(folder, nodes=400, columns=6, mixed=True)
    return folder / "nodes.parquet", folder / "edges.parquet"
