import os
import pickle
import sys

import pytest

from distimpute.errors import UserError
from distimpute.jobs.options import parse_size
from distimpute.locking import occupying
from distimpute.scratch import scratch_folder
from distimpute.storage import Folder, redact, split


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    folder = Folder(tmp_path / "new")
    folder.write_bytes("table.csv.gz", b"old")
    with pytest.raises(KeyboardInterrupt), folder.writing("table.csv.gz") as path:
        path.write_bytes(b"half")
        assert path.name.endswith(".csv.gz")
        assert folder.names() == ["table.csv.gz"]
        raise KeyboardInterrupt

    assert folder.names(hidden=True) == ["table.csv.gz"]
    assert folder.read_bytes("table.csv.gz") == b"old"


def test_what_a_killed_writer_left_goes_with_the_next_write(tmp_path):
    for name in ".partial-0badf00d-out.csv", ".partial-0badf00d-other-out.csv":
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    Folder(tmp_path).write_bytes("out.csv", b"")
    assert Folder(tmp_path).names(hidden=True) == [".partial-0badf00d-other-out.csv", "out.csv"]


def test_uris_keep_their_options_and_hide_their_secrets():
    parent, name = split("s3://key:se/cret@bucket/a/b.csv?region=r")
    child = pickle.loads(pickle.dumps(parent / "c"))

    assert name == "b.csv"
    assert child.location == "s3://key:se/cret@bucket/a/c?region=r"
    assert str(child) == "s3://bucket/a/c"
    assert redact("bad 'gs://u:p@b/k?token=t' given") == "bad 'gs://b/k' given"


def test_a_file_uri_is_local(tmp_path):
    assert Folder((tmp_path / "a b").as_uri()).location == str(tmp_path / "a b")


def test_only_an_empty_folder_or_a_marked_one_is_claimed(tmp_path):
    folder = Folder(tmp_path)
    with occupying(folder):
        folder.claim("marker")
    folder.write_bytes("theirs", b"")
    with pytest.raises(UserError, match="holds theirs"):
        folder.claim("marker")
    folder.write_bytes("marker", b"")
    folder.claim("marker")


def test_one_job_at_a_time_holds_a_folder(tmp_path):
    folder = Folder(tmp_path / "a" / "b")
    with occupying(folder), pytest.raises(UserError, match="another job"), occupying(folder):
        pass
    with occupying(folder):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_scratch_is_private_and_goes():
    with scratch_folder() as path:
        assert path.stat().st_mode & 0o077 == 0
        (path / "file").touch()
    assert not path.exists()


@pytest.mark.parametrize(
    ("text", "size"), [("8GB", 8 * 10**9), ("1.5 GiB", 3 << 29), ("2000m", 2 * 10**9)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
