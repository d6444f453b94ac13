"""The exported launchers on a GPU. They need CMake, PyTorch and CuPy, and skip without."""

import importlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from support import ROOT, cli, write_kernel

import tuner

pytestmark = pytest.mark.gpu


def exported(name, monkeypatch):
    assert cli("export", "--format=python", "-o", "python").status == 0
    monkeypatch.syspath_prepend("python")
    for module in [module for module in sys.modules if module.startswith(name)]:
        del sys.modules[module]
    return importlib.import_module(name)


def torch_on_hopper():
    torch = pytest.importorskip("torch")
    if not shutil.which("cmake") or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs CMake and a Hopper GPU")
    return torch


def run_example(shapes):
    assert cli("export", "--format=cpp", "-o", "cpp").status == 0
    subprocess.run(["cmake", "-S", ROOT / "examples/cpp", "-Bbuild", f"-DTUNED={Path.cwd()}/cpp"], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)
    for shape in shapes:
        assert float(subprocess.check_output(["build/matmul", *map(str, shape)])) > 0


def test_the_matmul_runs_from_cpp_and_python_on_tuned_and_unseen_shapes(monkeypatch):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    Path("space.conf").write_text("tile 64 64 32\n")
    tuner.optimize(conf="space.conf", workloads=["512x512x512", "17x33x65"])
    shapes = [(512, 512, 512), (17, 33, 65), (1000, 1000, 1000), (1, 130, 36)]

    run_example(shapes)
    verified = cli("verify", "cpp", "--max-regression=30%")
    assert verified.status == 0 and "the speed of cuBLAS" in verified.out

    class OnlyDLPack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        __dlpack__ = None

    matmul = exported("matmul_tuned", monkeypatch)
    for m, n, k in shapes:
        a, b = (torch.randn(size, device="cuda", dtype=torch.float16) for size in [(m, k), (k, n)])
        c, graph = torch.zeros(m, n, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # Even the first call, which loads the cubin.
            matmul.launch(c, a, b)
        assert not c.any()
        runs = [graph.replay, partial(matmul.launch, c, a, b, stream=torch.cuda.current_stream())]
        runs += [partial(matmul.launch, *map(wrap, (c, a, b))) for wrap in (cupy.from_dlpack, OnlyDLPack)]
        for run in runs:
            c.fill_(float("nan"))
            run()
            torch.testing.assert_close(c, (a.double() @ b.double()).float(), atol=1e-2, rtol=1e-3)
    for arrays in [(c, a, b.float()), (c, b, a), (c.cpu(), a, b), (c, a, b.T.contiguous().T)]:
        with pytest.raises(ValueError, match="must be"):
            matmul.launch(*arrays)


def test_the_hopper_and_matrix_vector_kernels_run_from_cpp_and_python(monkeypatch):
    torch = torch_on_hopper()
    Path("space.conf").write_text(
        "kernel hopper gemv\noverlap true\nhopper_tile 128 96\ncluster 2 1\nsplit_k 1 2\nstore_buffers 0 2\n"
        'skip (KERNEL == "gemv") != (M == 1)\nskip (SPLIT_K > 1) != (K > 4000)\n'
        "skip (STORE_BUFFERS > 0) != (K < 4000)\n"
    )
    tuned = ["512x512x512", "256x256x4096", "1x512x512", "256x256x512,TRANSPOSE_B=true,INPUT=bfloat16"]
    tuner.optimize(conf="space.conf", workloads=tuned)
    shapes = [(512, 512, 512), (3001, 2000, 200), (200, 328, 5000), (1, 1000, 77)]
    run_example(shapes)

    matmul = exported("matmul_tuned", monkeypatch)
    kinds = [matmul.select(90, M=m, N=n, K=k).constants["KERNEL"] for m, n, k in shapes]
    assert kinds == ["hopper", "hopper", "hopper", "gemv"]
    for m, n, k in shapes:
        for _ in range(2):  # Other arrays need other tensor maps.
            a, b = (torch.randn(size, device="cuda", dtype=torch.float16) for size in [(m, k), (k, n)])
            matmul.launch(c := torch.empty(m, n, device="cuda"), a, b)
            torch.testing.assert_close(c, (a.double() @ b.double()).float(), atol=1e-2, rtol=1e-3)
    a, b = (torch.randn(size, device="cuda", dtype=torch.bfloat16) for size in [(300, 520), (264, 520)])
    matmul.launch(c := torch.empty(300, 264, device="cuda"), a, b, TRANSPOSE_B=True)
    torch.testing.assert_close(c, (a.double() @ b.double().T).float(), atol=1e-2, rtol=1e-3)


def test_the_hopper_kernels_other_launches_run_from_cpp_and_python(monkeypatch):
    torch = torch_on_hopper()
    Path("space.conf").write_text(
        "kernel hopper\noverlap true\natomic_split true false\ntma_load true false\n"
        "skip ATOMIC_SPLIT != ALIGNED or TMA_LOAD != ALIGNED\n"
    )
    tuner.optimize(conf="space.conf", workloads=["256x256x4096", "255x255x255"])
    shapes = [(200, 328, 5000), (1500, 1600, 8000), (301, 203, 777)]
    run_example(shapes)

    matmul = exported("matmul_tuned", monkeypatch)
    assert [len(matmul.sizes(90, M=m, N=n, K=k)) for m, n, k in shapes] == [2, 2, 1]
    for m, n, k in shapes:
        a, b = (torch.randn(size, device="cuda", dtype=torch.float16) for size in [(m, k), (k, n)])
        c = torch.empty(m, n, device="cuda")
        for _ in range(20):  # An overlapping launch must see what the kernel before it wrote.
            matmul.launch(c, a, b.neg_())
        torch.testing.assert_close(c, (a.double() @ b.double()).float(), atol=2e-2, rtol=1e-3)


def test_a_launchers_workspace_serves_streams_and_graphs_that_run_at_once(monkeypatch):
    torch = torch_on_hopper()
    Path("space.conf").write_text("kernel hopper\noverlap true\nworkspace_split true\n")
    tuner.optimize(conf="space.conf", workloads=["256x256x4096", "256x256x4096,OUTPUT=float16"])
    shapes = [(200, 328, 5000), (640, 520, 9000), (1500, 1600, 800)]
    run_example(shapes)

    matmul = exported("matmul_tuned", monkeypatch)
    random = partial(torch.randn, device="cuda", dtype=torch.half)
    for m, n, k in shapes:
        arrays = [(random(m, n), random(m, k), random(k, n)) for _ in range(4)]
        runs = [partial(matmul.launch, *own) for own in arrays]
        for number in range(2):
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                runs[number]()
            runs[number] = graph.replay
        streams = [torch.cuda.Stream() for _ in runs]
        torch.cuda.synchronize()
        for stream, run in zip(streams, runs, strict=True):
            with torch.cuda.stream(stream):
                torch.cuda._sleep(20_000_000)  # They all start together.
                for _ in range(20):
                    run()
        torch.cuda.synchronize()
        for c, a, b in arrays:
            torch.testing.assert_close(c, (a.double() @ b.double()).half(), atol=2e-2, rtol=2e-3)


def test_steps_clusters_shared_memory_and_the_callers_scalar(monkeypatch):
    torch = pytest.importorskip("torch")
    size = {"grid": 4, "block": 128, "cluster": "2 if device.arch >= 90 else 1", "shared_bytes": 60000}
    arguments = [
        {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
        {"name": "x", "dtype": "float32", "shape": ["N"]},
        {"name": "n", "dtype": "int32", "value": "N"},
        {"name": "scale", "dtype": "float32", "value": 2},
    ]
    tuner.optimize(
        write_kernel(
            "EACH(i) y[i] += scale * x[i];",
            "cuda",
            signature="float* y, float* x, int n, float scale",
            arguments=arguments,
            launch=[{"zero": "y"}, size],
            parameters={"A": [1]},
        )
    )
    package, x = exported("twice_tuned", monkeypatch), torch.rand(77, device="cuda")
    y = torch.ones_like(x)
    for scale in (3, 0.5):
        package.launch(y, x, scale=scale)
        torch.testing.assert_close(y, scale * x)
    with ThreadPoolExecutor() as pool:  # A new thread has no current context.
        pool.submit(package.launch, y, x, scale=7).result()
    torch.testing.assert_close(y, 7 * x)
    with pytest.raises(TypeError, match="launch takes y, x, scale="):
        package.launch(y, x)
