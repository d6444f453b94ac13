"""What the drop-in's tests share: tensors, and a kernel with faults to choose from."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import triton
import triton.language as tl

torch = pytest.importorskip("torch")

RIGHT, SKIPS_TAIL, OVERRUNS, CRASHES, IDLES, REFUSES, SPINS, DRIFTS = range(8)
N = 1000


@dataclass
class Placement:
    put: Callable
    pinned: Callable
    is_real: bool

    def random(self, *shape, dtype=torch.float32):
        return self.put(torch.randn(*shape).to(dtype))

    def zeros(self, *shape, dtype=torch.float32):
        return self.put(torch.zeros(*shape, dtype=dtype))

    def require_real(self):
        if not self.is_real:
            pytest.skip("the stand-in cannot do this")


def statuses(outcome, name="FAULT"):
    return {(m.params[name], m.status) for m in outcome.measurements}


def assert_all_were_tuned_and_none_refused(outcomes):
    assert outcomes and all(outcome.winner for outcome in outcomes), outcomes
    assert [m.reason for outcome in outcomes for m in outcome.measurements if not m.ok] == []


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def tiles(sizes, warps=(4,), **options):
    return [triton.Config({"BLOCK": size}, num_warps=count, **options) for size in sizes for count in warps]


def configs(*faults, **options):
    """For `add`. The faulty ones come first."""
    pairs = [*((fault, 256) for fault in faults), *((RIGHT, block) for block in (128, 256, 512))]
    return [triton.Config({"BLOCK": block, "FAULT": fault}, **options) for fault, block in pairs]


@triton.jit
def add(x, y, out, n, step, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    tl.static_assert(FAULT != 5, "not this one")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    limit = n - (FAULT == 1) + (FAULT == 2) - n * (FAULT == 4)
    total = tl.load(x + i * step, i < n, 0) + tl.load(y + i * step, i < n, 0)
    if FAULT == 3:
        out += 1 << 44
    if FAULT == 7:
        total *= 1.005
    if FAULT == 6:
        for _ in range(1 << 27):
            tl.atomic_add(out, 0.0)
    tl.store(out + i * step, total, i < limit)
