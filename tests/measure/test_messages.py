import io

import ml_dtypes
import numpy as np
import pytest

from tuner.system.messages import LARGE_BYTES, receive, send


@pytest.mark.parametrize("has_disk", [True, False])
def test_large_arrays_arrive_whole_and_once_and_leave_no_file(tmp_path, has_disk):
    table = np.arange(LARGE_BYTES, dtype=np.float32).reshape(-1, 64)
    arrays = [table, table.T, table.astype(ml_dtypes.bfloat16), table[:2], table]
    send(pipe := io.BytesIO(), arrays, tmp_path if has_disk else tmp_path / "gone")
    assert (pipe.tell() < LARGE_BYTES) == has_disk

    found = receive(io.BytesIO(pipe.getvalue()))
    assert all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in zip(found, arrays, strict=True))
    assert found[0] is found[-1] and found[0].flags.writeable
    assert not [*tmp_path.iterdir()]
