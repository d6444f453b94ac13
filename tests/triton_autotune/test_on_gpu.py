"""The drop-in, as a PyTorch program uses it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tuner

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.gpu

RIGHT, SKIPS_TAIL, OVERRUNS, CRASHES, IDLES, REFUSES, SPINS, DRIFTS = range(8)
N = 5000


@pytest.fixture(autouse=True)
def outcomes(tmp_path, monkeypatch):
    from tuner.triton_autotune.outcomes import OUTCOMES

    monkeypatch.setenv("TUNER_STORAGE", str(tmp_path / "tuner.db"))
    OUTCOMES.clear()
    return OUTCOMES


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape, device=triton.runtime.driver.active.get_active_torch_device()).to(dtype)


def statuses(outcome, name="FAULT"):
    return {(m.params[name], m.status) for m in outcome.measurements}


def blocks(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


def configs(*faults, **options):
    """The faulty ones come first."""
    pairs = [*((fault, 256) for fault in faults), *((RIGHT, block) for block in (128, 256, 512))]
    return [triton.Config({"BLOCK": block, "FAULT": fault}, **options) for fault, block in pairs]


@triton.jit
def add(x, y, out, n, step, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    tl.static_assert(FAULT != 5, "not this one")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    limit = n - (FAULT == 1) + (FAULT == 2) - n * (FAULT == 4)
    total = tl.load(x + i * step, i < n, 0) + tl.load(y + i * step, i < n, 0)
    if FAULT == 3:
        out += 1 << 42
    if FAULT == 7:
        total *= 1.005
    if FAULT == 6:
        for _ in range(1 << 27):
            tl.atomic_add(out, 0.0)
    tl.store(out + i * step, total, i < limit)


def test_faulty_configurations_are_refused_and_named(outcomes, caplog):
    kernel = tuner.autotune(configs(SKIPS_TAIL, CRASHES, OVERRUNS, REFUSES), ["n"])(add)
    x, y, out = random(N), random(N), random(N)
    kernel[blocks](x, y, out, N, 1)
    assert torch.equal(out, x + y)
    assert statuses(outcomes[0]) == {
        (RIGHT, "ok"),
        (SKIPS_TAIL, "wrong_result"),
        (OVERRUNS, "wrong_result"),
        (CRASHES, "crash"),
        (REFUSES, "compile_error"),
    }
    assert "refused BLOCK=256 FAULT=1: wrong_result: out differs" in caplog.text
    assert "it writes after out" in caplog.text
    assert kernel.best_config.kwargs["FAULT"] == RIGHT


def test_blocks_that_do_not_cover_the_data_are_refused_without_a_majority(outcomes):
    x, out = random(N), torch.full_like(random(N), torch.nan)
    tuner.autotune(configs(), ["n"])(add)[triton.cdiv(N, 512),](x, x, out, N, 1)
    assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0], "BLOCK") == {(128, "wrong_result"), (256, "wrong_result"), (512, "ok")}


def test_a_small_error_in_every_value_is_refused(outcomes, caplog):
    x, y, out = (random(N, dtype=torch.float16) for _ in range(3))
    tuner.autotune(configs(DRIFTS), ["n"])(add)[blocks](x, y, out, N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (DRIFTS, "wrong_result")}
    assert "on average" in caplog.text


def test_a_launch_past_its_deadline_ends_alone(outcomes, monkeypatch):
    for limit in ("FIRST_LAUNCH_S", "LEAST_S"):
        monkeypatch.setattr(f"tuner.triton_autotune.isolated.{limit}", 1.0)
    x, out = random(N), random(N)
    tuner.autotune(configs(SPINS), ["n"])(add)[blocks](x, x, out, N, 1)
    assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (SPINS, "timeout")}


def test_strides_and_aliasing_are_kept_and_the_call_counts_once(outcomes):
    seen = []

    def check(x, y, out):
        seen.append(
            (x.stride(), out.data_ptr() - x.data_ptr(), y.data_ptr() - x.data_ptr(), y.data_ptr() % 16)
        )

    kernel, both = tuner.autotune(configs(), ["n"], check=check)(add), random(N, 2)
    before = both.clone()
    kernel[blocks](both[:, 0], both[:, 1], both[:, 0], N, 2)
    assert torch.equal(both, torch.stack([before.sum(1), before[:, 1]], 1))
    assert set(seen) == {((2,), 0, 4, 4)}
    assert outcomes[0].winner.confirmed


def test_a_reference_overrules_the_majority_and_a_stale_result(outcomes):
    listed = [triton.Config({"BLOCK": b, "FAULT": f}) for f, b in [(IDLES, 128), (IDLES, 256), (RIGHT, 128)]]
    kernel = tuner.autotune(listed, ["n"], reference=lambda x, y: {"out": x + y})(add)
    x, y = random(N), random(N)
    kernel[blocks](x, y, x + y, N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok"), (IDLES, "wrong_result")}


def test_no_valid_configuration_is_an_error_and_leaves_the_tensors():
    kernel = tuner.autotune(configs(), ["n"], reference=lambda x, y: {"out": x - y})(add)
    x, out = random(N), 0 * random(N)
    with pytest.raises(
        tuner.TunerError, match=r"no configuration is valid\n.*out differs from the reference"
    ):
        kernel[blocks](x, x, out, N, 1)
    assert not out.any()


@triton.jit
def sums(x, partial, total, n, BLOCK: tl.constexpr, FAULT: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    own = tl.sum(tl.load(x + i) if EVEN else tl.load(x + i, i < n, 0))
    tl.store(partial + tl.program_id(0), own)
    tl.atomic_add(total, own)


def test_outputs_that_follow_the_configuration_are_not_compared(outcomes, caplog):
    even = triton.heuristics({"EVEN": lambda given: given["n"] % given["BLOCK"] == 0})
    majority = configs(num_warps=2)[1:2] + configs(num_warps=8)[1:2]
    kernel = tuner.autotune(configs() + majority, ["n"], reset_to_zero=["total"])(even(sums))
    x, partial, total = random(128 * 9).abs(), random(9), random(1)
    kernel[blocks](x, partial, total, len(x))
    torch.testing.assert_close(total[0], x.sum())
    assert outcomes[0].uncompared == ["partial"]
    assert statuses(outcomes[0]) == {(RIGHT, "ok")}
    assert "could not compare" in caplog.text


def test_pruning_hooks_and_a_timer_of_ones_own(outcomes):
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
    kernel[blocks](random(N), random(N), random(N), N, 1)
    assert statuses(outcomes[0]) == {(RIGHT, "ok")}
    assert outcomes[0].winner.time_ms == 1 / 512
    assert events.pop() == "reset"
    assert set(events[::2]) == {"before"} and set(events[1::2]) == {128, 256, 512}


@triton.jit
def double(source, target, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK
    target.store([row, 0], 2 * source.load([row, 0]))


def test_a_hook_may_shape_descriptors(outcomes):
    from triton.tools.tensor_descriptor import TensorDescriptor

    def shape(given):
        given["source"].block_shape = given["target"].block_shape = [given["BLOCK"], 32]

    kernel = tuner.autotune([triton.Config({"BLOCK": b}, pre_hook=shape) for b in (8, 32)], [])(double)
    x, out = random(256, 32), random(256, 32)
    kernel[lambda meta: (256 // meta["BLOCK"],)](
        *(TensorDescriptor.from_tensor(t, [1, 32]) for t in (x, out))
    )
    assert torch.equal(out, 2 * x)
    assert statuses(outcomes[0], "BLOCK") == {(8, "ok"), (32, "ok")} and not outcomes[0].uncompared


def test_a_space_is_searched_within_its_constraints_and_then_stored(outcomes, monkeypatch):
    def call(n, trials=5):
        space = {"BLOCK": [2**power for power in range(5, 15)], "FAULT": [RIGHT], "num_warps": [1, 2, 4]}
        kernel = tuner.autotune(space=space, constraints=["BLOCK <= n"], trials=trials, key=["n"])(add)
        x, out = random(n), random(n)
        kernel[blocks](x, x, out, n, 1)
        assert torch.equal(out, 2 * x)
        return outcomes[-1]

    first = call(N)
    assert len(first.measurements) == 5 and all(m.params["BLOCK"] <= N for m in first.measurements)
    assert len((more := call(N, trials=7)).measurements) == 7
    monkeypatch.setenv("TUNER_STORED_ONLY", "1")
    assert (call(N).remark, outcomes[-1].winner) == ("stored", more.winner)
    assert "forbids tuning" in call(N + 8).remark


def test_memory_is_given_back_and_a_tuned_call_is_captured(outcomes, monkeypatch):
    from tuner.triton_autotune import gpu

    taken, allocate = [], gpu.allocate

    def noted(nbytes):
        taken.append((nbytes, (memory := allocate(nbytes)).data_ptr()))
        return memory

    monkeypatch.setattr(gpu, "allocate", noted)
    kernel, n = tuner.autotune(configs(SKIPS_TAIL), ["n"])(add), 1 << 24
    x, y, out = random(n), random(n), random(n)
    kernel[blocks](x, y, out, n, 1)
    assert sum(nbytes for nbytes, _ in taken) < 3.05 * (3 * x.nbytes)
    assert not any(gpu.is_address(address) for _, address in taken)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel[blocks](x, y, out, n, 1)
    x += 1
    graph.replay()
    assert torch.equal(out, x + y)


def test_tensors_that_do_not_fit_run_the_first_configuration(outcomes):
    kernel, x = tuner.autotune(configs(), ["n"])(add), random(N)
    huge = torch.empty(torch.cuda.mem_get_info()[0] // 12, device="cuda")
    kernel[blocks](x, x, huge, N, 1)
    assert torch.equal(huge[:N], 2 * x)
    assert "do not fit" in outcomes[0].remark and kernel.best_config is kernel.configs[0]


@triton.jit
def square(x, n, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= WIDTH)
    i = tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) * tl.load(x + i, i < n), i < n)


def test_a_stored_winner_that_does_not_build_for_this_call_is_replaced(outcomes):
    def timer(launch, quantiles):
        return [1 / sizes[-1]] * 3

    for width in (64, 32):
        sizes, x = [], 3 + 0 * random(8)
        listed = [triton.Config({"BLOCK": block}) for block in (32, 64)]
        kernel = tuner.autotune(listed, ["n"], check=lambda BLOCK, s=sizes: s.append(BLOCK), do_bench=timer)(
            square
        )
        kernel[1,](x, 8, width)
        assert x.eq(9).all() and kernel.best_config.kwargs == {"BLOCK": width}


@triton.jit
def fill(table, n, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + i, 1.0, i < n)


def test_a_table_of_addresses_is_left_to_triton(outcomes):
    out = random(N)
    tuner.autotune(configs(), ["n"])(fill)[blocks](torch.tensor([out.data_ptr()], device="cuda"), N)
    assert out.eq(1).all()
    assert "table holds the address" in outcomes[0].remark


PROGRAM = """
import sys, torch, triton, triton.language as tl
print("started", sys.argv[1:])

@triton.jit
def scaled(value):
    return 2 * value

@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 128)], ["n"])
@triton.jit
def scale(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, scaled(tl.load(x + i)))

x = torch.ones(1024, device=triton.runtime.driver.active.get_active_torch_device())
scale[lambda meta: (1024 // meta["BLOCK"],)](x, 1024)
assert x.eq(2).all()
"""


def test_of_two_ranks_of_an_unchanged_program_one_tunes():
    Path("train.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tuner", "script", "-j", "2", "train.py", "--jobs", "x"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ}
    ranks = [subprocess.Popen(command, **pipes) for _ in range(2)]
    said = [rank.communicate() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], said
    assert {out for out, _ in said} == {"started ['--jobs', 'x']\n"}
    rows = [errors.splitlines()[-1] for _, errors in said]
    assert all(row.startswith("scale   n=1024 dtypes=float32  BLOCK=") and "0 of 2" in row for row in rows)
    assert sorted(row.endswith("stored") for row in rows) == [False, True]
    best = subprocess.run([*command[:3], "best", "--storage", "tuner.db"], **pipes, check=False)
    assert "scale" in best.stdout, best.stderr
