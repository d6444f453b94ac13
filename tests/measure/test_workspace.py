"""The role workspace while tuning. test_same_launch.py has it in exports."""

from pathlib import Path

import pytest
from support import write_kernel

import tuner

ARGUMENTS = [
    {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
    {"name": "x", "dtype": "float32", "shape": ["N"]},
    {"name": "n", "dtype": "int32", "value": "N"},
    {"name": "room", "dtype": "float32", "shape": ["N", "A"], "role": "workspace"},
]
# The second counts on zeros, and the third writes past the end.
BODY = "EACH(i) { float& own = room[A * i + (A == 3) * A]; own = (A == 2 ? own : 0) + x[i]; y[i] = 2 * own; }"


@pytest.mark.parametrize("l2", ["warm", "rotate"])
def test_it_is_poisoned_and_guarded_and_a_baseline_does_not_get_it(l2):
    Path("peer.py").write_text("def peer(y, x, n):\n    return lambda: y.__setitem__(..., 2 * x)\n")
    signature = "float* y, float* x, int n, float* room"
    spec = write_kernel(BODY, signature=signature, arguments=ARGUMENTS, baseline="peer.py:peer")
    (study,) = tuner.optimize(spec, l2=l2).results
    reasons = {m.params["A"]: m.reason for m in study.measurements if not m.ok}
    assert reasons.keys() == {2, 3} and "past the end of room" in reasons[3]
    assert study.best.baseline_ms
