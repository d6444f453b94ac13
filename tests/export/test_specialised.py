"""Exports of Triton and cuTile kernels, whose binaries hold only for some calls."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pretend import pretend_tuned
from python_kernels import (
    COUNT,
    DESCRIPTORS,
    DESCRIPTORS_SPEC,
    TWICE,
    X,
    Y,
    build_here,
    imported_export,
    write,
)
from support import ROOT, cli, write_kernel

import tuner
from tuner.backends.registry import BACKENDS

CPP = """
#include <cstdio>
#include <cstdlib>
#include "twice_launcher.hpp"
int main(int, char** words) {
  twice_tuned::Workload workload;
  workload.n = std::atoi(words[1]);
  const CUresult status = twice_tuned::Launcher()(CUstream(7), workload, ADDRESSES);
  if (status == CUDA_ERROR_NOT_SUPPORTED || status == CUDA_ERROR_INVALID_VALUE) std::puts("refused");
}
"""
PYTHON = """
import sys, twice_tuned
from twice_tuned import _launcher
n = int(sys.argv[1])
layouts = {STEP * (index + 1): (shape, dtype, 0, True) for index, (shape, dtype) in enumerate(ARRAYS)}
_launcher.direct_reader = lambda *_: lambda address: (address, layouts[address])
try:
    twice_tuned.launch(*layouts, stream=7)
except twice_tuned.Refused:
    print("refused")
"""
ON_A_GPU = """
#include <vector>
#include "twice_launcher.hpp"
int main() {
  CUcontext context;
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
  twice_tuned::Launcher launch;
  for (int n : {4096, 1001, 1}) {
    std::vector<float> values(n, 3);
    CUdeviceptr y, x;
    cuMemAlloc(&y, 4 * n), cuMemAlloc(&x, 4 * n), cuMemcpyHtoD(x, values.data(), 4 * n);
    twice_tuned::Workload workload;
    workload.n = n;
    if (launch(nullptr, workload, y, x) || cuMemcpyDtoH(values.data(), y, 4 * n)) return 1;
    if (values != std::vector<float>(n, 6)) return 2;
  }
}
"""


@pytest.fixture(autouse=True)
def without_build_workers(request, monkeypatch):
    """Each would import the compiler again."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr("tuner.build.pool.BuildPool._compile", staticmethod(build_here))


def compiler():
    return ["c++", "-std=c++20", "-Icpp", f"-I{BACKENDS['cuda'].find_toolchain('nvrtc').include[0]}"]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source = ROOT / "tests/fixtures/noting_driver.cpp"
    subprocess.run([*compiler(), "-shared", "-fPIC", source, "-o", library], check=True)
    return library


def both_launchers(driver, arrays, step=4096):
    """Gives a function from N and the sizes of the arguments to the driver's calls, which both must share."""
    Path("main.cpp").write_text(
        CPP.replace("ADDRESSES", ", ".join(str(step * (i + 1)) for i in range(len(arrays))))
    )
    subprocess.run([*compiler(), "main.cpp", driver, "-omain"], check=True)
    script = PYTHON.replace("ARRAYS", f"[{', '.join(arrays)}]").replace("STEP", str(step))

    def calls(n, sizes=""):
        settings = {"LD_LIBRARY_PATH": str(driver.parent), "PYTHONPATH": "python", "ARGUMENT_BYTES": sizes}
        cpp, python = (
            subprocess.check_output([*command, str(n)], env=os.environ | settings, text=True)
            for command in (["./main"], [sys.executable, "-c", script])
        )
        assert cpp == python or (cpp == "refused\n" and python.endswith(cpp) and "launch" not in python)
        return cpp

    return calls


def test_a_triton_entry_serves_only_the_calls_that_it_was_built_for(driver):
    launch = [{"grid": "ceil_div(N, BLOCK)"}, {"zero": "y"}]
    spec = write("triton", parameters={"BLOCK": [128], "num_warps": [1, 2, 8]}, launch=launch)
    pretend_tuned(
        spec, [("sm_90", {"N": n}, {"num_warps": warps}) for n, warps in [(1, 1), (1024, 2), (90001, 8)]]
    )
    calls = both_launchers(driver, ["((n,), 'float32')"] * 2)
    aligned = calls(512, "8 8 4 8 8")
    assert "sizes 4 1 1 64 1 1 0" in aligned and aligned.index("launch") < aligned.index("set 2048")
    assert "argument 0 2 0 0" + 2 * " argument 0 0 0 0 0 0 0 0" in aligned
    assert "sizes 8 1 1 256 1 1 0" in calls(1023) and "sizes 1 1 1 256 1 1 0" in calls(2)
    assert "sizes 1 1 1 32 1 1 0" in calls(1)


def test_tensor_descriptors_are_exported_with_their_memory(driver):
    pretend_tuned(write("triton", DESCRIPTORS, **DESCRIPTORS_SPEC), [("sm_90", {"N": 1024}, {})])
    arrays = ["((n, 64), 'float32')"] * 2 + ["((128 * -(-n // 16),), 'uint8')"]
    assert both_launchers(driver, arrays, step=4096 + 16)(32) == "refused\n"
    calls = both_launchers(driver, arrays)
    assert "sizes 64 32 strides 256 box 32 16" in calls(32, "8 128 4 4 8 8 4 8 8")
    assert calls(33) == "refused\n"


def test_a_cutile_array_gets_the_sizes_of_the_call(driver):
    pretend_tuned(write("cutile"), [("sm_90", {"N": 1024}, {})])
    calls = both_launchers(driver, ["((n,), 'float32')"] * 2)
    assert calls(48, "8 4 4 8 4 4 4").count("argument 48 0 0 0 argument 1 0 0 0") == 2
    assert calls(50) == "refused\n"
    assert "launch" in calls(1024) and calls(1040) == "refused\n"  # Which makes the arrays overlap.


def test_what_a_heuristic_has_read_must_stay_as_it_was():
    text = (
        '@triton.heuristics({"BLOCK": lambda a: triton.next_power_of_2(a["x"].shape[0])})' + TWICE["triton"]
    )
    spec = write("triton", text, parameters={"num_warps": [4]}, launch={"grid": 1})
    pretend_tuned(spec, [("sm_90", {"N": 64}, {})])
    package = imported_export()
    assert package.select(90, N=64).constants == {"num_warps": 4}
    with pytest.raises(package.Refused):
        package.select(90, N=128)


@pytest.mark.gpu
@pytest.mark.parametrize("language", TWICE)
def test_it_runs_from_cpp_with_no_python(language):
    tuner.optimize(
        write(language, parameters={"BLOCK": [128]}), workloads=[{"N": n} for n in (1, 1000, 1024)]
    )
    assert cli("export", "--format=cpp", "-o", "cpp").status == 0
    Path("main.cpp").write_text(ON_A_GPU)
    subprocess.run([*compiler(), "main.cpp", "-l:libcuda.so.1", "-omain"], check=True)
    assert subprocess.run(["./main"], check=False).returncode == 0


def test_the_operator_takes_names_that_a_schema_refuses():
    torch = pytest.importorskip("torch")
    arguments = [
        Y | {"name": "as"},
        X | {"name": "in"},
        COUNT,
        {"name": "is", "dtype": "float32", "value": 2.0},
    ]
    signature = "float* y, float* x, int n, float scale"
    spec = write_kernel(language="cuda", signature=signature, arguments=arguments, reference=None)
    pretend_tuned(spec, [("sm_90", {"N": 8}, {})])
    ops = imported_export("twice_tuned.ops")
    calls = []
    ops._launch = lambda *tensors, **named: calls.append(named)
    ops.launch(torch.nn.Parameter(torch.ones(8), requires_grad=False), torch.ones(8), **{"is": 3.0})
    assert calls == [{"is": 3.0}]


def test_infinity_is_exported():
    limits = {"name": "limits", "dtype": "float2", "value": [-math.inf, math.inf]}
    signature = "float* y, float* x, int n, float2 limits"
    spec = write_kernel(language="cuda", signature=signature, arguments=[Y, X, COUNT, limits])
    pretend_tuned(spec, [("sm_90", {"N": 8}, {})])
    assert imported_export().sizes(90, N=8)
    Path("main.cpp").write_text('#include "twice_launcher.hpp"')
    subprocess.run([*compiler(), "-fsyntax-only", "main.cpp"], check=True)
