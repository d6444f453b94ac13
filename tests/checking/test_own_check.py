"""`check` in a spec and `check=` in the API."""

from pathlib import Path

import numpy as np
import pytest
from support import finish, start, statuses, write_kernel

import tuner
from tuner.checking.oracle import Observed
from tuner.checking.own_check import OwnCheck
from tuner.records.measurement import Failure

PARTIAL_SUMS = [
    {"name": "y", "dtype": "float32", "shape": ["A"], "role": "output"},
    {"name": "x", "dtype": "float32", "shape": ["N"]},
    {"name": "n", "dtype": "int32", "value": "N"},
]
SUMMING = """if (FIRST) for (int k = 0; k < A; ++k) {
    y[k] = 0; for (int i = k; i < n - (A == 3); i += A) y[k] += x[i]; }"""


def test_an_output_whose_shape_is_tuned_is_judged_by_the_check(language):
    Path("own.py").write_text(
        "def adds_up(y, x, n, N, A):\n"
        "    assert y.shape == (A,) and n == N == len(x)\n"
        "    assert abs(y.sum() - x.sum()) < 1e-3, f'the {A} parts do not add up'\n"
    )
    spec = write_kernel(SUMMING, language, arguments=PARTIAL_SUMS, reference=None, check="own.py:adds_up")
    result = tuner.optimize(spec)
    assert statuses(result) == {1: "ok", 2: "ok", 3: "wrong_result", 4: "ok"}
    assert result.results[0].failures[0][0].reason == "the check fails: the 3 parts do not add up"


def test_such_an_output_needs_a_check():
    with pytest.raises(tuner.InputError, match=r"spec.yaml:\d+: .*needs a `check`"):
        tuner.optimize(write_kernel(SUMMING, arguments=PARTIAL_SUMS))


def test_a_check_works_beside_a_reference_and_another_check_is_another_study():
    spec = write_kernel("EACH(i) y[i] = 2 * x[i] + (A == 1);", parameters={"A": [1, 2, 3]})
    picky = tuner.optimize(spec, check=lambda A: A != 2)
    assert statuses(picky) == {1: "wrong_result", 2: "wrong_result", 3: "ok"}
    assert statuses(tuner.optimize(spec, check=lambda A: A != 3))[2] == "ok"


def test_an_in_out_array_comes_as_found_and_as_it_was():
    def doubled(x, x_before):
        np.testing.assert_array_equal(x, 2 * x_before)

    arguments = [PARTIAL_SUMS[1] | {"role": "inout"}, PARTIAL_SUMS[2]]
    spec = write_kernel("EACH(i) x[i] *= A;", signature="float* x, int n", arguments=arguments,
                        reference=None, parameters={"A": [1, 2]})  # fmt: skip
    assert statuses(tuner.optimize(spec, check=doubled)) == {1: "wrong_result", 2: "ok"}


def test_a_fault_in_the_check_itself_condemns_no_kernel():
    with pytest.raises(tuner.InputError, match="check: ZeroDivisionError"):
        tuner.optimize(write_kernel(parameters={"A": [1]}), check=lambda y: 1 / 0)


def test_a_large_result_is_judged_once_and_one_wrong_bit_in_a_late_launch_still_shows(language):
    seen = []

    def doubled(y, x):
        if len(y) == 100_001:
            seen.append(y.tobytes())
        np.testing.assert_array_equal(y, 2 * x)

    rare = "if (FIRST && A == 1 && ++launches % 101 == 0) *(int*)y ^= 1; spin_us(100 * A);"
    counter = "__device__ " * (language == "cuda") + "int launches;"
    spec = write_kernel(f"EACH(i) y[i] = 2 * x[i]; {rare}", language, preamble=counter, reference=None,
                        parameters={"A": [1, 2, 3]}, workloads=[{"N": 100_001}])  # fmt: skip
    assert statuses(tuner.optimize(spec, check=doubled)) == {1: "wrong_result", 2: "ok", 3: "ok"}
    assert len(seen) == len(set(seen)) == 4  # Three datasets, and the first wrong result.


def heard(answer):
    check = OwnCheck(lambda: lambda: answer, "check", [], lambda _: {})
    try:
        check.judge({}, Observed({}, {}))
    except Failure as failure:
        return failure.reason
    return None


@pytest.mark.parametrize("answer", [None, True, 1, np.True_, np.ones(3, bool), (True, "fine")])
def test_an_answer_that_is_wholly_true_passes(answer):
    assert heard(answer) is None


@pytest.mark.parametrize("answer", [False, 0, np.array([False]), np.array([True, False]), [True, False]])
def test_any_no_is_heard(answer):
    assert heard(answer) == "the check fails: it returned False"


def test_text_beside_a_no_is_its_reason():
    assert heard((False, "too large")) == "the check fails: too large"


@pytest.mark.parametrize("answer", ["too large", 0.003, np.array([0.0, 2.0]), {"ok": False}])
def test_what_is_neither_true_nor_false_is_an_error(answer):
    with pytest.raises(tuner.InputError, match="neither true nor false"):
        heard(answer)


def test_assertions_that_python_skips_pass_nothing():
    Path("own.py").write_text("def never(y):\n    assert False\n")
    spec = write_kernel(parameters={"A": [1]}, check="own.py:never")
    ran = finish(start("optimize", spec, PYTHONOPTIMIZE="1"))
    assert ran.status != 0 and ("PYTHONOPTIMIZE" in ran.err or "does not hold" in ran.out + ran.err)
