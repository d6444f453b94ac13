"""Triton kernels are built and launched as Triton's own launcher would do it."""

import json
from pathlib import Path

import pytest
from python_kernels import COUNT, DESCRIPTORS, DESCRIPTORS_SPEC, TWICE, X, Y, built, problem_of, write
from support import ROOT, statuses

import tuner
from tuner.backends.python.loading import Modules
from tuner.backends.signature import check_signature
from tuner.records.build_codec import build_from_json, build_to_json
from tuner.records.steps import TensorMap

triton = pytest.importorskip("triton")

EVERY_KIND = """
@triton.jit(do_not_specialize=["free"], do_not_specialize_on_alignment=["loose", "x"])
def twice(y, x, BLOCK: tl.constexpr, table: tl.const, absent, one, even, odd, free, loose, wide: tl.int64,
          scale, flag, KIND: tl.constexpr = tl.float32):
    total = (one + even + odd + free + loose + wide) * scale + tl.load(x) + tl.load(table) + flag
    if absent is not None:
        total += tl.load(absent)
    tl.store(y, total.to(KIND))
"""
NUMBERS = {"one": 1, "even": 48, "odd": 50, "free": 1, "loose": 32}
EVERY_ARGUMENT = [
    Y | {"shape": [1]},
    X | {"shape": [1], "dtype": "bfloat16"},
    {"name": "table", "dtype": "int8", "shape": [1]},
    {"name": "absent", "value": None},
    *({"name": name, "dtype": "int32", "value": value} for name, value in NUMBERS.items()),
    {"name": "wide", "dtype": "int64", "value": 1},
    {"name": "scale", "dtype": "float32", "value": 0.5},
    {"name": "flag", "dtype": "bool", "value": 1},
]
HEURISTICS = """
@triton.heuristics({"EVEN": lambda a: a["n"] % a["BLOCK"] == 0,
                    "num_warps": lambda a: a["x"].element_size() // 2})
@triton.jit
def twice(y, x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(y + at, 2 * tl.load(x + at))
    else:
        tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)
"""
BAD_ASSEMBLY = 'tl.inline_asm_elementwise("nonsense $0;", "=r,r", [at], tl.int32, True, 1) *'


def fits(build, launches):
    for launch in launches:
        function = build.functions[launch.function]
        check_signature(function.symbol, launch, function.parameter_bytes)
    return bool(launches)


def test_it_specialises_just_as_tritons_launcher_does():
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend
    from triton.runtime.jit import MockTensor, create_function_from_signature

    from tuner.backends.triton.compiling import signature_of

    problem = problem_of(write("triton", EVERY_KIND, arguments=EVERY_ARGUMENT))
    program, backend = problem.program(problem.first), make_backend(GPUTarget("cuda", 90, 32))
    kernel = Modules(program).kernel("twice")
    y, x, table = (MockTensor(f"torch.{dtype}") for dtype in ("float32", "bfloat16", "int8"))
    binder = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound = binder(y, x, 128, table, None, *NUMBERS.values(), 1, 0.5, True)
    _, types, constants, attributes = kernel._pack_args(backend, {}, *bound)

    ours, _ = signature_of(kernel, {}, program.call, program)
    assert (ours.types, ours.constants) == (types, constants)
    assert ours.attributes == {place: found for place, found in attributes.items() if found}
    assert fits(*built(problem))


def test_workloads_share_a_build_unless_triton_would_tell_them_apart():
    spec = write("triton")
    calls = [(p := problem_of(spec, N=size)).program(p.first).call for size in (1024, 48, 1000, 7, 1)]
    assert calls[0] == calls[1] and calls[2] == calls[3] and len(set(calls)) == 3


def test_the_launch_comes_from_the_compiler_and_outlasts_the_cache():
    spec = write("triton", parameters={"BLOCK": [1024], "num_warps": [8], "num_ctas": [2], "maxnreg": [0]})
    _, (launch,) = built(problem_of(spec, N=3000))
    assert (launch.grid, launch.block, launch.cluster) == ((6, 1, 1), (256, 1, 1), (2, 1, 1))

    text = TWICE["triton"].replace("2 * ", "tl.sum(tl.load(x + tl.arange(0, 512))) * ")
    build, (launch,) = built(problem_of(write("triton", text)))
    assert launch.shared_bytes > 0 and build.resources["shared_bytes"] >= launch.shared_bytes
    assert (
        build_from_json(json.loads(json.dumps(build_to_json(build))), build.image).functions
        == build.functions
    )


def test_heuristics_see_the_workload_and_give_way_to_the_spec():
    spec = write("triton", HEURISTICS)
    (even, (launch,)), (uneven, _) = (built(problem_of(spec, N=size)) for size in (1024, 1040))
    assert even.image != uneven.image and launch.block == (64, 1, 1)
    assert built(problem_of(write("triton", HEURISTICS, defines={"EVEN": False})))[0].image == uneven.image


def test_a_heuristic_from_a_library_sees_the_real_sizes(monkeypatch):
    library = "import triton\nwhole_row = triton.heuristics({'BLOCK': lambda a: a['n']})\n"
    text = "from row_library import whole_row\n@whole_row" + TWICE["triton"]
    spec = write(
        "triton", text, {"site/row_library.py": library}, parameters={"num_warps": [4]}, launch={"grid": 1}
    )
    monkeypatch.syspath_prepend(Path("site").resolve())
    found = built(problem_of(spec))[0]
    given = built(problem_of(write("triton", parameters={"BLOCK": [1024], "num_warps": [4]})))[0]
    assert found.image and found.image == given.image


def test_tensor_descriptors_get_their_maps_and_their_memory():
    build, (launch,) = built(problem_of(write("triton", DESCRIPTORS, **DESCRIPTORS_SPEC)))
    assert fits(build, [launch]) and launch.arguments[-2] == "room"
    assert launch.arguments[1] == TensorMap("x", (16, 32), 128)

    *arguments, room = DESCRIPTORS_SPEC["arguments"]
    spec = write(
        "triton", DESCRIPTORS, **DESCRIPTORS_SPEC | {"arguments": [*arguments, room | {"shape": [128]}]}
    )
    with pytest.raises(tuner.InputError, match="room must hold 128 bytes for each block"):
        built(problem_of(spec))


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (None, {"arguments": [Y, X]}, "takes 3 arguments besides its constants, but the spec gives 2"),
        (None, {"parameters": {"num_warps": [4]}, "launch": {"grid": 1}}, "needs a value for BLOCK"),
        (None, {"parameters": {"BLOCK": [100]}}, "power of 2, in: at = "),
        (None, {"arguments": [Y, X | {"dtype": "complex64"}, COUNT]}, "no type for 'x'"),
        (TWICE["triton"].replace("n, BLOCK:", "n: tl.float32, BLOCK:"), {}, "n is annotated as fp32"),
        (TWICE["triton"].replace("2 *", BAD_ASSEMBLY), {}, "nonsense"),
        (TWICE["triton"].replace("@triton.jit", ""), {}, "no Triton kernel"),
    ],
)
def test_a_build_that_cannot_be_says_why(text, keys, message):
    assert message in built(problem_of(write("triton", text, **keys)))[0].error


@pytest.mark.gpu
def test_every_kind_of_argument_arrives():
    spec = write("triton", EVERY_KIND, arguments=EVERY_ARGUMENT, parameters={"BLOCK": [1024]})
    result = tuner.optimize(spec, reference=lambda x, table: 133 * 0.5 + x.astype("f4") + table + 1)
    assert statuses(result, "BLOCK") == {1024: "ok"}


@pytest.mark.gpu
def test_a_launch_list_with_clusters_and_tensor_descriptors_runs():
    if not hopper_or_later():
        pytest.skip("needs sm_90")
    text = DESCRIPTORS + TWICE["triton"].replace("twice", "again")
    again = {"kernel": "again", "grid": "N * 64 // BLOCK", "arguments": ["z", "y", "all"]}
    more = [Y | {"name": "z", "shape": ["N", 64]}, COUNT | {"name": "all", "value": "N * 64"}]
    keys = {"arguments": DESCRIPTORS_SPEC["arguments"] + more, "launch": [DESCRIPTORS_SPEC["launch"], again]}
    spec = write("triton", text, **DESCRIPTORS_SPEC | keys)
    result = tuner.optimize(spec, reference=lambda x: {"y": 2 * x, "z": 4 * x})
    assert statuses(result, "BLOCK") == {16: "ok", 32: "ok"}
    spec = write("triton", parameters={"BLOCK": [512], "num_ctas": [1, 2]})
    assert statuses(tuner.optimize(spec), "num_ctas") == {1: "ok", 2: "ok"}


@pytest.mark.gpu
def test_the_example_tunes():
    result = tuner.optimize(ROOT / "examples/triton_softmax", workloads=["65x1000"], trials=3)
    assert {measurement.status for measurement in result.measurements} == {"ok"}


def hopper_or_later():
    from tuner.measure.machine import describe_gpu

    return describe_gpu(0).arch >= 90
