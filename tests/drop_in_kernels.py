"""What the drop-in's tests share: tensors, and a kernel with faults to choose from."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import triton
import triton.language as tl

from tuner.backends.gpu.driver import driver_is_absent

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


@contextmanager
def any_gpu(request):
    """The machine's GPU, or else the stand-in."""
    if not driver_is_absent():
        yield Placement(lambda tensor: tensor.cuda(), lambda tensor: tensor.pin_memory(), is_real=True)
        return
    from stand_in_gpu import kernels, program

    from tuner.triton_autotune.workers import WORKERS

    folder = request.getfixturevalue("tmp_path_factory").getbasetemp() / "stand-in"
    if not folder.exists():
        folder.mkdir()
        kernels.build_helpers(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(kernels.FOLDER, str(folder))
        patch.setenv("TRITON_CACHE_DIR", str(folder / "triton"))
        program.install(patch.setattr)
        yield Placement(program.on_gpu, program.pinned, is_real=False)
        WORKERS.close()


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
