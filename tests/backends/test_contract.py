"""What every language must do. A new one adds its sample to SAMPLES."""

import ast
import pickle
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from support import ROOT, cli, statuses

import tuner
from tuner.backends.registry import BACKENDS, LANGUAGES, load_kernel, problems_without_device
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool


@dataclass
class Sample:
    """`scale(y, x, n)` sets y = FACTOR * x, for 256 elements."""

    file: str
    text: str
    launch: dict | None = None
    parameter_bytes: tuple[int, ...] = (8, 8, 4)


SAMPLES = {
    "cuda": Sample(
        "k.cu",
        "__global__ void scale(float* y, const float* x, int n) "
        "{ y[threadIdx.x] = FACTOR * x[threadIdx.x]; }",
        {"grid": 1, "block": 256},
    ),
    "tile": Sample(
        "k.cu",
        """#include <cuda_tile.h>
        namespace ct = cuda::tiles;
        extern "C" __tile_global__ void scale(float* y, const float* x, int n) {
          auto index = ct::iota<ct::tile<int, ct::shape<256>>>();
          ct::store(y + index, ct::load(x + index) * float(FACTOR));
        }""",
        {"grid": 1},
    ),
    "triton": Sample(
        "k.py",
        "import triton, triton.language as tl\n@triton.jit\ndef scale(y, x, n, FACTOR: tl.constexpr):\n"
        "    tl.store(y + tl.arange(0, 256), FACTOR * tl.load(x + tl.arange(0, 256)))",
        {"grid": 1},
    ),
    "cutile": Sample(
        "k.py",
        "import cuda.tile as ct\n@ct.kernel\ndef scale(y, x, n, FACTOR: ct.Constant[int]):\n"
        "    ct.store(y, 0, FACTOR * ct.load(x, 0, 256))",
        {"grid": 1},
        (8, 4, 4, 8, 4, 4, 4),
    ),
    "host": Sample(
        "k.cpp", "void scale(float* y, const float* x, int n) { while (n--) y[n] = FACTOR * x[n]; }"
    ),
    "toy": Sample("k.py", "def scale(y, x, n):\n    y[:] = FACTOR * x"),
}
ON_THE_CPU = ("host", "toy")

languages = pytest.mark.parametrize("name", SAMPLES)
running = pytest.mark.parametrize(
    "name", [name if name in ON_THE_CPU else pytest.param(name, marks=pytest.mark.gpu) for name in SAMPLES]
)


@pytest.fixture(autouse=True)
def one_line_adds_a_language(monkeypatch):
    monkeypatch.setitem(LANGUAGES, "toy", "toy_language:Toy")


def write(name, more="", folder=".", function="scale"):
    sample, folder = SAMPLES[name], Path(folder)
    spec = {
        "kernel": {"source": sample.file, "name": function, "language": name},
        "parameters": {"FACTOR": [2, 3]},
        "arguments": [
            {"name": "y", "dtype": "float32", "shape": [256], "role": "output"},
            {"name": "x", "dtype": "float32", "shape": [256]},
            {"name": "n", "dtype": "int32", "value": 256},
        ],
        "launch": sample.launch or [],
        "reference": "reference.py:scale",
    }
    folder.mkdir(exist_ok=True)
    (folder / sample.file).write_text(f"{sample.text}\n{more}\n")
    (folder / "reference.py").write_text("def scale(x):\n    return 2 * x\n")
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    return folder / "spec.yaml"


def builds(spec, cache=None):
    (problem,) = problems_without_device(spec, None, [], "sm_90")
    toolchain = BACKENDS[problem.kernel.language.name].find_toolchain("nvrtc")
    with BuildPool(toolchain, "sm_90", Cache(cache), 1, lambda: None) as pool:
        programs = [problem.program(problem.space.configuration(row)) for row in problem.space.grid()]
        return [pool.submit(program).result() for program in programs]


def test_every_language_has_a_sample():
    """A function has neither arguments nor binaries. tests/function holds it to what applies."""
    assert SAMPLES.keys() == {name for name in LANGUAGES if not BACKENDS[name].is_function}


@languages
def test_it_travels_to_workers_and_finds_its_toolchain_again(name):
    backend = pickle.loads(pickle.dumps(BACKENDS[name]))
    description = backend.find_toolchain("nvrtc").description
    assert backend.name == name and backend.on_gpu == (name not in ON_THE_CPU)
    assert backend.find_toolchain(backend.compiler_of(description)).description == description


@languages
def test_its_identity_follows_the_source_and_not_the_folder(name):
    identity = load_kernel(write(name)).identity()
    assert load_kernel(write(name, folder="moved")).identity() == identity
    assert load_kernel(write(name, "\n")).identity() != identity


@languages
def test_each_value_gets_its_own_binary_and_the_same_one_each_time(name):
    first, second = builds(write(name))
    assert not first.error and first.image != second.image and "scale" in first.functions[0].symbol
    assert builds(write(name, folder="moved"), Path("cold"))[0].image == first.image
    if BACKENDS[name].on_gpu:
        sizes = SAMPLES[name].parameter_bytes
        assert first.functions[0].parameter_bytes[: len(sizes)] == sizes and first.resources["registers"] > 0
        assert (first.functions[0].threads >= 32) == ("block" not in SAMPLES[name].launch)


@languages
def test_a_syntax_error_is_a_result_that_names_the_file(name):
    for build in builds(write(name, "int int = ;")):
        assert SAMPLES[name].file in build.error and not build.image


@languages
def test_a_misspelt_kernel_is_refused_before_any_build(name):
    with pytest.raises(tuner.InputError, match="has no 'scael'"):
        load_kernel(write(name, function="scael"))


@running
def test_the_right_configuration_wins_resumes_and_exports(name):
    result = tuner.optimize(spec := write(name))
    assert statuses(result, "FACTOR") == {2: "ok", 3: "wrong_result"} and result.best.confirmed
    assert tuner.optimize(spec).results[0].measured_now == 0
    assert cli("export", "--format=python", "-o", "out").status == 0
    assert bool([*Path("out").glob("*/*.cubin")]) == BACKENDS[name].on_gpu
    assert cli("verify", "out").status == 0


def test_nothing_outside_the_backends_compares_a_languages_name():
    def names_a_language(node):
        constants = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
        return "language" in ast.unparse(node) and any(value in LANGUAGES for value in constants)

    assert not [
        f"{path}:{node.lineno}"
        for path in (ROOT / "tuner").rglob("*.py")
        if {"backends", "init"}.isdisjoint(path.parts)  # `init` reads C++, and says which kind it is.
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare) and names_a_language(node)
    ]
