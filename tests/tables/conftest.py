import pytest

from distimpute.telemetry import Notice, listening
from tests.tables.helpers import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def notices():
    texts = []
    with listening(lambda event: isinstance(event, Notice) and texts.append(event.text)):
        yield texts
