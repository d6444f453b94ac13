"""When a stored winner is used, and when the kernel is tuned again."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
import triton
import triton.language as tl
from drop_in_kernels import RIGHT, N, add, blocks, configs, tiles, torch

import tuner


def test_a_space_is_searched_within_its_constraints_and_then_stored(gpu, outcomes, monkeypatch):
    def call(n, trials=4):
        space = {"BLOCK": [2**power for power in range(7, 12)], "FAULT": [RIGHT], "num_warps": [2, 4]}
        kernel = tuner.autotune(space=space, constraints=["BLOCK <= n"], trials=trials, key=["n"])(add)
        x, out = gpu.random(n), gpu.random(n)
        kernel[blocks](x, x, out, n, 1)
        assert torch.equal(out, 2 * x)
        return outcomes[-1]

    first = call(N)
    assert len(first.measurements) == 4 and all(m.params["BLOCK"] <= N for m in first.measurements)
    more = call(N, trials=5)
    assert len(more.measurements) == 5
    monkeypatch.setenv("TUNER_STORED_ONLY", "1")
    assert (call(N).remark, outcomes[-1].winner) == ("stored", first.winner)
    assert (call(N, trials=6).remark, outcomes[-1].winner) == ("stored", more.winner)
    assert call(N + 8).remark == f"the winner of n={N}"


@triton.jit
def square(x, n, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= WIDTH)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) * tl.load(x + i, i < n), i < n)


@pytest.mark.parametrize("hook", [None, lambda given: None])
def test_a_stored_winner_that_does_not_build_for_this_call_is_replaced(gpu, outcomes, hook):
    def timer(launch, quantiles):
        launch()
        return [grids[-1]] * 3

    def grid(meta):
        grids.append(64 // meta["BLOCK"])
        return (grids[-1],)

    for width in (64, 32):
        grids = []
        x = gpu.zeros(64) + 3
        kernel = tuner.autotune(tiles([32, 64], pre_hook=hook), ["n"], do_bench=timer)(square)
        kernel[grid](x, 64, width)
        assert x.eq(9).all() and kernel.best_config.kwargs == {"BLOCK": width}


LIBRARY = """
import os, pathlib, torch, triton, triton.language as tl, tuner

FROM_A_FILE = tl.constexpr(int(pathlib.Path("factor.txt").read_text()))
FROM_THE_ENVIRONMENT = tl.constexpr(int(os.environ["SHIFT"]))
LIMITS = {"rtol": 1e-4, "atol": 1e-3}
LARGEST = torch.tensor([0.5, 1])

def expected(x):
    return x * FROM_A_FILE.value + FROM_THE_ENVIRONMENT.value

def compare(found, wanted):
    torch.testing.assert_close(found, wanted, **LIMITS)
    return torch.add(found, -wanted).abs() < LARGEST[0]

def unused():
    return 1

def timer(launch, quantiles):
    launch()
    return [1.0] * 3

@tuner.autotune(
    [triton.Config({"BLOCK": block}) for block in (64, 128)],
    [],
    reference=lambda x: {"out": expected(x)},
    check=lambda x, out: compare(out, x * FROM_A_FILE.value + FROM_THE_ENVIRONMENT.value),
    do_bench=timer,
)
@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) * FROM_A_FILE + FROM_THE_ENVIRONMENT)
"""


def test_an_edit_of_anything_that_the_choice_rests_on_tunes_again(gpu, outcomes, monkeypatch):
    def is_tuned(text):
        path = Path(f"library_{len(outcomes)}.py").absolute()
        path.write_text(text)
        spec = importlib.util.spec_from_file_location("library", path)
        library = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(library)
        library.scale[blocks](gpu.random(128), gpu.zeros(128), 128)
        return outcomes[-1].remark != "stored"

    Path("factor.txt").write_text("2")
    monkeypatch.setenv("SHIFT", "1")
    text = LIBRARY
    assert is_tuned(text)
    assert not is_tuned("# A comment.\n" + text.replace("return 1", "return 2"))
    edits = {"    return x *": "    return 1 * x *", "1e-4": "1e-5", "[0.5,": "[0.4,", "[1.0]": "[2.0]"}
    for old, new in edits.items():
        text = text.replace(old, new)
        assert is_tuned(text), new
    Path("factor.txt").write_text("3")
    assert is_tuned(text)
    monkeypatch.setenv("SHIFT", "5")
    assert is_tuned(text)
    assert not is_tuned(text)


def test_each_list_and_each_grid_of_one_kernel_keeps_a_winner_of_its_own(gpu, outcomes):
    x = gpu.random(1024)
    ways = [(configs(), blocks), (configs()[1:], blocks), (configs(), lambda m: (m["n"] // m["BLOCK"],))]
    for listed, grid in 2 * ways:
        tuner.autotune(listed, ["n"])(add)[grid](x, x, gpu.zeros(1024), 1024, 1)
    assert [outcome.remark for outcome in outcomes] == 3 * [""] + 3 * ["stored"]


def test_a_program_runs_where_the_usual_storage_cannot_be_written(gpu, outcomes, monkeypatch, caplog):
    Path("studies").touch()
    monkeypatch.setenv("TUNER_STORAGE", str(Path("studies/tuner.db").absolute()))
    monkeypatch.setattr("tuner.triton_autotune.store.USUAL_STORAGE", os.environ["TUNER_STORAGE"])
    x = gpu.random(N)
    tuner.autotune(configs(), ["n"])(add)[blocks](x, x, gpu.zeros(N), N, 1)
    assert outcomes[0].winner and "new winners are not kept" in caplog.text


PROGRAM = """
import sys, torch, triton, triton.language as tl
print("started", sys.argv[1:])
if not torch.cuda.is_available():
    from stand_in_gpu import program
    program.install(setattr)

@triton.jit
def scaled(value):
    return 2 * value

@triton.autotune([triton.Config({"BLOCK": block}) for block in (512, 1024)], ["n"])
@triton.jit
def scale(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, scaled(tl.load(x + i)))

x = torch.ones(1024, device="cuda" if torch.cuda.is_available() else "cpu")
scale[lambda meta: (1024 // meta["BLOCK"],)](x, 1024)
assert x.eq(2).all()
"""


def test_of_two_ranks_of_an_unchanged_program_one_tunes(gpu, outcomes):
    Path("train.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tuner", "script", "-j", "2", "train.py", "--jobs", "x"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
    ranks = [subprocess.Popen(command, **pipes) for _ in range(2)]
    said = [rank.communicate() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], said
    assert {out for out, _ in said} == {"started ['--jobs', 'x']\n"}
    assert not any("Traceback" in errors for _, errors in said)
    rows = [errors.splitlines()[-1] for _, errors in said]
    assert all(row.startswith("scale   n=1024 dtypes=float32  BLOCK=") and "0 of 2" in row for row in rows)
    assert sorted(row.endswith("stored") for row in rows) == [False, True]
    best = subprocess.run([*command[:3], "best", "--storage", "tuner.db"], **pipes, check=False)
    assert "scale" in best.stdout, best.stderr
