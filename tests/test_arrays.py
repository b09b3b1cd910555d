import mmap

import numpy as np

from distimpute.arrays import array_allowance, scratch_array
from distimpute.resources import limit_memory


def test_arrays_go_to_disk_once_they_have_used_their_allowance_together():
    size = array_allowance(10**9) * 2 // 3
    with limit_memory(10**9):
        first, second = (scratch_array(size, np.uint8) for _ in range(2))
        assert first.base is None
        assert isinstance(second.base, mmap.mmap)
        assert not second.any()
        del first
        assert scratch_array(size, np.uint8).base is None
