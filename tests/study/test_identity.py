"""Edits that a spec's own files do not show, after which its results no longer hold."""

from pathlib import Path

import pytest
from python_kernels import built, problem_of, write
from support import write_kernel

import tuner
from tuner.backends.registry import load_kernel


def verdicts(**options):
    (result,) = tuner.optimize("spec.yaml", **options).results
    return result.measured_now, result.best.params["A"]


def test_an_edit_of_a_helper_of_the_reference_measures_all_again():
    reference = "import helper; return {'y': helper.FACTOR * x}"
    write_kernel("EACH(i) y[i] = A * x[i];", parameters={"A": [2, 3]}, reference=f"\n    {reference}")
    Path("helper.py").write_text("FACTOR = 2")
    assert [verdicts(), verdicts()] == [(2, 2), (0, 2)]
    Path("helper.py").write_text("FACTOR = 3")
    assert [verdicts(), verdicts()] == [(2, 3), (0, 3)]


def test_an_edit_of_a_helper_of_a_check_from_python_measures_all_again():
    def check_with(factor):
        names = {}
        exec(f"def right(x): return {factor} * x\ndef check(x, y): assert (y == right(x)).all()", names)
        return names["check"]

    write_kernel("EACH(i) y[i] = A * x[i];", parameters={"A": [2, 4]}, reference=None)
    assert [verdicts(check=check_with(factor)) for factor in (2, 2, 4)] == [(2, 2), (0, 2), (2, 4)]


KERNEL = """
import json, os, pathlib
UNUSED = os.environ.get("UNUSED")
{constant}

@triton.jit
def twice(y, x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, FACTOR * tl.load(x + at, at < n), at < n)

pathlib.Path("log.txt").write_text("ran")
"""
READINGS = [
    'int(os.environ.get("FACTOR", 1))',
    'json.load(open(pathlib.Path(__file__).parent / "data" / "factor.json"))',
    'int(pathlib.Path(os.getenv("WHERE")).read_text())',
]


@pytest.mark.parametrize("reading", READINGS)
def test_a_constant_from_a_file_or_the_environment_is_part_of_a_python_kernel(reading, monkeypatch):
    def with_factor(factor):
        Path("data/factor.json").write_text(factor)
        monkeypatch.setenv("FACTOR", factor)
        return load_kernel(spec).identity(), built(problem_of(spec))[0].image

    spec = write("triton", KERNEL.format(constant=f"FACTOR = tl.constexpr({reading})"), {"data/other": ""})
    monkeypatch.setenv("WHERE", str(Path("data/factor.json").absolute()))
    identity, cubin = with_factor("2")
    monkeypatch.setenv("UNUSED", "1")
    assert cubin and with_factor("2") == (identity, cubin)
    other_identity, other_cubin = with_factor("3")
    assert other_identity != identity and other_cubin not in (b"", cubin)


def test_a_kernel_that_reads_neither_keeps_the_identity_that_it_had():
    spec = write("triton", KERNEL.format(constant="FACTOR = tl.constexpr(2)"))
    assert load_kernel(spec).identity().keys() == {"spec", "k.py", "reference.py"}
