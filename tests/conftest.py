import os
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA card")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("DISTIMPUTE_DATA"):
        pytest.skip("set DISTIMPUTE_DATA to the folder of real graphs")
    return Path(os.environ["DISTIMPUTE_DATA"])
