import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from distimpute.columns import Column, Kind
from distimpute.evaluation.report import Report
from distimpute.evaluation.report.neighbourhood import error_by_degree, error_by_distance
from distimpute.training import tasks
from distimpute.training.run import Run
from tests.graphs import communities, config, make_store, table

MARKUP = '"><img src=x onerror=alert(1)></script>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes)

    def handle_data(self, data):
        self.text += data


def report_of(store, folder, settings):
    fills = tasks.fill(store.location, folder / "run", settings, gpu=False)
    report = Report(Run(folder / "run"), store)
    assert sum(map(len, report.watch(fills))) == store.nodes
    return Path(report.write().location)


def test_it_names_what_cannot_be_predicted_and_keeps_text_as_text(tmp_path):
    values, edges, _ = communities(nodes=2000)
    values.numbers[:, 2] += 1e4 * np.random.default_rng(1).normal(size=2000)
    columns = [
        *(Column(name, Kind.NUMERIC) for name in ("good", "better", MARKUP)),
        *(Column(name, Kind.BINARY) for name in ("yes", "no")),
        Column("group", Kind.CATEGORICAL, ('"><b onclick=1>', "b", "c", "d")),
    ]
    store = make_store(tmp_path / "store", values, edges, columns=columns)
    path = report_of(store, tmp_path, config("auto", training__steps=40))
    page = Page(path.read_text(encoding="utf-8"))
    assert f"1 column cannot be predicted: {MARKUP}." in page.text
    assert '"><b onclick=1>' in page.text
    assert page.tags.count("script") == 1
    assert not page.attributes.keys() & {"src", "href", "onerror", "onclick"}
    assert "hopnet: hold-out error" in page.text
    assert f"{Run(path.parent).summary.error:.2f}error, where the mean fill has 1" in page.text


@pytest.mark.parametrize(
    "numbers",
    [
        [[1.0], [np.nan]],
        [[3.0, 4.0]] * 50,
        [[1e308, np.nan], [-1e308, np.nan], [np.nan, np.nan]] * 30,
    ],
)
def test_odd_tables_get_a_report_with_no_nan(tmp_path, numbers):
    store = make_store(tmp_path / "store", np.array(numbers), [])
    source = report_of(store, tmp_path, config("mean")).read_text(encoding="utf-8")
    assert "n0" in source
    assert not re.search(r"\b(nan|inf|None)\b", source)


def test_errors_are_grouped_by_degree_and_by_hops_to_a_value(tmp_path):
    """A path of 7 nodes. 0 has values; 1 keeps one; 2, 3 and 6 are held out whole."""
    numbers = np.ones((7, 2))
    numbers[[4, 5]] = np.nan
    store = make_store(tmp_path, numbers, np.c_[np.arange(6), np.arange(1, 7)])
    held = {
        "nodes": store.node_of_row[[1, 2, 3, 6]],
        "cells": np.array([1, 2, 2, 2]),
        "errors": np.array([1.0, 4, 9, 16]),
        "mean_errors": np.ones(4),
    }
    by_distance = [("own row", 1, 1), ("1 hop", 2, 1), ("2 hops", 3, 1), ("farther", 4, 1)]
    assert error_by_distance(store, held) == by_distance
    assert error_by_degree(store, held) == [("1", 4, 1), ("2–3", (14 / 3) ** 0.5, 3)]


def test_a_browser_finds_one_column_among_thousands(tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    rng = np.random.default_rng(0)
    words = table(flags=np.where(rng.random((100, 1)) < 0.3, -1, rng.random((100, 3700)) < 0.05))
    store = make_store(tmp_path / "store", words, rng.integers(100, size=(300, 2)))
    path = report_of(store, tmp_path, config("mean"))
    assert path.stat().st_size < 2e6
    path.write_text(
        path.read_text("utf-8").replace('id="search"', 'id="search" value="f369"'), "utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    names = re.findall(r'<tr><td class="name"><bdi>(\w+)', shown)
    assert sorted(names) == ["f369", *(f"f369{digit}" for digit in range(10))]
