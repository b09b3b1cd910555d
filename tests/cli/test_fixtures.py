"""What an earlier release wrote must still open, and predict the same."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_committed_store_and_run_predict_what_they_did(cli):
    run, store = FIXTURES / "run", FIXTURES / "store"
    assert cli("inspect", store, "--verify", "--json").json["edges"] == 900
    columns = cli("inspect", run, "--verify", "--json").json["columns"]
    assert any(column["weights"]["hopnet"] for column in columns)

    ended = cli("predict", run, store, "-o", "filled.parquet", "--no-gpu", "--probabilities")

    assert ended.code == 0, ended.err
    filled, expected = pq.read_table("filled.parquet"), pq.read_table(FIXTURES / "filled.parquet")
    assert filled.schema == expected.schema
    for field in expected.schema:
        values = expected[field.name].to_pylist()
        if pa.types.is_floating(field.type):
            values = pytest.approx(values, rel=1e-3, abs=1e-3)
        assert filled[field.name].to_pylist() == values
