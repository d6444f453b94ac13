"""The drop-in's kernels under `torch.compile`."""

import pytest
import triton
import triton.language as tl
from drop_in_kernels import N, blocks, tiles, torch

import tuner


@pytest.fixture(autouse=True)
def fresh_dynamo(gpu, outcomes, monkeypatch):
    if not gpu.is_real:  # Dynamo knows Triton's kernels only where it sees a GPU.
        monkeypatch.setattr("torch.utils._triton.has_triton", lambda: True)
        monkeypatch.setattr("torch._dynamo.variables.builder.has_triton", lambda: True, raising=False)
    torch._dynamo.reset()


@triton.jit
def row_sums(x, sums, rows, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + i, i < n, 0)))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("listed", [[], [32, 256]])
def test_a_constraint_holds_for_every_size(gpu, dynamic, listed):
    space = {"BLOCK": [32, 256]}
    kernel = tuner.autotune(tiles(listed), ["rows"], space=space, constraints=["BLOCK >= n"])(row_sums)

    @torch.compile(backend="inductor" if gpu.is_real else "aot_eager", fullgraph=True, dynamic=dynamic)
    def summed(x):
        sums = x.new_empty(len(x))
        kernel[len(x),](x, sums, *x.shape)
        return sums

    for n in (20, 200, 21):
        assert summed(gpu.zeros(4, n) + 1).eq(n).all()


@triton.jit
def increase(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


def test_inductor_leaves_the_tensors_as_after_one_launch(gpu):
    gpu.require_real()
    kernel = tuner.autotune(tiles([256, 512]), ["n"])(increase)

    @torch.compile(fullgraph=True)
    def increased(x):
        kernel[blocks](x, len(x))
        return 2 * x

    x = gpu.zeros(N)
    assert increased(x).eq(2).all() and x.eq(1).all()


def test_after_a_graph_break_dynamo_does_not_trace_the_tuner(gpu, outcomes):
    kernel = tuner.autotune(tiles([256, 512]), ["n"], pre_hook=lambda *_, **__: None)(increase)

    @torch.compile(backend="eager")
    def increased(x):
        x = x + 1
        kernel[blocks](x, len(x))  # Dynamo does not support the hook.
        return 2 * x

    assert increased(gpu.zeros(N)).eq(4).all()
    traced = {code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen}
    assert outcomes[0].winner and __file__ in traced
    assert not [path for path in traced if path.startswith(tuner.__path__[0])]
