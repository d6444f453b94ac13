"""What a GPU keeps of a workload's datasets, with a driver that only counts."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tuner.backends.gpu import memory
from tuner.records.buffers import Buffer


@pytest.mark.parametrize(("free_bytes", "uploads", "allocations"), [(1 << 30, 3, 3), (1 << 16, 5, 2)])
def test_datasets_stay_on_a_gpu_that_has_room(monkeypatch, free_bytes, uploads, allocations):
    contents, uploaded, addresses = {}, [], count(1)

    def upload(to, source, nbytes):
        contents[to] = source
        uploaded.append(source)
        return (0,)

    driver = SimpleNamespace(
        cuMemAlloc=lambda nbytes: (0, next(addresses)),
        cuMemFree=contents.pop,
        cuMemcpyHtoD=upload,
        cuMemGetInfo=lambda: (0, free_bytes, 1 << 30),
    )
    monkeypatch.setattr(memory, "driver", driver)
    datasets = [[Buffer("x", "input", np.dtype("f4"), (8,), np.full(8, n, "f4"))] for n in range(3)]
    with memory.Allocations() as allocated:
        held = memory.HeldDatasets(allocated)
        for buffers in datasets * 2:
            assert contents[held.pointers_to(buffers)["x", "initial"]] == buffers[0].initial.ctypes.data
        assert (len(uploaded), len(contents)) == (uploads, allocations)
    assert not contents
