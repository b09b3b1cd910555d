import shutil
import socket
import subprocess
import threading
from urllib.request import urlopen

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from distimpute import telemetry as t
from distimpute.monitoring import Board, Ended, board, run_label, series, serve


def steps(rank=0, losses=None):
    return t.Steps("dpgan", rank, 5, 50, losses or {}, 100.0, 0.25, 0.5, 0.125, 1000, 2000)


def samples(text):
    families = text_string_to_metric_families(text.decode())
    found = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("distimpute_"), *s.labels.values()): s.value for s in found}


def scrape(source):
    return samples(generate_latest(source))


def runs(source):
    return {key[1] for key in scrape(source) if key[0] == "run_active"}


@pytest.fixture
def busy_board():
    shown = Board(clock=lambda: 42.0)
    for update in [
        t.Restarted(),
        t.Resumed("dpgan", 4),
        t.Progress("Training", 1, 4, 2.0, False),
        steps(0, {"reconstruction": 0.5, "critic_gap": -2.0, "alpha": 0.75}),
        steps(1, {"reconstruction": 9.0}),
        steps(1),
        t.Checked("dpgan", 5, 0.8, 0.7),
        t.Checkpointed("dpgan", 5),
        t.Diverged("dpgan", 6),
        t.Trials({"running": 2}, {3: 0.6}),
    ]:
        shown.record("r", update)
    return shown


def test_events_become_the_values_they_carry(busy_board):
    seen = scrape(busy_board)
    assert {key[0] for key in seen} == set(series.METRICS)
    assert seen["stage_progress_ratio", "r", "Training"] == 0.25
    assert [(key, seen[key]) for key in seen if key[0] == "loss"] == [
        (("loss", "dpgan", "r", "reconstruction"), 0.5)
    ]
    assert (seen["critic_gap", "dpgan", "r"], seen["path_mix_ratio", "dpgan", "r"]) == (-2, 0.75)
    assert seen["worker_phase_seconds_total", "all_reduce", "1", "r"] == 0.25
    assert seen["holdout_best_error_ratio", "dpgan", "r"] == 0.7
    assert seen["restarts_total", "r"] == 1
    assert seen["sweep_best_error_ratio", "3", "r"] == 0.6


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs `apt-get install prometheus`")
def test_promtool_accepts_every_metric(busy_board):
    text = generate_latest(busy_board)
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_a_restart_forgets_workers_that_may_not_come_back(busy_board):
    busy_board.record("r", t.Restarted())
    busy_board.record("r", steps(0))
    assert [key[1] for key in scrape(busy_board) if key[0] == "worker_memory_bytes"] == ["0"]


def test_runs_and_labels_are_bounded():
    shown = Board()
    shown.record("at work", steps(0, {f"{index}" * 100: 1.0 for index in range(1000)}))
    for index in range(3 * board.MAX_RUNS):
        shown.record(str(index), Ended(succeeded=True))
    assert len(runs(shown)) == board.MAX_RUNS
    terms = [key[3] for key in scrape(shown) if key[:3] == ("loss", "dpgan", "at work")]
    assert len(terms) == series.MAX_SERIES_PER_METRIC
    assert max(map(len, terms)) == series.MAX_LABEL_CHARACTERS


def test_an_old_run_goes_only_after_its_last_values_were_scraped():
    now = [0.0]
    shown = Board(clock=lambda: now[0])
    shown.record("ended", Ended(succeeded=True))
    shown.record("killed", steps())
    now[0] = board.ENDED_SECONDS + 1
    assert runs(shown) == {"ended", "killed"}
    assert runs(shown) == {"killed"}
    now[0] = board.SILENT_SECONDS + 1
    assert runs(shown) == set()


def test_the_run_label_is_stable_and_hides_the_path():
    label = run_label(["/data/patients.csv"])
    assert label == run_label(["/data/patients.csv"]) != run_label(["/data/other.csv"])
    assert int(label, 16) >= 0


def test_one_process_serves_on_loopback_until_its_last_values_are_scraped():
    notices, last = [], {}

    def scrape_at_the_end(event):
        if isinstance(event, t.Notice):
            notices.append(event.text)
            if event.text.startswith("Waiting"):
                scraper.start()

    def fetch():
        with urlopen(notices[0].split()[3].rstrip(",")) as answer:
            last.update({key[0]: value for key, value in samples(answer.read()).items()})

    scraper = threading.Timer(0.3, fetch)
    with t.listening(scrape_at_the_end), serve(0, linger=60):
        t.emit(t.Checked("mean", 1, 0.5, 0.5))
    scraper.join()
    assert "http://127.0.0.1:" in notices[0]
    assert (last["holdout_error_ratio"], last["run_active"], last["run_failed"]) == (0.5, 0, 0)


def test_a_busy_port_does_not_stop_the_job():
    events = []
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        t.listening(events.append),
        serve(other.getsockname()[1]),
    ):
        t.emit(t.Restarted())
    assert "not being served" in events[0].text
    assert events[1:] == [t.Restarted()]
