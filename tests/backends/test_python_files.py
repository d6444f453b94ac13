"""Kernels come in files that do much else. A build runs only what the kernel needs."""

import shutil
from pathlib import Path

import pytest
from python_kernels import HEADS, TWICE, built, problem_of, write
from support import cli

import tuner
from tuner.backends.python.loading import Modules
from tuner.backends.registry import load_kernel
from tuner.cluster.bundle import Bundle
from tuner.records.build import CompileFailure
from tuner.system.files import under

SCRIPT = """
import no_such_library, math
from helpers import doubled, unused

DEVICE = triton.runtime.driver.active.get_active_torch_device()
x = n = no_such_library.rand(5, device=DEVICE)
ONE = tl.constexpr(math.floor(1.5))

@triton.autotune(configs=no_such_library.configs(DEVICE), key=["n"])
@triton.jit
def twice(y, x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, doubled(tl.load(x + at, at < n)) * ONE, at < n)

twice[(1,)](x, x, n)
raise SystemExit("the benchmark ran")
"""
HELPERS = """
import triton, no_such_library
unused = no_such_library.Thing()

@triton.jit
def doubled(x):
    return 2 * x
"""


def test_a_script_builds_without_its_libraries_its_gpu_and_its_benchmark():
    spec = write("triton", SCRIPT, {"helpers.py": HELPERS})
    before, (build, _) = load_kernel(spec).identity(), built(problem_of(spec))
    assert build.error == ""
    Path("helpers.py").write_text(HELPERS.replace("2 * x", "3 * x"))
    assert load_kernel(spec).identity() != before
    assert built(problem_of(spec))[0].image not in (b"", build.image)


@pytest.mark.parametrize("language", HEADS)
def test_a_kernel_in_a_package_builds_alike_from_the_files_that_a_cluster_gets(language):
    mark = "@triton.jit" if language == "triton" else "@ct.function"
    files = {
        "lib/__init__.py": "import no_such_library",
        "lib/ops/__init__.py": "",
        "lib/maths/__init__.py": "from .basic import *",
        "lib/maths/basic.py": f"{HEADS[language]}{mark}\ndef doubled(x):\n    return x + x",
        "lib/unrelated.py": "",
    }
    text = "from .. import maths\n" + TWICE[language].replace("2 * ", "maths.doubled(1) * ")
    problem = problem_of(write(language, text, files, "lib/ops/k.py"))
    build, _ = built(problem)
    assert build.error == "" and "../unrelated.py" not in problem.kernel.identity()

    Bundle.of_sources([problem.kernel.source]).unpack(Path("node"))
    for name in ("spec.yaml", "reference.py"):
        shutil.copy(name, there := under(Path("node"), Path.cwd()))
    assert built(problem_of(there / "spec.yaml"))[0].image == build.image


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("A = 1\nB = A\nA = 5\ntwice = (A, B)", (5, 1)),
        ("twice = {}\nfor n in (1, 2):\n    twice[n] = [m for m in range(n)]\ntwice.update(a=0)",
         {1: [0], 2: [0, 1], "a": 0}),
        ("try:\n    from missing import twice\nexcept ImportError:\n    twice = 3", 3),
        ("twice = 1\nif __name__ == '__main__':\n    import missing\n    twice = missing", 1),
        ("import os\nos.environ['SET_BY_THE_KERNEL'] = '4'\ntwice = os.getenv('SET_BY_THE_KERNEL')", "4"),
        ("import other\nfirst = other.A\ntwice = (first, other.B, other.back())\nHERE = 7", (2, 1, 7)),
        ("from other import *\nfrom math import *\ntwice = floor(B)", 1),
        ("import folder.deep as deep, folder.deep\ntwice = deep.C + folder.deep.C", 6),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    a: 'int' = 8\ntwice = P().a", 8),
    ],
)  # fmt: skip
def test_a_name_has_the_value_that_running_the_whole_file_would_give(text, value, monkeypatch):
    monkeypatch.setenv("SET_BY_THE_KERNEL", "")
    other = "A = 1\nB = A\nA = 2\ndef back():\n    from k import HERE\n    return HERE"
    problem = problem_of(write("triton", text, {"other.py": other, "folder/deep.py": "C = 3"}))
    assert Modules(problem.program(problem.first)).kernel("twice") == value


def test_a_library_that_the_kernel_does_need_is_named_with_its_line():
    problem = problem_of(write("triton", "from elsewhere import wrap\ntwice = wrap(1)"))
    modules = Modules(problem.program(problem.first))
    with pytest.raises(CompileFailure, match=r"k.py:3: .*'elsewhere'.*kernel.include"), modules.failures():
        modules.kernel("twice")


@pytest.mark.parametrize("command", ["optimize", "init"])
def test_a_python_file_in_place_of_its_spec_gets_directions(command):
    write("triton")
    ran = cli(command, "k.py")
    assert ran.status == 2 and "docs/languages.md" in ran.err


def test_a_file_with_a_bom_and_crlf_is_the_clean_file():
    identity = load_kernel(spec := write("triton")).identity()
    Path("k.py").write_bytes(b"\xef\xbb\xbf" + Path("k.py").read_bytes().replace(b"\n", b"\r\n"))
    assert load_kernel(spec).identity() == identity


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"launch": {"grid": 1, "block": 128}}, "no block; the compiler chooses"),
        ({"kernel": {"flags": ["-O3"]}}, "no flags.*num_warps"),
        ({"parameters": {"BLOCK": [128], "num_warp": [4]}}, "did you mean 'num_warps'"),
        ({"kernel": {"name": "triton"}}, "has no 'triton'"),
    ],
)
def test_a_mistake_in_the_spec_shows_before_any_build(keys, message):
    with pytest.raises(tuner.InputError, match=message):
        load_kernel(write("triton", **keys))
