import mmap

import numpy as np
import pytest

from distimpute.arrays import SHARE_OF_BUDGET, scratch_array
from distimpute.errors import UserError
from distimpute.resources import limit_memory, used_memory
from distimpute.store import Source, write_store


def test_arrays_go_to_disk_once_they_would_pass_their_share_together():
    size = 3 * used_memory()  # Never written to, so never resident.
    with limit_memory(int(1.5 * size / SHARE_OF_BUDGET)):
        first = scratch_array(size, np.uint8)
        assert first.base is None
        second = scratch_array(size * 2 // 3, np.uint8)
        assert isinstance(second.base, mmap.mmap)
        assert not second[-100:].any()
        del first
        assert scratch_array(size, np.uint8).base is None


def test_a_graph_too_large_for_the_budget_is_refused_with_what_it_needs(tmp_path):
    with limit_memory(10**9), pytest.raises(UserError, match=r"10,000,000 nodes needs 1\.60 GB"):
        write_store(tmp_path / "store", Source([], 10**7, [], []))
    assert not (tmp_path / "store").exists()
