"""A call is captured, sent to a worker and built for sm_90, with no GPU."""

import enum
import importlib.util
import os
import textwrap
from collections import namedtuple
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from tuner.backends.triton.internals import Recorder

pytest.importorskip("torch")
from tuner.triton_autotune.identity import source_digest
from tuner.triton_autotune.problem import program_of
from tuner.triton_autotune.settings import Settings
from tuner.triton_autotune.workers import Processes

Pair = namedtuple("Pair", "data size")
FACTOR = tl.constexpr(3)


class Mode(enum.IntEnum):
    PLAIN = 0
    SCALED = 1


class Array:
    def __init__(self, address, dtype=tl.float32):
        self.data_ptr, self.dtype = lambda: address, dtype


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    with pytest.MonkeyPatch.context() as patch, closing(Processes(Settings("unused:", False, 1))) as workers:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setattr(triton.runtime.driver, "_active", driver)
        yield lambda captured: workers.pool.submit(program_of(captured), arch="sm_90").result()


@pytest.fixture
def in_worker(built, monkeypatch):
    monkeypatch.setattr("tuner.triton_autotune.pool.compile_source", lambda *_: pytest.fail("built here"))
    return built


@triton.constexpr_function
def half(size):
    return size // 2


@triton.jit
def scaled(value):
    return FACTOR * value


@triton.heuristics({"HAS_BIAS": lambda given: given["bias"] is not None})
@triton.jit(do_not_specialize=["start"])
def apply(
    pair,
    bias,
    start,
    step,
    ACT: tl.constexpr,
    MODE: tl.constexpr,
    BLOCK: tl.constexpr,
    HAS_BIAS: tl.constexpr,
):
    tl.static_assert(BLOCK <= 256, "too wide")
    i = start + tl.arange(0, half(BLOCK)) * step
    value = tl.load(pair.data + i, i < pair.size)
    if HAS_BIAS:
        value += tl.load(bias)
    tl.store(pair.data + i, ACT(value) if MODE == 1 else value, i < pair.size)


def call_of(block, dtype=tl.float32):
    keywords = {"grid": lambda meta: (1024 // meta["BLOCK"],), "warmup": False, "num_warps": 2}
    arguments = Pair(Array(4096, dtype), 48), None, 1, 1
    return Recorder(apply).capture(arguments, keywords | {"ACT": scaled, "MODE": Mode.SCALED, "BLOCK": block})


def test_a_worker_builds_what_tritons_launcher_then_finds_in_its_cache(in_worker):
    captured = call_of(128)
    build = in_worker(captured)
    assert not build.error, build.log
    assert captured.grid == (8, 1, 1)
    assert (build.access.reads, build.access.writes) == ({0}, {0})
    # The step of 1 is compiled in, and the start is not.
    assert [captured.arguments[name][0] for name in ("start", "step")] == ["i32", "constexpr"]
    (cubin,) = Path(os.environ["TRITON_CACHE_DIR"]).glob("*/apply.cubin")
    written = cubin.stat().st_mtime_ns
    own = apply.run(
        Pair(Array(8192), 32), None, 5, 1, ACT=scaled, MODE=Mode.SCALED, BLOCK=128, num_warps=2,
        grid=(1,), warmup=True,
    )  # fmt: skip
    assert own.kernel == build.image and cubin.stat().st_mtime_ns == written


def test_the_tolerance_follows_the_types_that_a_kernel_computes_in(in_worker):
    assert in_worker(call_of(128, tl.bfloat16)).access.rounding == 2**-8


def test_a_refusal_gives_its_reason(in_worker):
    assert "too wide" in in_worker(call_of(512)).error


def test_a_kernel_that_cannot_travel_is_built_here(built):
    class Sizes:
        BLOCK = tl.constexpr(32)

    @triton.jit
    def clear(x, SIZES: tl.constexpr):
        tl.store(x + tl.arange(0, SIZES.BLOCK), 0.0)

    build = built(Recorder(clear).capture([Array(0), Sizes], {"grid": (1,), "warmup": False}))
    assert build.image.startswith(b"\x7fELF"), build.error


SOURCE = """
    import triton, triton.language as tl
    LIMIT = tl.constexpr(4)

    @triton.jit
    def unused(x):
        return x + 7

    @triton.jit
    def inner(x):
        return tl.minimum(x, LIMIT)

    @triton.jit
    def outer(x):
        return 2 * inner(x)

    @triton.jit
    def kernel(p):
        tl.store(p, outer(tl.load(p)))
"""


@pytest.mark.parametrize(
    ("old", "new", "tunes_again"),
    [
        ("tl.store(p,", "tl.store(p + 1,", True),
        ("minimum", "maximum", True),
        ("constexpr(4)", "constexpr(5)", True),
        ("x + 7", "x + 8", False),
        ("    LIMIT =", "\n\n    LIMIT =", False),
    ],
)
def test_an_edit_counts_where_the_kernel_reaches_it(old, new, tunes_again):
    digests = set()
    for name, text in {"before": SOURCE, "after": SOURCE.replace(old, new)}.items():
        (path := Path(f"{name}.py").absolute()).write_text(textwrap.dedent(text))
        spec = importlib.util.spec_from_file_location(name, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        digests.add(source_digest(module.kernel))
    assert len(digests) == 1 + tunes_again
