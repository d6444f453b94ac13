import copy
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import cli

from tuner.init.t1.convert import converted_spec
from tuner.init.t1.expressions import ValueListReader
from tuner.system.errors import InputError

SOURCE = """
__constant__ float taps[9];
extern "C" __global__ void blur(float* out, const float* in, const float* weights, int width) {
  int x = blockIdx.x * block_size_x * tile + threadIdx.x, y = blockIdx.y * block_size_y + threadIdx.y;
  for (int t = 0; t < tile && x < width; t++, x += block_size_x) {
    float sum = 0;
    for (int i = 0; i < span; i++) sum += in[y * width + x + i] * (use_constant ? taps[i] : weights[i]);
    out[y * width + x] = sum;
  }
}
"""


def vector(name, size, **keys):
    return {"Name": name, "Type": "float", "MemoryType": "Vector", "Size": size} | keys


PROBLEM = {
    "ConfigurationSpace": {
        "TuningParameters": [
            {
                "Name": "block_size_x",
                "Type": "int",
                "Values": "[16] + list(range(32, 97, 32))",
                "Default": 64,
            },
            {"Name": "tile", "Type": "int", "Values": "[2**i for i in range(3)]"},
            {"Name": "use_constant", "Type": "bool", "Values": "[False, True]"},
            {"Name": "span", "Type": "int", "Values": "[9]"},
        ],
        "Conditions": [{"Expression": "block_size_x*tile <= 128", "Parameters": ["block_size_x", "tile"]}],
    },
    "KernelSpecification": {
        "Language": "CUDA",
        "KernelName": "blur",
        "KernelFile": "blur.cu",
        "CompilerOptions": ["-std=c++17"],
        "LocalSize": {"X": "block_size_x", "Y": "1"},
        "GlobalSize": {"X": "512 // block_size_x"},
        "ProblemSize": [512, 64],
        "GridDivX": ["block_size_x", "tile"],
        "Arguments": [
            vector("out", "ProblemSize[0]*ProblemSize[1]", AccessType="WriteOnly", FillType="Constant"),
            vector(
                "in", "ProblemSize[0]*ProblemSize[1] + max(span)", AccessType="ReadOnly", FillType="Random"
            ),
            vector("taps", "span", FillType="Random", MemType="Constant"),
            {"Name": "width", "Type": "int32", "MemoryType": "Scalar", "FillValue": 512},
        ],
    },
}


def saved(problem=PROBLEM, **kernel):
    problem = copy.deepcopy(problem)
    for key, value in kernel.items():
        problem["KernelSpecification"][key] = value
    Path("blur.cu").write_text(SOURCE)
    Path("t1.json").write_text(json.dumps(problem))
    return Path("t1.json")


def converted(path):
    draft = converted_spec(path, None, Path("t1.yaml"))
    return yaml.safe_load(draft.text()), "\n".join(draft.notes)


def with_space(**keys):
    return PROBLEM | {"ConfigurationSpace": PROBLEM["ConfigurationSpace"] | keys}


def test_a_problem_of_kernel_tuner_becomes_a_spec_that_compiles():
    assert cli("init", saved()).status == 0
    spec = yaml.safe_load(Path("t1.yaml").read_text())
    values = {"block_size_x": [16, 32, 64, 96], "tile": [1, 2, 4], "use_constant": [False, True], "span": [9]}
    assert (spec["parameters"], spec["default"]) == (values, {"block_size_x": 64})
    assert spec["constraints"] == ["block_size_x * tile <= 128"]
    assert spec["workloads"] == [{"PROBLEM_X": 512, "PROBLEM_Y": 64}]
    assert spec["launch"] == {
        "grid": ["ceil_div(PROBLEM_X, block_size_x * tile)", "PROBLEM_Y"],
        "block": ["block_size_x"],
    }
    out, image, weights, _ = spec["arguments"]
    assert (out["role"], out["init"], image["shape"]) == ("output", "zeros", ["PROBLEM_X * PROBLEM_Y + 9"])
    assert spec["symbols"] == [weights | {"name": "taps"}]
    assert len(set(np.load(weights["init"]))) == 9
    assert cli("compile", "t1.yaml", "--trials", 1, "--json").json["counts"] == {"ok": 1}


@pytest.mark.gpu
def test_it_is_tuned_with_the_same_data_in_the_symbol_and_the_argument():
    cli("init", saved())
    assert cli("optimize", "t1.yaml", "--json").first["counts"] == {"ok": 18}


@pytest.mark.parametrize(
    ("unit", "grid"), [("CUDA", "int(512 / tile)"), ("OpenCL", "ceil_div(int(512 / tile), block_size_x)")]
)
def test_a_problem_of_ktt(unit, grid):
    np.float32([1, 2, 4]).tofile("raw.bin")
    arguments = [
        vector("out", 4, AccessType="ReadOnly", FillValue=2.5),
        vector("in", 4, AccessType="ReadOnly", FillType="Generator", DataSource="2 * i + 1"),
        vector("weights", 3, AccessType="ReadWrite", FillType="BinaryRaw", DataSource="raw.bin"),
        vector("staging", "block_size_x", MemoryType="Local", Type="float4"),
        vector("taps", 9, MemoryType="Symbol", FillType="Random", FillValue=20),
        {"Type": "int32", "MemoryType": "Scalar", "FillValue": 4.0},
    ]
    sizes = {"ProblemSize": None, "GlobalSize": {"X": "512 / tile"}, "GlobalSizeType": unit}
    assert "ReadOnly, but the kernel writes" in cli("init", saved(Arguments=arguments, **sizes)).out
    spec = yaml.safe_load(Path("t1.yaml").read_text())
    assert spec["launch"] == {"grid": [grid], "block": ["block_size_x"], "shared_bytes": "block_size_x * 16"}
    *arrays, width = spec["arguments"]
    assert [np.load(array["init"]).tolist() for array in arrays] == [[2.5] * 4, [1, 3, 5, 7], [1, 2, 4]]
    assert [array["role"] for array in arrays] == ["inout", "input", "inout"]
    assert width == {"name": "width", "dtype": "int32", "value": 4}
    assert (spec["symbols"][0]["name"], spec["symbols"][0]["range"]) == ("taps", [0, 20])


def test_a_constant_array_that_the_kernel_does_not_take_is_only_a_symbol():
    path = saved()
    Path("blur.cu").write_text(SOURCE.replace("const float* weights, ", ""))
    assert [argument["name"] for argument in converted(path)[0]["arguments"]] == ["out", "in", "width"]


def test_what_is_left_out_is_named():
    problem = with_space(Conditions=[{"Expression": "fits(tile)"}]) | {"Budget": [{"BudgetValue": 9}]}
    script = [vector("out", 4, FillType="Script", DataSource="make.py", RandomSeed=7)]
    spec, notes = converted(saved(problem, Arguments=script, ReferenceArguments=[{}], Profiling=True))
    assert "constraints" not in spec
    for word in ("fits", "Budget", "script", "RandomSeed", "ReferenceArguments", "Profiling"):
        assert word in notes


@pytest.mark.parametrize("code", ["open('ran', 'w').close()", "[__import__('os').mkdir('ran')]"])
def test_no_expression_is_run(code):
    parameters = [{"Name": "block_size_x", "Values": code, "Default": 32}, {"Name": "tile", "Values": "[1]"}]
    arguments = [vector("out", 4, FillType="Generator", DataSource=code)]
    problem = with_space(TuningParameters=parameters, Conditions=[{"Expression": code}])
    spec, notes = converted(saved(problem, Arguments=arguments))
    assert spec["parameters"]["block_size_x"] == [32]
    assert all(part in notes for part in ("Values of block_size_x", "a condition is left out", "Generator"))
    with pytest.raises(InputError, match="the Size of out"):
        converted(saved(Arguments=[vector("out", code)]))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ({"Language": "OpenCL"}, "Language is OpenCL"),
        ({"KernelFile": "other.cu"}, "other.cu is not in"),
        ({"KernelName": None}, "KernelSpecification.KernelName is missing"),
        ({"GridDivX": ["tiles"]}, "GridDivX: unknown name 'tiles'; did you mean 'tile'"),
        ({"Arguments": [vector("out", 4, Type="flaot")]}, "did you mean 'float'"),
        ({"Arguments": [vector("../out", 4)]}, "Arguments[0].Name: expected a C name"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(kernel, message):
    ran = cli("init", saved(**kernel))
    assert (ran.status, message in ran.err, Path("t1.yaml").exists()) == (2, True, False), ran.err


def test_a_file_as_windows_saves_it_and_with_keys_in_another_case():
    clean = converted(path := saved())
    text = json.dumps(PROBLEM, indent="\t").replace("Kernel", "kernel").replace("ReadOnly", "READONLY")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert converted(path) == clean


@pytest.mark.parametrize("text", ["range(10**30)", "[i for i in range(999) for j in range(999) if i < 0]"])
def test_too_many_values_are_refused(text):
    with pytest.raises(InputError, match="limit of 10,000"):
        ValueListReader("").read(text)


@given(st.integers(-9, 9), st.integers(10, 40), st.integers(1, 5), st.lists(st.integers(), max_size=3))
def test_values_are_those_that_python_gives(start, stop, step, first):
    text = f"{first} + list(range({start}, {stop}, {step}))"
    text += " + [a * b for a in (1, 3) for b in range(a) if b != 1]"
    assert ValueListReader("").read(text) == list(dict.fromkeys([*first, *range(start, stop, step), 0, 6]))


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


PIECES = [
    "tile",
    "ProblemSize[1]",
    "max(",
    "[",
    "]",
    ")",
    "/",
    "-",
    "0",
    "1e999",
    "'a'",
    ",",
    "\n#",
    "\0",
    "é",
]
JUNK = st.sampled_from([None, True, -1, 0.5, 1e308, 10**30, [], {}, [[]]]) | st.lists(
    st.sampled_from(PIECES), max_size=4
).map("".join)


@given(st.integers(0, len(list(places_in(PROBLEM))) - 1), JUNK)
def test_a_damaged_file_gives_a_spec_or_a_refusal(place, junk):
    owner, key = list(places_in(problem := copy.deepcopy(PROBLEM)))[place]
    owner[key] = junk
    try:
        spec, _ = converted(saved(problem))
    except InputError as error:
        assert str(error).startswith("t1.json")
    else:
        assert spec.keys() >= {"kernel", "parameters", "arguments", "launch"}


def test_an_item_of_the_problem_size_keeps_its_axis_after_one_that_a_parameter_decides():
    arguments = [vector(name, "ProblemSize[1]") for name in ("out", "in", "weights")]
    arguments.append({"Type": "int32", "MemoryType": "Scalar", "FillValue": 4})
    spec, _ = converted(saved(ProblemSize=["tile * 512", 64], Arguments=arguments))
    assert spec["arguments"][0]["shape"] == ["PROBLEM_Y"]
