"""The tuner and both exported launchers must ask the driver for the same things."""

import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from pretend import pretend_tuned
from support import ROOT, write_kernel

from tuner.backends.registry import BACKENDS, problems_without_device
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.export.package._slots import scalar_type

CPP = """
#include "twice_launcher.hpp"
int main() {{
  twice_tuned::Workload workload;
  workload.n = 96;
  return twice_tuned::Launcher()(CUstream(7), workload, {});
}}
"""
# Arrays lie at 4096, 8192 and so on.
PYTHON = """
import twice_tuned
from twice_tuned import _launcher
layouts = {}
_launcher.direct_reader = lambda *_: lambda address: (address, (*layouts[address // 4096 - 1], 0, True))
twice_tuned.launch(*range(4096, 4096 * len(layouts) + 1, 4096), stream=7, **{})
"""
TUNER = """
import pickle, pathlib
from cuda.bindings import driver
from tuner.backends.gpu.binding import DeviceArray, bind
from tuner.records.buffers import Buffer
candidate, forms = pickle.loads(pathlib.Path("candidate").read_bytes())
arrays = {form[0]: DeviceArray(Buffer(*form), 4096 * (i + 1)) for i, form in enumerate(forms)}
with bind(candidate, arrays, driver.CUstream(7)) as bound:
    bound.upload(), bound(), bound.download()
"""
INCLUDE = f"-isystem{BACKENDS['cuda'].find_toolchain('nvrtc').include[0]}"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    source = ROOT / "tests/fixtures/noting_driver.cpp"
    subprocess.run(["c++", "-std=c++20", INCLUDE, "-shared", "-fPIC", source, "-o", library], check=True)
    return library


class Launches:
    """Tuned for N = 64, and launched with N = 96."""

    def __init__(self, driver, spec, arch, cpp_arguments, scalars, argument_bytes):
        pretend_tuned(spec, [(arch, {"N": 64}, {})])
        (problem,) = problems_without_device(spec, None, [{"N": 96}], arch)
        with BuildPool(BACKENDS["cuda"].find_toolchain("nvrtc"), arch, Cache(), 1, lambda: None) as pool:
            candidate = problem.candidate(problem.first, pool.submit(problem.program(problem.first)).result())
        forms = [(name, a.argument.role, a.dtype, a.shape) for name, a in problem.arrays.items()]
        Path("candidate").write_bytes(pickle.dumps((candidate, forms)))
        layouts = [(shape, dtype.name) for _, role, dtype, shape in forms if role != "workspace"]
        self._driver = driver
        self.replace_programs(CPP.format(cpp_arguments), PYTHON.format(layouts, scalars))
        self._environment = os.environ | {
            "LD_LIBRARY_PATH": str(driver.parent),
            "PYTHONPATH": f"python:{ROOT}",
            "ARGUMENT_BYTES": argument_bytes,
            "ARCH": arch.removeprefix("sm_"),
        }

    def _calls(self, *command, **settings):
        return subprocess.check_output(command, env=self._environment | settings, text=True).splitlines()

    def replace_programs(self, cpp, python):
        self._python = python
        Path("main.cpp").write_text(cpp)
        strict = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-pedantic"]
        subprocess.run(["c++", *strict, "-Icpp", INCLUDE, "main.cpp", self._driver, "-omain"], check=True)

    def of_both(self, **settings):
        return self._calls("./main", **settings), self._calls(sys.executable, "-c", self._python, **settings)

    def exported(self, **settings):
        cpp, python = self.of_both(**settings)
        assert sorted(cpp) == sorted(python)
        return cpp

    def measured(self):
        return self._calls(sys.executable, "-c", TUNER)


def numbers(data):
    return " ".join(map(str, data))


def test_tensor_maps_clusters_and_blackwells_small_maps(driver):
    arguments = [
        {"name": "y", "dtype": "float32", "shape": ["N", 64], "role": "output"},
        {"name": "x", "dtype": "float32", "shape": ["N", 64]},
        {"name": "factor", "dtype": "float32", "value": 1.5},
        {"name": "n", "dtype": "int32", "value": "N"},
    ]
    launch = {"grid": ["N // 8", 2], "block": [32, 4], "cluster": 2, "shared_bytes": 70000, "overlap": True}
    spec = write_kernel(
        "",
        "cuda",
        preamble="struct alignas(64) Map { char bytes[128]; };",
        signature="float* y, const __grid_constant__ Map x, float factor, int n",
        arguments=arguments,
        tensor_maps={"x_map": {"array": "x", "box": [8, 32], "swizzle_bytes": 128}},
        launch=[{"zero": "y"}, launch | {"arguments": ["y", "x_map", "factor", "n"]}],
    )
    launches = Launches(driver, spec, "sm_100", "4096, 8192, 1.5f", {"factor": 1.5}, "8 128 4 4")
    calls = launches.exported()
    assert sorted(calls) == sorted(launches.measured())
    assert [line.split()[0] for line in calls] == ["set", "map", "launch"]
    assert "sizes 12 2 1 32 4 1 70000" in calls[2] and "sizes 64 96 strides 256 box 32 8" in calls[1]
    assert f"argument {numbers([127] * 10)} 95 127" in calls[2]
    assert f"argument {numbers([127] * 128)}" in launches.exported(DRIVER_VERSION="13020")[2]


WITH_WORKSPACE = [
    {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
    {"name": "room", "dtype": "float32", "shape": ["N", "4 * A"], "role": "workspace"},
    {"name": "x", "dtype": "float32", "shape": ["N"]},
]
# A call's N, stream and graph.
WORKSPACE_CALLS = [
    (96, 7, 0),
    (8, 7, 0),
    (96, 9, 0),
    (100, 7, 0),
    (96, 7, 1),
    (96, 7, 2),
    (96, 7, 1),
    (96, 7, 0),
]
WORKSPACE_CPP = """
#include <cstdlib>
#include <string>
#include "twice_launcher.hpp"
int main() {
  twice_tuned::Launcher launcher;
  const long calls[][3] = CALLS;
  for (auto [n, stream, graph] : calls) {
    setenv("CAPTURING", std::to_string(graph).c_str(), 1);
    if (launcher(CUstream(stream), {n}, 4096, 8192)) return 1;
  }
}
"""
WORKSPACE_PYTHON = """
import os, twice_tuned
twice_tuned._launcher.direct_reader = lambda *_: lambda address: (address, ((n,), "float32", 0, True))
assert twice_tuned.shapes(90, N=5) == {"y": (5,), "x": (5,)}
for n, stream, graph in CALLS:
    os.environ["CAPTURING"] = str(graph)
    twice_tuned.launch(4096, 8192, stream=stream)
"""


def test_the_launchers_keep_a_workspace_for_each_stream_and_graph(driver):
    spec = write_kernel(
        "",
        "cuda",
        preamble="struct Params { float* room; };",
        signature="float* y, Params p, float* x",
        arguments=[WITH_WORKSPACE[0], {"name": "p", "fields": WITH_WORKSPACE[1:2]}, WITH_WORKSPACE[2]],
        launch=[{"zero": "room"}, {"grid": 1, "block": 32}],
    )
    launches = Launches(driver, spec, "sm_90", "4096, 8192", {}, "8 8 8")
    launches.replace_programs(
        WORKSPACE_CPP.replace("CALLS", str(WORKSPACE_CALLS).translate(str.maketrans("[()]", "{{}}"))),
        WORKSPACE_PYTHON.replace("CALLS", str(WORKSPACE_CALLS)),
    )
    calls = [line.split() for line in launches.exported(NOTES_ALLOCATIONS="1")]
    assert [int(call[1]) for call in calls if call[0] == "allocate"] == [1536, 1536, 3072, 1536, 1536]
    cleared = [(int(call[1]), int(call[4])) for call in calls if call[0] == "set"]
    addresses = [16 * number for number in (1, 1, 2, 3, 4, 5, 4, 3)]
    assert cleared == [
        (16 * n, address) for (n, _, _), address in zip(WORKSPACE_CALLS, addresses, strict=True)
    ]
    assert [int(call[-17]) for call in calls if call[0] == "launch"] == addresses
    assert "room" not in Path("python/twice_tuned/ops.py").read_text()


def test_a_tensor_map_may_describe_a_workspace(driver):
    spec = write_kernel(
        "",
        "cuda",
        preamble="struct alignas(64) Map { char bytes[128]; };",
        signature="float* y, const __grid_constant__ Map room",
        arguments=WITH_WORKSPACE,
        tensor_maps={"room_map": {"array": "room", "box": [8, 4]}},
        launch={"grid": 1, "block": 32, "arguments": ["y", "room_map"]},
    )
    launches = Launches(driver, spec, "sm_90", "4096, 8192", {}, "8")
    cpp, python = launches.of_both(NOTES_ALLOCATIONS="1")
    assert cpp[0] == "allocate 1536" and cpp[1].startswith("map of 0x10,") and "sizes 4 96" in cpp[1]
    assert python[1:] == [cpp[0], "move a map to 0x10", cpp[2]]


SHARED = """
#include <cuda_fp16.h>
struct Inner { short k; float2 at; };
struct alignas(32) Params {
  char flip; double gain; const float4* x; float* bias; Inner inner; __half2 pair;
};
namespace filter { __constant__ float taps[16]; }
#define TAKES float* y, Params p, cudaTextureObject_t image, cudaTextureObject_t row, cudaTextureObject_t rows
"""
SECOND = """#include "shared.h"
struct Limits { int most; float* spill; };
static __constant__ Limits limits;
__device__ unsigned hits;
__global__ void finish(TAKES) { hits += limits.most; *limits.spill = filter::taps[p.flip]; }
"""


def test_structs_symbols_textures_and_two_sources(driver):
    Path("shared.h").write_text(SHARED)
    Path("second.cu").write_text(SECOND)
    inner = [
        {"name": "k", "dtype": "int16", "value": "N + A"},
        {"name": "at", "dtype": "float2", "value": [1, 2]},
    ]
    fields = [
        {"name": "flip", "dtype": "int8", "value": -1},
        {"name": "gain", "dtype": "float64", "value": 1.5},
        {"name": "x", "dtype": "float4", "shape": ["N"]},
        {"name": "bias", "value": None},
        {"name": "inner", "fields": inner},
        {"name": "pair", "dtype": "half2", "value": ["1 / N", -3]},
    ]
    limits = [
        {"name": "most", "dtype": "int32", "value": "N"},
        {"name": "spill", "dtype": "float32", "shape": ["A + 1"], "role": "scratch"},
    ]
    filtered = {"filter": "linear", "read": "normalized_float", "normalized": True, "address": "wrap"}
    filtered["layered"] = True
    size = {"grid": 2, "block": 32}
    spec = write_kernel(
        "*y = filter::taps[3];",
        "cuda",
        preamble='#include "shared.h"',
        signature="TAKES",
        arguments=[
            {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
            {"name": "p", "fields": fields},
            {"name": "image", "dtype": "uchar4", "shape": [5, "N"], "texture": filtered},
            {"name": "row", "dtype": "int32", "shape": ["N"], "texture": True},
            {"name": "rows", "dtype": "float32", "shape": [3, "N"], "texture": {"memory": "linear"}},
        ],
        symbols=[
            {"name": "filter::taps", "dtype": "float32", "shape": [9]},
            {"name": "limits", "fields": limits},
            {"name": "hits", "dtype": "uint32", "shape": [1], "role": "output", "init": "zeros"},
        ],
        launch=[size | {"cooperative": True}, size | {"kernel": "finish", "source": "second.cu"}],
    )
    arrays = ", ".join(str(4096 * i) for i in range(2, 9))
    launches = Launches(driver, spec, "sm_90", f"4096, 1.5, {arrays}", {"gain": 1.5}, "8 64 8 8 8")
    calls = launches.exported()
    kinds = "array texture fill texture texture copy copy write copy launch launch copy"
    assert [line.split()[0] for line in calls] == kinds.split()
    # The tuner also copies inputs back, to see whether the kernel has changed them.
    assert sorted(calls) == sorted(line for line in launches.measured() if " to 24576 " not in line)

    params = struct.pack("<b7xdQQh6x2f2e12x", -1, 1.5, 8192, 0, 97, 1, 2, 1 / 96, -3)
    assert all(f"argument {numbers(params)} argument" in line for line in calls[9:11])
    assert "attribute 2 = 1" in calls[9] and "attribute" not in calls[10]
    assert calls[9].split()[3] != calls[10].split()[3]
    assert calls[0] == "array of 96 0 5, format 1 x 4, flags 1" and "modes 0 0 1, flags 2" in calls[1]
    assert "pitch 384 1, sizes 384 1 5" in calls[2]
    assert calls[3] == "texture 2 of 16384, format 10 x 1, sizes 384 0 0, modes 1 1 0, flags 1 0"
    assert calls[4] == "texture 3 of 20480, format 32 x 1, sizes 96 3 384, modes 1 1 0, flags 0 0"
    assert calls[7].endswith(numbers(struct.pack("<i4xQ", 96, 28672))) and " to 32768 " in calls[11]
    written = [int(line.split()[6]) for line in launches.exported(CAPTURING="1") if line.startswith("set")]
    assert calls[7].endswith(f"bytes {numbers(written)}")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_16_bit_scalar_is_rounded_as_numpy_rounds_it(dtype):
    random = np.random.default_rng(0)
    spread = random.normal(size=500) * 2.0 ** random.integers(-140, 30, 500)
    values = np.float32([0, -0.0, np.inf, 65519, 65520, 2049, *spread])
    held = scalar_type(np.dtype(dtype).name)()
    for value in values:
        held.value = float(value)
        with np.errstate(over="ignore"):
            assert bytes(held) == value.astype(dtype).tobytes()
