"""The built-in kernels other than the matmul and the stencil."""

import itertools
import runpy
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from emulation import on_the_cpu
from support import ROOT, cli

import tuner
from tuner.backends.registry import load_kernel

FACTORED = [
    "N=9,DTYPE=float64,BATCH=1001",
    "N=1,DTYPE=complex64,BATCH=1",
    "N=18,DTYPE=float32,BATCH=300",
    "N=11,DTYPE=complex128,BATCH=50",
]
# For each kernel: a conf that is wider than the shipped one, odd workloads, and its example's arguments.
CASES = {
    "histogram": (
        """
        threads 96 256 1024
        items 1 5 16
        vector_bytes 4 8 16
        pattern blocked striped
        modifier ca cg cs nc
        rle false true
        bins_in shared global
        copies 1 32
        stealing false true
        blocks_per_sm 1 3
        """,
        [
            "PIXELS=7000003,CHANNELS=3",
            "PIXELS=1,BINS=7",
            "PIXELS=300007,DTYPE=uint16,DATA=skewed,BINS=65536",
            "PIXELS=700001,DTYPE=uint16,CHANNELS=4,DATA=constant,BINS=1000",
        ],
        [["1"], ["1000003"]],
    ),
    "batched_gemm": (
        "rows 1 3 8\ncolumns 1 2 8\nmatrices 1 3 16\ntensor_cores false true\nstrips 1 2 3",
        [
            "N=9,DTYPE=complex64,BATCH=1001",
            "N=1,DTYPE=float64,BATCH=1",
            "N=18,DTYPE=float32,BATCH=7",
            "N=22,DTYPE=float64,BATCH=5",
            "N=31,DTYPE=complex128,BATCH=50",
        ],
        [["9", "1"], ["9", "777"]],
    ),
    "batched_lu": (
        "lanes 4 16 32\nmatrices 1 2 8 24\nbroadcast shuffle memory",
        FACTORED,
        [["9", "1"], ["9", "777"]],
    ),
    "batched_qr": (
        "lanes 4 16 32\nmatrices 1 2 8 24\nreread false true",
        FACTORED,
        [["9", "1"], ["9", "777"]],
    ),
    "mx_matmul": (
        """
        wgmma false true
        tile_m 8 16 64
        columns 16 16
        columns 48 16
        columns 128 32
        tile_k 128 256
        stages 2 5
        group_m 1 3
        splits 1 2 3 8
        resident 1 3
        pretiled false true
        """,
        [
            "M=5,N=77,K=1056,FORMAT=mxfp4",
            "M=1,N=1,K=32,FORMAT=mxfp8",
            "M=131,N=2501,K=640,FORMAT=mxfp8",
            "M=17,N=9004,K=384,FORMAT=mxfp4",
        ],
        [["3", "1001", "96"], ["16", "512", "1024"]],
    ),
}


@pytest.mark.no_driver
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [("histogram", "CHANNELS=3,DATA=skewed"), ("batched_gemm", "N=17,DTYPE=complex64"), ("mx_matmul", "M=1")],
)
def test_it_replays_its_recording(kernel, shape):
    ran = cli("optimize", kernel, "--shape", shape, "--trials=3", "--json")
    assert ran.json["replayed"] and ran.json["results"][0]["counts"] == {"ok": 3}
    assert "cold L2" in cli("best").out


def test_kernels_lists_everything_that_is_built_in():
    listed = {kernel["name"]: kernel for kernel in cli("kernels", "--json").json}
    assert listed.keys() == {*CASES, "matmul", "stencil", "stencil_host"}
    assert (listed["batched_gemm"]["workloads"], listed["histogram"]["baseline"]) == (128, "CUB")
    assert "block-scaled weights" in listed["mx_matmul"]["summary"] in cli("kernels").out


@pytest.mark.parametrize(
    ("kernel", "arch"),
    [
        ("histogram", "sm_80"),
        ("batched_gemm", "sm_120"),
        ("batched_lu", "sm_80"),
        ("batched_qr", "sm_120"),
        ("mx_matmul", "sm_80"),
        ("mx_matmul", "sm_90"),
    ],
)
def test_it_compiles(kernel, arch):
    ran = cli(
        "compile", kernel, "--shape", CASES[kernel][1][0], "--arch", arch, "--trials=1", "--jobs=1", "--json"
    )
    assert ran.json["counts"] == {"ok": 1}


@pytest.mark.parametrize(
    ("kernel", "shape", "cause"),
    [
        ("mx_matmul", "K=48", "no configuration meets the constraints for M="),
        ("batched_lu", "N=33", "no configuration meets the constraints for N=33"),
        ("histogram", "DTYPE=float32", "no configuration meets the constraints for PIXELS="),
        ("batched_gemm", "DTYPE=flaot32", "unknown type 'flaot32'; did you mean 'float32'?"),
    ],
)
def test_a_workload_that_the_kernel_cannot_take_is_refused(kernel, shape, cause):
    ran = cli("plan", kernel, "--shape", shape)
    assert ran.status == 2 and cause in ran.err


@pytest.mark.parametrize(
    ("n", "dtype", "strips"),
    [(30, "float64", 3), (13, "complex128", 1), (19, "float64", 1), (6, "complex128", 2)],
)
def test_the_batched_gemm_is_right_on_emulated_tensor_cores(n, dtype, strips):
    parameters = {"TENSOR_CORES": True, "STRIPS": strips, "MATRICES": 2}
    multiply = on_the_cpu("batched_gemm", {"N": n, "DTYPE": dtype, "BATCH": 3}, parameters)
    a, b = np.random.default_rng(0).random((2, 3, n, n * np.dtype(dtype).itemsize // 8)).view(dtype)
    np.testing.assert_allclose(multiply(a=a, b=b)["c"], a @ b, rtol=1e-13)


def test_the_batched_gemm_compiles_for_tensor_cores():
    Path("space.conf").write_text("tensor_cores true")
    shapes = ["--shape=N=31,DTYPE=float64", "--shape=N=8,DTYPE=complex128"]
    ran = cli("compile", "batched_gemm", *shapes, "--conf=space.conf", "--arch=sm_80", "--jobs=1", "--json")
    assert ran.json["counts"] == {"ok": 2}


def test_the_block_scaled_baseline_keeps_each_copy_of_its_weights_while_a_launch_reads_it(monkeypatch):
    freed, addresses = [], itertools.count(1)
    for name, stand_in in {
        "cuMemAlloc": lambda _: (0, next(addresses)),
        "cuMemFree": lambda address: (freed.append(address),),
        "cuMemcpyDtoH": lambda *_: (0,),
        "cuMemcpyHtoD": lambda *_: (0,),
    }.items():
        monkeypatch.setattr(f"cuda.bindings.driver.{name}", stand_in)
    monkeypatch.setattr("tuner.backends.gpu.cublas.handle_for", lambda stream: 0)
    baseline = load_kernel("mx_matmul").baseline.load()
    bind = partial(baseline, stream=0, c=0, a=0, codes=0, scales=0, m=1, n=1, k=32, FORMAT="mxfp4")
    launches = [bind(), bind()]
    assert not freed
    launches[0] = None
    assert bind() and freed == [1]


def test_the_histograms_reference_has_even_bins_over_the_whole_range():
    functions = runpy.run_path(ROOT / "kernels/histogram/reference.py")
    samples = functions["make_samples"]((300_007, 3), np.dtype("uint16"), np.random.default_rng(0), "skewed")
    expected = [np.histogram(channel, 100, (0, 65536))[0] for channel in samples.T]
    np.testing.assert_array_equal(functions["histogram"](samples, 100)["counts"], expected)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", CASES)
def test_it_is_right_on_odd_sizes_and_its_export_runs(kernel):
    conf, workloads, examples = CASES[kernel]
    Path("space.conf").write_text(conf)
    result = tuner.optimize(
        kernel, conf="space.conf", workloads=workloads, sampler="random", trials=16, iters=1
    )
    for study in result.results:
        assert [m.reason for m in study.measurements if not m.ok] == [] and study.best.baseline_ms

    assert cli("export", "--format=cpp", "-o", f"tuned/{kernel}").status == 0
    if not shutil.which("cmake"):
        pytest.skip("the example needs CMake")
    tuned = f"-DTUNED={Path.cwd()}/tuned"
    subprocess.run(["cmake", "-S", ROOT / "examples/kernels", "-Bbuild", tuned], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    for arguments in examples:
        assert subprocess.check_output([f"build/{kernel}", *arguments], text=True) == "right\n"
