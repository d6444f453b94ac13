import re
import shutil
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, cli

SAXPY = """
#ifndef UNROLL
#define UNROLL 2
#endif
// void commented_out(int x) {}
extern "C" void saxpy(float* y, const float* x, float a, int n) {
  for (int start = 0; start < n; start += UNROLL)
    for (int i = start; i < start + UNROLL && i < n; ++i) y[i] += a * x[i];
}
"""


def spec_of(source, *flags):
    Path("k.cu").write_text(source)
    ran = cli("init", "k.cu", *flags)
    assert ran.status == 0, ran.err
    return yaml.safe_load(Path("k.yaml").read_text())


def test_a_simple_kernel_is_tuned_straight_from_init():
    spec = spec_of(SAXPY)
    assert [a.get("role") for a in spec["arguments"]] == ["inout", "input", None, None]
    assert cli("optimize", "k.yaml", "--shape", "100", "--json").first["counts"] == {"ok": 4}


def test_the_stencils_starting_spec_compiles():
    shutil.copy(ROOT / "kernels/stencil/stencil.cu", "k.cu")
    spec = spec_of(Path("k.cu").read_text())
    assert spec["default"] == {"BLOCK_X": 32, "BLOCK_Y": 4, "ROWS": 1}
    assert spec["launch"]["block"] == ["BLOCK_X", "BLOCK_Y"]
    assert cli("compile", "k.yaml", "--trials", "1", "--json").json["counts"] == {"ok": 1}


def test_a_template_and_its_types():
    spec = spec_of(
        "template <typename T, int BLOCK>\n__global__ void f(T* o, const __half* i, size_t n) { o[0] = 1; }"
    )
    assert spec["kernel"]["name"] == "f<float, BLOCK>"
    assert [(a["dtype"], a.get("role")) for a in spec["arguments"]] == [
        ("float32", "output"),
        ("float16", "input"),
        ("uint64", None),
    ]


def test_several_kernels_need_a_name_and_a_spec_is_never_overwritten():
    source = "__global__ void one(int* x) { x[0] = SIZE; }\n__global__ void two(int* x) { x[0] = SIZE; }\n"
    Path("k.cu").write_text(source)
    assert "one, two; choose one with --name" in cli("init", "k.cu").err
    assert spec_of(source, "--name", "two")["kernel"]["name"] == "two"
    assert cli("init", "k.cu", "--name", "one").status == 2
    assert "name: two" in Path("k.yaml").read_text()


@settings(max_examples=12)
@given(
    st.integers(0, len(SAXPY)),
    st.integers(0, 10),
    st.sampled_from(["", ",", "*", "(", "template <>", "[", '"']),
)
def test_a_damaged_source_gives_yaml_or_a_refusal(start, length, junk):
    Path("k.cu").write_text(SAXPY[:start] + junk + SAXPY[start + length :])
    Path("k.yaml").unlink(missing_ok=True)
    assert cli("init", "k.cu").status == 2 or "kernel" in yaml.safe_load(Path("k.yaml").read_text())


def test_a_sample_whose_helper_headers_are_missing_is_copied_with_its_own():
    Path("lib").mkdir()
    Path("lib/all.h").write_text('#include "types.h"\n#include <helper_cuda.h>\n#include "types.h"\n')
    Path("lib/types.h").write_text("#pragma once\ntypedef double real;\n")
    spec = spec_of("""
#include "lib/all.h"
template <int BLOCK_SIZE> __global__ void twice(real* x, int width) {
  x[(blockIdx.y * BLOCK_SIZE + threadIdx.y) * width + blockIdx.x * BLOCK_SIZE + threadIdx.x] *= 2;
}
int main() {
  int side = 32, columns = 20 * side;
  real* x;
  checkCudaErrors(cudaMalloc(&x, columns * columns * sizeof(real)));
  dim3 block(side, side), grid(columns / side, columns / side);
  if (side == 16) twice<16><<<grid, block>>>(x, columns);
  else twice<32><<<grid, block>>>(x, columns);
}
""")
    assert spec["kernel"]["source"] == "k_kernel.cu"
    assert (spec["parameters"], spec["workloads"]) == ({"BLOCK_SIZE": [32, 16, 64, 128]}, [{"WIDTH": 640}])
    assert spec["launch"] == {"grid": ["WIDTH // BLOCK_SIZE"] * 2, "block": ["BLOCK_SIZE"] * 2}
    assert "WIDTH % BLOCK_SIZE == 0" in spec["constraints"]
    assert spec["arguments"][0] == {"name": "x", "dtype": "float64", "shape": ["WIDTH"] * 2, "role": "inout"}


def test_folders_and_flags_reach_the_compiler_and_the_spec():
    Path("far/away").mkdir(parents=True)
    Path("far/away/real.h").write_text("typedef REAL real;\n")
    source = '#include "real.h"\n' + SAXPY.replace("float", "real")
    spec = spec_of(source, "-I", "far/away", "--flag=-DREAL=double")
    assert (spec["kernel"]["include"], spec["kernel"]["flags"]) == (["far/away"], ["-DREAL=double"])
    assert spec["arguments"][0]["dtype"] == "float64"


def test_the_tutorial_shows_what_init_writes():
    shown = re.search(r"```yaml\n(kernel:.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)[1]
    assert cli("init", shutil.copy(ROOT / "examples/whole_program/smooth.cu", ".")).status == 0
    assert yaml.safe_load(Path("smooth.yaml").read_text()) == yaml.safe_load(shown)


def test_a_launch_that_pads_by_a_mask_and_shifts_by_unknowns():
    spec = spec_of("""
        int levels_of(int);
        template <bool do_add> __global__ void f(float* y, int n, unsigned span, unsigned heads) {
          extern __shared__ float held[];
          held[threadIdx.x] = span + heads + do_add, y[threadIdx.x % n] = held[0];
        }
        void run(float* y, int n, int count) {
          int levels = levels_of(n);
          f<true><<<1, 64, ((n + 127) & ~(128 - 1)) * 4>>>(
              y, n, 1u << levels, 1u << (int)floorf(log2f(count)));
        }""")
    assert spec["kernel"]["name"] == "f<1>" and spec["workloads"][0].keys() == {"N", "LEVELS", "COUNT"}
    assert spec["launch"]["shared_bytes"] == "(N + 127 & -128) * 4"
    assert cli("compile", "k.yaml", "--trials", "1", "--json").json["counts"] == {"ok": 1}


def test_a_texture_reference_is_named_as_the_cause():
    Path("k.cu").write_text(
        "texture<float, 2> image;\n__global__ void f(float* y) { *y = tex2D(image, 0, 0); }"
    )
    assert "only texture objects compile" in cli("init", "k.cu").err


def test_a_missing_library_of_the_toolkit_comes_with_its_command():
    Path("k.cu").write_text("#include <curand_absent.h>\n__global__ void f(float* y) { *y = absent(); }")
    assert "pip install 'cuda-toolkit[curand]'" in cli("init", "k.cu").err


def test_an_overload_is_chosen_by_its_line():
    source = """__global__ void f(float* y) { y[threadIdx.y] = 1; }
        __global__ void f(double* y, int n) { y[(threadIdx.y * blockDim.x + threadIdx.x) % n] = 2; }
        void run(float* a, double* b, int wide, int high) {
          f<<<1, 1>>>(a); f<<<5, dim3(wide, high)>>>(b, 999); }"""
    Path("k.cu").write_text(source)
    assert "  --name f:1  (float*)\n  --name f:2  (double*, int)" in cli("init", "k.cu").err
    assert "no f is at line 3" in cli("init", "k.cu", "--name=f:3").err
    spec = spec_of(source, "--name=f:2")
    assert spec["arguments"][0]["dtype"] == "float64"
    assert spec["launch"] == {"grid": [5], "block": ["THREADS_X", "THREADS_Y"]}
    assert cli("compile", "k.yaml", "--trials", "1", "--json").json["counts"] == {"ok": 1}


def test_a_copy_has_each_header_once_and_only_the_usings_that_it_needs():
    Path("include").mkdir()
    Path("include/base.h").write_text("#pragma once\n#include <absent.h>\nnamespace lib { struct Log {}; }")
    Path("include/more.h").write_text(
        "#include <base.h>\nusing lib::Log;\nconstexpr int bytes = 4;\nLog log_it();"
    )
    body = "{ std::memset(y + threadIdx.x, 0, bytes); }"
    spec_of(f"#include <base.h>\n#include <more.h>\n__global__ void f(int* y) {body}")
    assert cli("compile", "k.yaml", "--trials", "1", "--json").json["counts"] == {"ok": 1}


def test_a_kernel_whose_name_holds_a_parameters_value_is_refused():
    macros = "#ifndef TILE\n#define TILE 4\n#endif\n#define JOIN(a, b) a##b\n#define NAME(n) JOIN(f_, n)\n"
    Path("k.cu").write_text(macros + "__global__ void NAME(TILE)(float* y) { *y = 1; }")
    assert "no kernel 'f_4'" in cli("init", "k.cu").err


SCALE = """
__global__ void k(float* y, int n, float a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] *= a;
}"""


@pytest.mark.parametrize(
    ("before", "inside", "wanted"),
    [
        ("float length = 0.5;", "float a = length / n;", "0.5 / N"),
        ("typedef double real;", "real width = 1, length = 3; float a = length / n;", "3 / N"),
        ("const int length = 3;", "float a = length / n;", "3 // N"),
    ],
)
def test_a_division_follows_the_declared_types(before, inside, wanted):
    spec = spec_of(f"{before}\n{SCALE}\nvoid go(float* y, int n) {{ {inside} k<<<n / 64, 64>>>(y, n, a); }}")
    assert spec["arguments"][2]["value"] == wanted


def test_the_default_has_no_flag_that_the_users_build_lacks():
    spec = spec_of(
        "__global__ void k(float* y) { y[blockIdx.x * 128 + threadIdx.x] = 1; }\n"
        "int main() { float* y; cudaMalloc(&y, 32768); k<<<64, 128>>>(y); }"
    )
    assert spec["default"] == {"REGISTER_LIMIT": ""} and cli("compile", "k.yaml", "--trials=1").status == 0
    assert "--build" in cli("init", "k.cu", "-o", "again.yaml").out


def test_guessed_memory_holds_what_the_launch_reaches():
    spec = spec_of("""
        __global__ void k(const float* x, float* y, int side) {
          extern __shared__ float s[];
          int column = blockIdx.x * 14 + threadIdx.x, row = blockIdx.y * 14 + threadIdx.y;
          if (column >= side || row >= side) return;
          s[threadIdx.y * 16 + threadIdx.x] = x[row * side + column];
          __syncthreads();
          if (threadIdx.x < 14 && threadIdx.y < 13) y[row * side + column] = s[threadIdx.x];
        }
        void go(float* x, float* y, int side, int bytes) {
          k<<<dim3(side / 14 + 1, side / 14 + 1), dim3(16, 16), bytes>>>(x, y, side);
        }""")
    assert spec["launch"]["shared_bytes"] == 1024 and spec["arguments"][1]["shape"] == ["SIDE", "SIDE"]


def test_an_assertion_beside_the_launch_is_named():
    spec_of("""
        template <int TILE, int PER>
        __global__ void k(float* y) { y[blockIdx.x * TILE + threadIdx.x * PER] = 1; }
        void go(float* y) { const int tile = 256, per = 2; static_assert(tile == per * 128, "");
          k<tile, per><<<9, 128>>>(y); }""")
    assert "asserts `tile == per * 128`" in Path("k.yaml").read_text()


def test_a_name_that_cxx20_has_taken_gets_cxx17():
    source = "#include <math.h>\n__device__ float lerp(float a, float b, float t) { return a + t * b; }\n"
    spec = spec_of(source + "__global__ void k(float* y) { y[threadIdx.x] = lerp(y[0], 1.f, 2.f); }")
    assert spec["kernel"]["flags"][0] == "-std=c++17"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("#include <cuda.h>\n__global__ void k(float* y, const CUtensorMap* map) { *y = 1; }", "CUtensorMap"),
        ('int a() {\n return 1;\n}\n\n\n__global__ void k(float* y) { *y = "text"; }', "k.cu(6)"),
    ],
)
def test_a_refusal_names_the_type_or_the_users_own_line(source, message):
    Path("k.cu").write_text(source)
    assert message in cli("init", "k.cu").err


def test_compile_runs_the_reference_and_init_functions_once():
    spec = spec_of(SAXPY) | {"reference": "f.py:right"}
    spec["arguments"][1]["init"] = "f.py:made"
    Path("k.yaml").write_text(yaml.safe_dump(spec))
    for made, right, message in [
        ("shape[0] / 0", "y", "ZeroDivisionError"),
        ("rng.random(shape)", "y[1:]", "shape"),
    ]:
        Path("f.py").write_text(f"def made(shape, rng): return {made}\ndef right(y): return {right}\n")
        ran = cli("compile", "k.yaml")
        assert ran.status == 2 and message in ran.err
