from types import SimpleNamespace

import pytest

from tests.graphs import dataset
from tests.models.dpgan.parts import molecules


@pytest.fixture(scope="session")
def collection(tmp_path_factory):
    store, truth = molecules(tmp_path_factory.mktemp("molecules"))
    return SimpleNamespace(store=store, truth=truth, data=dataset(store))
