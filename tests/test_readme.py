import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

ROOT = Path(__file__).parent.parent


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def test_the_readmes_commands_fill_a_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("sh")).splitlines():
        if line.startswith("distimpute"):
            subprocess.run([sys.executable, "-m", *shlex.split(line)], check=True)
    names = {}
    exec("".join(blocks("python")), names)
    assert any(column.null_count for column in pq.read_table("graph/nodes.parquet"))
    for filled in pq.read_table("filled.parquet"), names["filled"]:
        assert not any(column.null_count for column in filled)
    assert Path("filled.intervals.parquet").exists()


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!http|#)([^)#\s]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
