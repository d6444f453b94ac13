"""Functions of PyTorch, Triton and CuPy, on the CPU and on a GPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from function_support import reasons, tune, verdicts
from support import ROOT, cli

import tuner

OK = "ok"
WRONG = "wrong_result"
BY_EVENTS = "so events timed it"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def by_events(result):
    return {m.params["V"] for m in result.measurements if any(BY_EVENTS in flag for flag in m.flags)}


def test_the_callers_own_tensors_are_left_alone_and_gradients_count(torch, device):
    model = torch.nn.Linear(64, 32, device=device)
    x = torch.randn(64, 100, device=device).T
    out = model(x).detach().bfloat16()
    kept = out.clone()

    def step(model, x, out, V):
        y = model(x)
        out[V == 1 :] = y[V == 1 :].detach()
        (y.sum() * (1 + (V == 2))).backward()
        return y.argmax(1) + (V == 3)

    result = tune(step, range(5), inputs={"model": model, "x": x, "out": out})
    assert verdicts(result) == {0: OK, 1: WRONG, 2: WRONG, 3: WRONG, 4: OK}
    assert "out is not written" in reasons(result)[1] and ".grad differs" in reasons(result)[2]
    assert torch.equal(out, kept) and model.weight.grad is None
    assert bool(result.results[0].attributes["device"]["arch"]) == (device == "cuda") and not by_events(
        result
    )


SCRIPT = """
import os
if "{device}" == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
import torch, triton, triton.language as tl
import tuner

FACTOR = tl.constexpr(2)

@triton.jit
def scaled(values):
    return values * FACTOR

@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + index, scaled(tl.load(x + index, index < n)), index < n)

plus_one = torch.compile(lambda x: x + 1, backend="eager" if "{device}" == "cpu" else "inductor")

def layer(x, BLOCK, ROUND_UP):
    y = torch.empty_like(x)
    double[(len(x) + ROUND_UP * (BLOCK - 1)) // BLOCK,](x, y, len(x), BLOCK)
    return plus_one(y)

x = torch.randn(1000, device="{device}")
layer(x, 256, 1)
parameters = dict(BLOCK=[256, 512, 300], ROUND_UP=[1, 0])
result = tuner.optimize(layer, parameters=parameters, inputs=dict(x=x), reference=lambda x: 2 * x + 1, jobs=1)
print(*(m.status for m in sorted(result.measurements, key=lambda m: [*m.params.values()])))
print(any(m.flags and "events" in m.flags[0] for m in result.measurements))
"""


def test_a_scripts_own_kernels_and_compiled_functions_reach_the_workers(torch, device):
    Path("script.py").write_text(SCRIPT.format(device=device))
    printed = subprocess.check_output([sys.executable, "script.py"], text=True).split()
    refused = "launch_error" if device == "cpu" else "compile_error"
    assert printed == [WRONG, OK, refused, refused, WRONG, OK, "False"]


@pytest.mark.gpu
def test_a_graph_times_what_it_can_hold_and_events_the_rest(torch):
    def layer(x, V):
        if V == 1:
            x.sum().item()
        if V == 2:
            torch.cuda._sleep(100_000)
        if V == 3:
            x[torch.tensor([10**9], device="cuda")] += 1
        return 2 * x

    result = tune(layer, range(5), inputs=lambda: {"x": torch.ones(1024, device="cuda")}, iters=None, jobs=2)
    assert verdicts(result) == {0: OK, 1: OK, 2: OK, 3: "crash", 4: OK} and by_events(result) == {1}
    times = {m.params["V"]: m.time_ms for m in result.measurements}
    assert times[0] < times[1] / 3 and times[0] < times[2] / 3
    assert "CUDA graph" in result.results[0].attributes["fingerprint"]["timing"]


@pytest.mark.gpu
def test_work_that_a_graph_would_miss_is_timed_by_events(torch):
    def layer(x, V):
        out = torch.empty_like(x)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.mul(x, 2, out=out)
        return out

    result = tune(layer, inputs=lambda: {"x": torch.ones(1024, device="cuda")})
    assert set(verdicts(result).values()) == {OK} and by_events(result) == {0, 1, 2}


@pytest.mark.gpu
def test_inputs_on_the_host_and_random_numbers(torch):
    def layer(x, V):
        return torch.nn.functional.dropout(x.cuda(), 0.5).cpu() + (V == 1)

    result = tune(layer, inputs=lambda: {"x": torch.ones(1024)})
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK} and result.results[0].attributes["device"]["arch"]


@pytest.mark.gpu
@pytest.mark.parametrize("l2", ["warm", "rotate"])
def test_cupy(l2):
    cupy = pytest.importorskip("cupy")
    source = (
        'extern "C" __global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
    )
    kernel = cupy.RawKernel(source, "twice")

    def layer(x, weights, V):
        y = cupy.empty_like(x)
        kernel((1,), (len(x) - V % 2,), (x, y))
        x *= weights[-1]
        return y

    inputs = {"x": cupy.arange(512, dtype="f4")[256:], "weights": cupy.full(1 << 24, 3, "f4")}
    result = tune(layer, inputs=inputs, l2=l2)
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK} and not by_events(result)
    assert all(m.compile_ms for m in result.measurements)


@pytest.mark.gpu
def test_the_example_tunes_exports_and_verifies(torch):
    shutil.copytree(ROOT / "examples/fused_moe", "moe")
    shapes = [{"TOKENS": tokens, "N": 512, "HIDDEN": 1024} for tokens in (3, 200)]
    result = tuner.optimize("moe/spec.yaml", workloads=shapes, trials=6, jobs=4)
    for study in result.results:
        assert study.best.confirmed and study.counts.keys() <= {OK, "launch_error"}
        assert all(
            m.compile_ms and not any(BY_EVENTS in flag for flag in m.flags)
            for m in study.measurements
            if m.ok
        )
    assert cli("export", "--format=vllm", "-o", "out").status == 0
    assert cli("verify", "out", "--max-regression=100%").status == 0
