"""The drop-in keeps the meaning of Triton's arguments, and a call counts once."""

from collections import namedtuple

import pytest
import triton
import triton.language as tl
from drop_in_kernels import CRASHES, RIGHT, SKIPS_TAIL, N, add, blocks, configs, statuses, tiles, torch
from triton.tools.tensor_descriptor import TensorDescriptor

import tuner
from tuner.backends.triton import internals


def test_strides_and_aliasing_are_kept_and_the_call_counts_once(gpu, outcomes):
    seen = []

    def check(x, y, out):
        distances = out.data_ptr() - x.data_ptr(), y.data_ptr() - x.data_ptr()
        seen.append((x.stride(), *distances, y.data_ptr() % 16))

    both = gpu.random(N, 2)
    before = both.clone()
    tuner.autotune(configs(), ["n"], check=check)(add)[blocks](both[:, 0], both[:, 1], both[:, 0], N, 2)
    assert torch.equal(both, torch.stack([before.sum(1), before[:, 1]], 1))
    assert set(seen) == {((2,), 0, 4, 4)}
    assert outcomes[0].winner.confirmed


Scaled = namedtuple("Scaled", "data factor")


@triton.heuristics({"HAS_BIAS": lambda given: given["bias"] is not None})
@triton.jit
def affine(pair, bias, empty, out, n, wide, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(pair.data + i, i < n) * pair.factor + (wide >> 40) + 1
    if HAS_BIAS:
        value += tl.load(bias)
    tl.store(out + i, value + tl.load(empty, n < 0, 0), i < n)


def test_every_kind_of_argument_reaches_the_kernel(gpu, outcomes):
    kernel = tuner.autotune(tiles([256, 512]), ["n"], reference=lambda pair: {"out": pair.data * 1.5 - 2})
    x, out = gpu.random(N), gpu.zeros(N)
    kernel(affine)[blocks](Scaled(x, 1.5), None, gpu.zeros(0), out, N, -3 << 40)
    assert statuses(outcomes[0], "BLOCK") == {(256, "ok"), (512, "ok")}


def test_pruning_hooks_and_a_timer_of_ones_own(gpu, outcomes):
    events = []

    def timer(launch, quantiles):
        launch()
        return [1 / events[-1]] * 3

    kernel = tuner.autotune(
        configs(CRASHES),
        ["n"],
        {"early_config_prune": lambda listed, arguments, **_: [c for c in listed if not c.kwargs["FAULT"]]},
        pre_hook=lambda given, reset_only=False: events.append("reset" if reset_only else "before"),
        post_hook=lambda given, exception: events.append(given["BLOCK"]),
        do_bench=timer,
    )(add)
    kernel[blocks](gpu.random(N), gpu.random(N), gpu.random(N), N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok")}
    assert outcomes[0].winner.time_ms == 1 / 512
    assert events.pop() == "reset"
    assert set(events[::2]) == {"before"} and set(events[1::2]) == {128, 256, 512}


@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK
    target.store([row, 0], 2 * source.load([row, 0]))


def test_a_hook_may_shape_descriptors(gpu, outcomes):
    def shape(given):
        given["source"].block_shape = given["target"].block_shape = [given["BLOCK"], 32]

    x = gpu.random(64, 64)[:, 32:]
    for _ in range(2):
        out = gpu.zeros(64, 32)
        kernel = tuner.autotune(tiles([8, 32], pre_hook=shape), [], reference=lambda: {"target": 2 * x})
        descriptors = [TensorDescriptor.from_tensor(tensor, [1, 32]) for tensor in (x, out)]
        kernel(double)[lambda meta: (64 // meta["BLOCK"],)](*descriptors)
        assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0], "BLOCK") == {(8, "ok"), (32, "ok")}
    assert outcomes[1].remark == "stored"


@triton.jit
def double_by_own_descriptor(x, BLOCK: tl.constexpr):
    rows = tl.make_tensor_descriptor(x, [64, 32], [32, 1], [BLOCK, 32])
    rows.store([tl.program_id(0) * BLOCK, 0], 2 * rows.load([tl.program_id(0) * BLOCK, 0]))


def test_a_kernel_may_make_its_own_descriptors(gpu, outcomes):
    x = gpu.random(64, 32)
    wanted = 2 * x
    triton.set_allocator(lambda size, *_: gpu.zeros(size, dtype=torch.int8))
    kernel = tuner.autotune(tiles([8, 32]), [], reference=lambda x: {"x": 2 * x})(double_by_own_descriptor)
    kernel[lambda meta: (64 // meta["BLOCK"],)](x)
    assert torch.equal(x, wanted) and statuses(outcomes[0], "BLOCK") == {(8, "ok"), (32, "ok")}


@triton.jit
def count_up(count, optional, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(count, tl.sum((i < n).to(tl.int32)))


def counts_after_two_calls(gpu, listed, **options):
    kernel = tuner.autotune(listed, ["n"], reset_to_zero=["count", "optional"], **options)(count_up)
    count = gpu.zeros(1, dtype=torch.int32) + 7
    counts = []
    for _ in range(2):
        kernel[blocks](count, None, N)
        counts.append(int(count))
    return counts


def test_reset_to_zero_zeroes_only_where_triton_would_have_timed(gpu, outcomes):
    assert counts_after_two_calls(gpu, tiles([256, 512]), restore_value=["optional"]) == [N, 2 * N]
    assert counts_after_two_calls(gpu, tiles([256, 512])) == [N, 2 * N]
    assert outcomes[1].remark == "stored"
    assert counts_after_two_calls(gpu, tiles([256]), check=lambda count: None) == [7 + N, 7 + 2 * N]
    only_first = {"early_config_prune": lambda listed, *_, **__: listed[:1]}
    start = 0 if internals.times_a_single_survivor() else 7
    assert counts_after_two_calls(gpu, tiles([256, 512]), prune_configs_by=only_first)[0] == start + N


def test_an_empty_grid_settles_nothing(gpu, outcomes):
    kernel = tuner.autotune(configs(), [])(add)
    x, out = gpu.random(N), gpu.zeros(N)
    kernel[blocks](x, x, out, 0, 1)
    assert not outcomes
    kernel[blocks](x, x, out, N, 1)
    assert outcomes[0].winner and torch.equal(out, 2 * x)


@triton.jit
def row_sums(x, sums, rows, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + i, i < n, 0)))


def test_a_constraint_holds_for_an_argument_outside_the_key(gpu, outcomes):
    constraints = ["BLOCK >= n", "BLOCK < 4 * n"]
    space = {"BLOCK": [32, 64, 256, 512]}
    kernel = tuner.autotune(space=space, constraints=constraints, key=["rows"])(row_sums)
    for n in (20, 200, 21, 20):
        sums = gpu.zeros(4)
        kernel[4,](gpu.zeros(4, n) + 1, sums, 4, n)
        assert sums.eq(n).all()
    assert [outcome.workload["n"] for outcome in outcomes] == [20, 200]


def test_memory_is_given_back_and_a_tuned_call_is_captured(gpu, outcomes, monkeypatch):
    from tuner.measure.shared import gpu as device

    def noted(nbytes):
        memory = allocate(nbytes)
        taken.append((nbytes, memory.data_ptr()))
        return memory

    gpu.require_real()
    taken = []
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", noted)
    n = 1 << 24
    kernel = tuner.autotune(configs(SKIPS_TAIL), ["n"])(add)
    x, y, out = gpu.random(n), gpu.random(n), gpu.random(n)
    kernel[blocks](x, y, out, n, 1)
    assert sum(nbytes for nbytes, _ in taken) < 1.05 * (3 * x.nbytes)
    assert not any(device.allocation_at(address) for _, address in taken)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[blocks](x, y, out, n, 1)
    x += 1
    graph.replay()
    assert torch.equal(out, x + y)


def test_a_parameter_that_the_call_passes_too_is_named(gpu, outcomes):
    x = gpu.random(N)
    with pytest.raises(tuner.InputError, match="the call passes BLOCK"):
        tuner.autotune(configs(), ["n"])(add)[blocks](x, x, x, N, 1, BLOCK=64)


def test_a_configuration_whose_grid_raises_is_skipped_unless_all_do(gpu, outcomes):
    def grid(meta):
        assert meta["n"] % meta["BLOCK"] == 0, "no whole number of tiles"
        return blocks(meta)

    x = gpu.random(768)
    kernel = tuner.autotune(configs(), ["n"])(add)
    kernel[grid](x, x, gpu.zeros(768), 768, 1)
    assert statuses(outcomes[0], "BLOCK") == {(128, "ok"), (256, "ok"), (512, "compile_error")}
    with pytest.raises(AssertionError, match="no whole number"):
        kernel[grid](x, x, gpu.zeros(768), 700, 1)


def test_hooks_see_a_tensors_attributes_and_each_others_notes(gpu, outcomes):
    def before(given, reset_only=False):
        given["note"] = given["x"].label

    notes = set()
    x = gpu.random(N)
    x.label = "mine"
    hooks = {"pre_hook": before, "post_hook": lambda given, exception: notes.add(given["note"])}
    tuner.autotune(configs(), ["n"], **hooks)(add)[blocks](x, gpu.random(N), gpu.zeros(N), N, 1)
    assert notes == {"mine"}


def test_a_subclass_keeps_its_own_way_of_timing(gpu, outcomes):
    from tuner.triton_autotune.autotuner import run

    class Choosy(triton.runtime.Autotuner):
        def _bench(self, *arguments, config, **keywords):
            return [1.0 if config.kwargs["BLOCK"] == 128 else float("inf")] * 3

    Choosy.run = run  # As `install` does to its base.
    kernel = Choosy(add, add.arg_names, configs(), ["n"], None, None)
    kernel[blocks](gpu.random(N), gpu.random(N), gpu.zeros(N), N, 1)
    assert outcomes[0].winner.params["BLOCK"] == 128
