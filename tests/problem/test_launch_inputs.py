"""Structs, vectors, symbols, textures, flags and further sources, as far as no GPU is needed."""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import cli, statuses, write_kernel

import tuner
from tuner import InputError
from tuner.backends.gpu.variables import Variable, locate
from tuner.backends.registry import BACKENDS, problems_without_device
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.records.dtypes import VECTORS
from tuner.records.steps import Symbol

Y = {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"}
X = {"name": "x", "dtype": "float32", "shape": ["N"]}
C_TYPES = {"int8": "char", "int16": "short", "float32": "float", "float64": "double", "float16": "__half"}
C_TYPES |= {name: name for name in VECTORS} | {"half2": "__half2", "bfloat162": "__nv_bfloat162"}


def problem_of(spec, arch="sm_90"):
    return problems_without_device(spec, None, [], arch)[0]


def built(problem, arch="sm_90", **params):
    with BuildPool(BACKENDS["cuda"].find_toolchain("nvrtc"), arch, Cache(), 1, lambda: None) as pool:
        return pool.submit(problem.program(problem.first | params)).result()


def test_structs_are_laid_out_as_the_compiler_lays_them_out():
    source = random.Random(0)

    def struct(path, depth):
        """Its fields in the spec, its declaration, and the C++ path of each field that is no struct."""
        fields, text, paths = [], "", {}
        for index in range(source.randint(1, 5)):
            name, kind = f"{path.rpartition('.')[2]}f{index}", source.random()
            field, declaration = {"name": name}, f"float* {name}"
            if kind < 0.2 and depth:
                field["fields"], inner, inner_paths = struct(f"{path}.{name}", depth - 1)
                forms = [
                    "struct {{ {} }} {}",
                    "struct alignas(64) {{ {} }} {}",
                    "struct __align__(32) {{ {} }} {}",
                ]
                declaration, paths = source.choice(forms).format(inner, name), paths | inner_paths
            elif kind < 0.4:
                field |= {"value": None} if kind < 0.3 else {"dtype": "float32", "shape": [1]}
            else:
                dtype, count = source.choice([*C_TYPES, *[*C_TYPES][:5] * 8]), source.choice([1, 1, 3])
                field |= {"dtype": dtype, "value": [1] * count * getattr(VECTORS.get(dtype), "lanes", 1)}
                declaration = f"{C_TYPES[dtype]} {name}[{count}]"
            if "fields" not in field:
                paths[name] = f"{path}.{name}"
                if (how := source.random()) < 0.1:
                    declaration = f"alignas(32) {declaration}"
                elif how < 0.2:  # The source does not tell this one as a number.
                    field["align"], declaration = 32, f"alignas(4 * 8) {declaration}"
            fields.append(field)
            text += f"{declaration}; "
        return fields, text, paths

    made = {f"s{i}": struct(f"s{i}", 2) for i in range(60)}
    arguments = [Y, *({"name": name, "fields": fields} for name, (fields, _, _) in made.items())]
    code = "#include <cstddef>\n#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n"
    code += "".join(f"struct {name} {{ {text} }};\n" for name, (_, text, _) in made.items())
    problem = problem_of(write_kernel("", "cuda", preamble=code, arguments=arguments))
    for passed in problem.steps(problem.first)[0].arguments[1:]:
        *_, paths = made[passed.name]
        offsets = {getattr(field, "name", field): offset for offset, field in passed.fields[::-1]}
        code += f"static_assert(sizeof({passed.name}) == {passed.size});\n"
        code += "".join(
            f"static_assert(offsetof({path.replace('.', ', ', 1)}) == {offsets[name]});\n"
            for name, path in paths.items()
        )
    include = [f"-isystem{folder}" for folder in BACKENDS["cuda"].find_toolchain("nvrtc").include]
    subprocess.run(["c++", "-w", "-fsyntax-only", *include, "-xc++", "-"], input=code.encode(), check=True)


def test_structs_vectors_and_null_pointers_reach_the_kernel(language):
    preamble = """
        struct Pair { float a, b; };
        typedef struct { const float* data; int n; } __attribute__((aligned(16))) View;
        struct alignas(32) Big { char flip; alignas(16) double gain; View view; float* bias; float taps[3]; };
        struct Mixed { float scale; short shift; double offset; };"""
    body = """int n = v.n; EACH(i) y[i] = (p.flip ? -p.gain : 0) * p.view.data[i] + (p.bias || none ? 9 : 0)
        + p.taps[A] * v.data[2 * i + 1] + m.scale * m.shift + m.offset + pair.a / pair.b;"""
    count = {"name": "n", "dtype": "int32", "value": "N"}
    big = [
        {"name": "flip", "dtype": "int8", "value": 1},
        {"name": "gain", "dtype": "float64", "value": 1.5},
        {"name": "view", "fields": [{"name": "data"}, count]},
        {"name": "bias", "dtype": "float32", "value": None},
        {"name": "taps", "dtype": "float32", "value": [7, 3, 4]},
    ]
    mixed = [("scale", "float32", 0.5), ("shift", "int16", -4), ("offset", "float64", 8)]
    arguments = [
        Y,
        {"name": "p", "fields": big},
        {"name": "v", "fields": [{"name": "data", "dtype": "float2"}, count]},
        {"name": "m", "fields": [{"name": n, "dtype": dtype, "value": value} for n, dtype, value in mixed]},
        {"name": "pair", "dtype": "float2", "value": ["N", 4]},
        {"name": "none", "value": None},
    ]
    write_kernel(
        body, language, preamble=preamble, signature="float* y, Big p, View v, Mixed m, Pair pair, int* none"
    )
    spec = {
        "kernel": {"source": "kernel.cu", "name": "twice", "language": language},
        "parameters": {"A": np.arange(1, 3)},
        "workloads": [{"N": np.int64(100)}],
        "arguments": arguments,
    } | ({"launch": {"grid": 2, "block": 32}} if language == "cuda" else {})
    data = np.linspace(0, 1, 300, dtype="f4")
    result = tuner.optimize(
        spec,
        inputs={"p_view_data": data[:100], "v_data": data[100:].reshape(100, 2)},
        reference=lambda p_view_data, v_data, pair: -1.5 * p_view_data + 3 * v_data[:, 1] + 6 + pair[0] / 4,
    )
    assert statuses(result) == {1: "ok", 2: "wrong_result"} and type(result.best.params["A"]) is int


def test_a_struct_that_lacks_a_field_is_refused():
    fields = [X, {"name": "n", "dtype": "int32", "value": "N"}]
    preamble = "struct P { float* x; int n; double forgotten, too; };"
    spec = write_kernel(
        "", preamble=preamble, signature="float* y, P p", arguments=[Y, {"name": "p", "fields": fields}]
    )
    with pytest.raises(InputError, match="32 bytes"):
        tuner.optimize(spec)


def test_numpy_values_and_ranges_keep_their_kind():
    write_kernel()
    parameters = {
        "A": [np.int32(1), np.uint64(2)],
        "B": range(2, 9, 3),
        "C": np.float32([0.1]),
        "D": [np.True_],
    }
    spec = {"kernel": {"source": "kernel.cu", "name": "twice", "language": "host"}, "parameters": parameters}
    kernel = problem_of(spec | {"workloads": [{"N": np.array([8, 16])}], "arguments": [Y]}).kernel
    assert repr(kernel.spec.parameters) == "{'A': [1, 2], 'B': [2, 5, 8], 'C': [0.1], 'D': [True]}"
    with pytest.raises(InputError, match="more than the limit"):
        problem_of(spec | {"parameters": {"A": range(10**15)}, "arguments": [Y]})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"arguments": [Y, {"name": "p", "fields": [{"name": "a", "value": 1}]}]},
            r"fields\[0\].dtype: this is",
        ),
        ({"arguments": [Y, {"name": "p", "fields": [X, X]}]}, "'p_x' is given twice"),
        ({"arguments": [Y, {"name": "p", "dtype": "int32"}]}, "or a struct's 'fields'"),
        ({"arguments": [Y, {"name": "p", "fields": [X], "role": "output"}]}, "role: only an array"),
        ({"arguments": [Y, {"name": "w", "dtype": "int2", "value": 3}]}, "a list of 2 values"),
        ({"arguments": [Y, X | {"role": "workspace", "init": "zeros"}]}, "add the step 'zero: x'"),
        ({"arguments": [Y], "symbols": [X | {"role": "workspace"}]}, "a symbol has no workspace"),
        ({"arguments": [Y, {"name": "p", "fields": [X | {"optional": True}]}]}, "optional: only an array"),
        ({"arguments": [Y | {"texture": True}]}, "a texture is an input"),
        ({"arguments": [Y, X | {"dtype": "float64", "texture": True}]}, "cannot hold float64"),
        ({"arguments": [Y, X | {"texture": {"address": "wrap"}}]}, "needs 'normalized: true'"),
        ({"arguments": [Y, X | {"texture": {"layered": True}}]}, "two or three axes"),
        ({"arguments": [Y, X | {"shape": [2, 9], "texture": {"memory": "linear"}}]}, "multiples of 32 bytes"),
        ({"arguments": [Y, {"name": "p", "value": "nullptr"}]}, "'value: null'"),
        ({"symbols": [X | {"name": "mark_A", "value": [1, 2]}]}, "has no 'shape'"),
        ({"symbols": [X | {"name": "mark_B"}]}, "did you mean 'mark_A'"),
        ({"symbols": [{"name": "mark_A", "dtype": "int32", "value": 0, "role": "inout"}]}, r"shape: \[1\]"),
        ({"kernel": {"flags": ["--maxrregcount={AA}"]}}, r"flags\[0\]: unknown name 'AA'"),
        ({"kernel": {"flags": ["-I{A}"]}}, "the same headers"),
        ({"launch": {"grid": 1, "block": 1, "source": "kernel.cu"}}, "name the 'kernel'"),
        ({"launch": {"grid": 1, "block": 1, "source": "lost.cu", "kernel": "k"}}, "no such file"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        problem_of(write_kernel(language="cuda", **keys))


def test_flags_take_parameters():
    flags = ["--maxrregcount={REGS}", "--fmad={FUSE}", "{EXTRA}", "-DPAIR={ZERO}"]
    parameters = {"A": [1, 2], "REGS": [32], "FUSE": [False], "EXTRA": ["", "-lineinfo"]}
    keys = {"kernel": {"flags": flags}, "parameters": parameters, "only_for": {"A == 2": ["REGS"]}}
    problem = problem_of(write_kernel(language="cuda", **keys))
    assert problem.program({"A": 1, "FUSE": False, "EXTRA": ""}).flags == ("--fmad=false", "-DPAIR={ZERO}")
    program = problem.program({"A": 2, "REGS": 32, "FUSE": False, "EXTRA": "-lineinfo"})
    assert program.flags[::2] == ("--maxrregcount=32", "-lineinfo") and program.macros == (("A", "2"),)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_the_constants_that_a_kernel_reads_are_found(arch):
    preamble = """namespace a { __constant__ float taps[4], set[2] = {1, 2}; } __constant__ float others[8];
        __global__ void other(float* y) { *y = others[3]; }"""
    body = "__shared__ float s[64]; s[n] = *x; __syncthreads(); *y = s[1] * a::taps[2] + a::set[1];"
    (function,) = built(problem_of(write_kernel(body, "cuda", preamble=preamble), arch), arch).functions
    assert function.constants == ("a::taps",) and function.shared_bytes == 256


def test_an_unset_constant_gets_one_warning():
    preamble = "namespace a { __constant__ float given[4]; } __constant__ float forgotten[4], idle[4];"
    symbols = [{"name": "given", "dtype": "float32", "value": [[1, 2], [3, 4]]}, X | {"name": "now_ns"}]
    keys = {"parameters": {"A": [1, 2]}, "symbols": symbols}
    spec = write_kernel("*y = a::given[n] * forgotten[n];", "cuda", preamble=preamble, **keys)
    ran = cli("compile", spec, "--arch=sm_90")
    assert ran.status == 0 and ran.err.count("all zeros") == 1 and "'forgotten'" in ran.err
    assert ran.err.count("no __constant__ or __device__ 'now_ns'") == 1
    assert problem_of(spec).scalars({"A": 1})["given"].tolist() == [1, 2, 3, 4]

    symbols[0] = {"name": "given", "fields": [{"name": "first", "dtype": "float32", "value": 1}]}
    spec = write_kernel("*y = a::given[n] * forgotten[n];", "cuda", preamble=preamble, **keys)
    ran = cli("compile", spec, "--arch=sm_90")
    assert ran.status == 2 and "a::given has 16 bytes, but the spec gives 4; list every field" in ran.err


@pytest.mark.parametrize(
    ("body", "keys", "warns"),
    [
        ("cg::this_grid().sync();", {}, True),
        ("cg::grid_group all = cg::this_grid(); cg::sync(all);", {}, True),
        ("auto all = cg::this_grid(); all.sync();", {"cooperative": False}, False),
        ("auto all = cg::this_grid(); cg::this_thread_block().sync(); // all.sync();", {}, False),
    ],
)
def test_a_grid_that_synchronises_in_a_plain_launch_gets_a_warning(body, keys, warns, caplog):
    Path("k.cu").write_text(
        f"__global__ void k(float* y) {{ {body}\n}} __global__ void l() {{ all.sync(); }}"
    )
    spec = {"kernel": {"source": "k.cu", "name": "k"}, "arguments": [Y | {"shape": [1]}]}
    problem_of(spec | {"parameters": {"G": [1]}, "launch": {"grid": "G", "block": 1} | keys})
    assert ("needs 'cooperative: true'" in caplog.text) == warns


def test_a_symbol_needs_its_namespace_only_where_it_is_ambiguous():
    a, b = (Variable(name, name, 8) for name in ("a::taps", "b::taps"))
    assert (
        locate(Symbol("taps", "taps"), [[a], []]) == locate(Symbol("a::taps", "taps"), [[a, b]]) == [(0, a)]
    )
    with pytest.raises(InputError, match="a::taps and b::taps"):
        locate(Symbol("taps", "taps"), [[a, b]])
    with pytest.raises(InputError, match="only be an input"):
        locate(Symbol("taps", "taps", is_written=True), [[a], [a]])


def test_a_further_source_is_built_on_its_own_and_is_in_the_fingerprint():
    second = "template <int K> __global__ void twice(float* y) { static_assert(K < 3); *y = K; }"
    Path("second.cu").write_text(second)
    size = {"grid": 1, "block": 1}
    launch = [size, size | {"source": "second.cu", "kernel": "twice<K>", "arguments": ["y"]}, size]
    problem = problem_of(write_kernel(language="cuda", parameters={"K": [1, 3]}, launch=launch))
    assert [len(f.parameter_bytes) for f in built(problem).functions] == [3, 1]
    assert [step.function for step in problem.steps(problem.first)] == [0, 1, 0]
    assert "second.cu" in built(problem, K=3).error
    Path("second.cu").write_text(second + "\n")
    assert problem_of("spec.yaml").kernel.identity() != problem.kernel.identity()
