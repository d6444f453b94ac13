"""Wrong configurations are refused, or the call raises."""

import pytest
import triton
import triton.language as tl
from drop_in_kernels import (
    CRASHES,
    DRIFTS,
    IDLES,
    OVERRUNS,
    REFUSES,
    RIGHT,
    SKIPS_TAIL,
    SPINS,
    N,
    add,
    blocks,
    configs,
    statuses,
    tiles,
    torch,
)

import tuner


def test_faulty_configurations_are_refused_and_named(gpu, outcomes, caplog):
    kernel = tuner.autotune(configs(SKIPS_TAIL, CRASHES, OVERRUNS, REFUSES), ["n"])(add)
    x, y, out = gpu.random(N), gpu.random(N), gpu.random(N)
    kernel[blocks](x, y, out, N, 1)
    assert torch.equal(out, x + y)
    assert statuses(outcomes[0]) == {
        (RIGHT, "ok"),
        (SKIPS_TAIL, "wrong_result"),
        (OVERRUNS, "wrong_result"),
        (CRASHES, "crash"),
        (REFUSES, "compile_error"),
    }
    assert "refused BLOCK=256 FAULT=1: wrong_result: out is not written" in caplog.text
    assert "it writes after out" in caplog.text
    assert kernel.best_config.kwargs["FAULT"] == RIGHT


def test_blocks_that_do_not_cover_the_data_are_refused_without_a_majority(gpu, outcomes):
    x, out = gpu.random(N), gpu.random(N).fill_(torch.nan)
    tuner.autotune(configs(), ["n"])(add)[triton.cdiv(N, 512),](x, x, out, N, 1)
    assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0], "BLOCK") == {(128, "wrong_result"), (256, "wrong_result"), (512, "ok")}


def test_a_small_error_in_every_value_is_refused(gpu, outcomes, caplog):
    x, y, out = (gpu.random(5 * N, dtype=torch.float16) for _ in range(3))
    tuner.autotune(configs(DRIFTS), ["n"])(add)[blocks](x, y, out, 5 * N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (DRIFTS, "wrong_result")}
    assert "on average" in caplog.text


def test_the_users_own_tolerance_replaces_the_usual_one(gpu, outcomes):
    x, y, out = gpu.random(N), gpu.random(N), gpu.random(N)
    tuner.autotune(configs(DRIFTS), ["n"], rtol=0.01)(add)[blocks](x, y, out, N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (DRIFTS, "ok")}


def test_a_launch_past_its_deadline_ends_alone(gpu, outcomes, monkeypatch):
    gpu.require_real()
    for limit in ("FIRST_TIMEOUT_S", "LEAST_TIMEOUT_S"):
        monkeypatch.setattr(f"tuner.measure.supervision.{limit}", 1.0)
    x, out = gpu.random(N), gpu.random(N)
    tuner.autotune(configs(SPINS), ["n"])(add)[blocks](x, x, out, N, 1)
    assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (SPINS, "timeout")}


def test_a_reference_overrules_the_majority_and_a_stale_result(gpu, outcomes):
    listed = [triton.Config({"BLOCK": b, "FAULT": f}) for f, b in [(IDLES, 128), (IDLES, 256), (RIGHT, 128)]]
    kernel = tuner.autotune(listed, ["n"], reference=lambda x, y: {"out": x + y})(add)
    x, y = gpu.random(N), gpu.random(N)
    kernel[blocks](x, y, x + y, N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (IDLES, "wrong_result")}


def test_a_check_refuses_and_a_stale_result_does_not_fool_it(gpu, outcomes):
    def check(x, y, out):
        torch.testing.assert_close(out, x + y)

    x, y = gpu.random(N), gpu.random(N)
    tuner.autotune(configs(IDLES, DRIFTS), ["n"], check=check)(add)[blocks](x, y, x + y, N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (IDLES, "wrong_result"), (DRIFTS, "wrong_result")}


@pytest.mark.parametrize("fault", [DRIFTS, OVERRUNS, SKIPS_TAIL])
def test_a_reference_does_not_weaken_the_check(gpu, outcomes, fault):
    x, y, out = (gpu.random(5 * N, dtype=torch.float16) for _ in range(3))
    kernel = tuner.autotune(configs(fault), ["n"], reference=lambda x, y: {"out": x + y})(add)
    kernel[blocks](x, y, out, 5 * N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (fault, "wrong_result")}


@triton.jit
def two_outputs(x, doubled, squared, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(doubled + i, 2 * value, i < n)
    tl.store(squared + i, value * value + (FAULT == 7), i < n)


def test_an_output_that_the_reference_omits_is_still_compared(gpu, outcomes):
    kernel = tuner.autotune(configs(DRIFTS), ["n"], reference=lambda x: {"doubled": 2 * x})(two_outputs)
    kernel[blocks](gpu.random(N), gpu.zeros(N), gpu.zeros(N), N)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (DRIFTS, "wrong_result")}


def test_no_valid_configuration_is_an_error_and_leaves_the_tensors(gpu, outcomes):
    kernel = tuner.autotune(configs(), ["n"], reference=lambda x, y: {"out": x - y})(add)
    x, out = gpu.random(N), gpu.zeros(N)
    with pytest.raises(tuner.TunerError, match=r"is valid\n.*out differs from the reference"):
        kernel[blocks](x, x, out, N, 1)
    assert not out.any()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ({"reference": lambda z: {}}, "asks for 'z'"),
        ({"reference": lambda x: x}, "must return a dict"),
        ({"reference": lambda x: {"outt": x}}, "did you mean 'out'"),
        ({"reference": lambda x: {"out": x[1:]}}, r"shape \[999\]"),
        ({"reference": lambda x: 1 / 0}, "ZeroDivisionError"),
        ({"check": lambda outt: None}, "did you mean 'out'"),
    ],
)
def test_a_mistake_in_the_users_function_is_named(gpu, outcomes, function, message):
    x = gpu.random(N)
    with pytest.raises(tuner.InputError, match=message):
        tuner.autotune(configs(), ["n"], **function)(add)[blocks](x, x, gpu.zeros(N), N, 1)


@triton.jit
def miscompiled(x, sums, WIDTH: tl.constexpr, BLOCK: tl.constexpr, BAD_FROM: tl.constexpr):
    """With many warps, tiles of at least `BAD_FROM` lose every second value."""
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, WIDTH, BLOCK):
        total += tl.load(x + tl.program_id(0) * WIDTH + start + tl.arange(0, BLOCK))
    if tl.extra.cuda.num_warps() > 2 and BLOCK >= BAD_FROM:
        total *= tl.arange(0, BLOCK) % 2
    tl.store(sums + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize("warps", [(2, 4), (2, 4, 8)])
def test_a_difference_that_follows_compile_options_alone_raises(gpu, outcomes, warps):
    listed = tiles([256], warps, num_stages=1) + tiles([256], warps[1:], num_stages=2)
    with pytest.raises(tuner.TunerError, match="miscompile or a race"):
        tuner.autotune(listed, [])(miscompiled)[4,](gpu.random(4, 512), gpu.zeros(4), 512, BAD_FROM=0)


def test_other_tiles_are_a_witness_against_a_miscompile(gpu, outcomes):
    listed = [triton.Config({"BLOCK": 256}, num_stages=stages) for stages in (1, 2, 3)]
    listed += tiles([256, 128], [2])
    x, sums = gpu.random(4, 512), gpu.zeros(4)
    tuner.autotune(listed, [])(miscompiled)[4,](x, sums, 512, BAD_FROM=256)
    torch.testing.assert_close(sums, x.sum(1))
    assert statuses(outcomes[0], "num_warps") == {(2, "ok"), (4, "wrong_result")}


def test_stages_do_not_add_up_to_a_majority(gpu, outcomes):
    wrong = [triton.Config({"BLOCK": 1024, "FAULT": DRIFTS}, num_stages=stages) for stages in (1, 2, 3, 4)]
    x, out = gpu.random(N), gpu.zeros(N)
    tuner.autotune(wrong + configs(), ["n"])(add)[blocks](x, x, out, N, 1)
    assert torch.equal(out, 2 * x)


def test_a_lost_vote_is_held_again_when_the_list_changes(gpu, outcomes):
    def call(*pairs):
        listed = [triton.Config({"BLOCK": block, "FAULT": fault}) for fault, block in pairs]
        tuner.autotune(listed, ["n"])(add)[blocks](x, x, gpu.zeros(N), N, 1)
        return statuses(outcomes[-1])

    x = gpu.random(N)
    drifting = [(DRIFTS, block) for block in (128, 256, 512)]
    right = [(RIGHT, block) for block in (256, 128, 512)]
    assert call(*drifting, right[0]) == {(DRIFTS, "ok"), (RIGHT, "wrong_result")}
    assert call(drifting[1], *right) == {(DRIFTS, "wrong_result"), (RIGHT, "ok")}


@triton.jit
def copy_with_a_race(x, out, n, BLOCK: tl.constexpr):
    """The largest tile is wrong in every third launch or so."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    if BLOCK == 1024 and (tl.extra.cuda.globaltimer() >> 10) % 3 == 0:
        value += 1
    tl.store(out + i, value, i < n)


def test_a_configuration_that_is_wrong_at_times_does_not_win(gpu, outcomes):
    def grid(meta):
        sizes.append(meta["BLOCK"])
        return blocks(meta)

    def timer(launch, quantiles):
        launch()
        return [1 / sizes[-1]] * 3

    sizes = []
    kernel = tuner.autotune(tiles([1024, 512, 256]), ["n"], do_bench=timer)(copy_with_a_race)
    kernel[grid](gpu.random(N), gpu.zeros(N), N)
    assert kernel.best_config.kwargs == {"BLOCK": 512}


@triton.jit
def normalise_rows(x, out, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_SUM: tl.constexpr):
    columns = tl.arange(0, COLUMNS)[None, :]
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * width + columns
    values = tl.abs(tl.load(x + at, columns < width, 0))
    size = tl.sum(values, 1) if BY_SUM else tl.max(values, 1)
    tl.store(out + at, values / size[:, None], columns < width)


@pytest.mark.parametrize("by_sum", [True, False])
def test_a_tile_that_is_too_narrow_is_not_taken_for_partial_results(gpu, outcomes, by_sum):
    listed = [triton.Config({"ROWS": r, "COLUMNS": c}) for r, c in [(4, 128), (8, 256), (16, 64)]]
    kernel = tuner.autotune(listed, [])(normalise_rows)
    kernel[lambda meta: (32 // meta["ROWS"],)](gpu.random(32, 128), gpu.zeros(32, 128), 128, BY_SUM=by_sum)
    assert statuses(outcomes[0], "COLUMNS") == {(128, "ok"), (256, "ok"), (64, "wrong_result")}
