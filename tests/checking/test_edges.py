"""Faults that only ties, zeros, the ends of a range or the user's own data show."""

from pathlib import Path

import numpy as np
import pytest
from support import cli, statuses, write_kernel

import tuner
from tuner.backends.host.runtime import this_cpu
from tuner.backends.registry import load_kernel
from tuner.checking.comparison import errors_of, is_right
from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.problem.spec.problem import SpecProblem

MATH = "#include <math.h>"
N = {"name": "n", "dtype": "int32", "value": "N"}


def array(name, shape, dtype="float32", **keys):
    return {"name": name, "dtype": dtype, "shape": shape, **keys}


def output(shape, dtype="float32"):
    return array("y", shape, dtype, role="output")


def refused(spec, **options):
    result = tuner.optimize(spec, iters=1, warmup=0, **options)
    assert set(statuses(result).values()) <= {"ok", "wrong_result"}
    return {m.params["A"]: f"{m.reason}\n{m.log}" for m in result.measurements if not m.ok}


def test_a_tie_that_is_broken_the_other_way_is_refused_and_the_message_names_check(language):
    body = """EACH(i) { float* row = x + 40 * i; int best = 0;
        for (int j = 1; j < 40; ++j) if (A == 2 ? row[j] >= row[best] : row[j] > row[best]) best = j;
        y[i] = best; }"""
    spec = write_kernel(
        body, language, signature="int* y, float* x, int n", parameters={"A": [1, 2]}, workloads=[{"N": 50}],
        arguments=[output(["N"], "int32"), array("x", ["N", 40]), N], reference="return x.argmax(1)",
    )  # fmt: skip
    ((variant, why),) = refused(spec).items()
    assert variant == 2 and "only indices of equal values differ" in why and "`check`" in why


def test_a_value_is_tried_on_a_boundary_that_an_init_gives(language):
    Path("edges.py").write_text("def rising(shape, rng):\n    return sorted(rng.uniform(-1, 1, shape))\n")
    body = """EACH(i) { int below = 0;
        for (int j = 0; j < 9; ++j) below += A == 2 ? edges[j] < x[i] : edges[j] <= x[i];
        y[i] = below; }"""
    arguments = [output(["N"], "int32"), array("x", ["N"]), array("edges", [9], init="edges.py:rising"), N]
    spec = write_kernel(
        body, language, signature="int* y, float* x, float* edges, int n", arguments=arguments,
        parameters={"A": [1, 2]}, reference=None,
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_a_range_about_zero_is_tried_with_one_sign(language):
    body = """EACH(i) { float most = A == 2 ? 0 : -9;
        for (int j = 0; j < 90; ++j) most = fmaxf(most, x[90 * i + j]);
        y[i] = most; }"""
    spec = write_kernel(
        body, language, preamble=MATH, parameters={"A": [1, 2]}, workloads=[{"N": 50}],
        arguments=[output(["N"]), array("x", ["N", 90], range=[-8, 8]), N], reference="return x.max(1)",
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_a_step_at_zero_is_tried_at_zero(language):
    spec = write_kernel("EACH(i) y[i] = A == 2 ? x[i] >= 0 : x[i] > 0;", language,
                        parameters={"A": [1, 2]}, reference="return (x > 0) * 1.0")  # fmt: skip
    assert set(refused(spec)) == {2}


def test_a_misplaced_and_a_lost_epsilon_show_at_the_end_of_a_range(language):
    body = "EACH(i) y[i] = 1 / (A == 2 ? sqrtf(x[i] + 1e-8f) : sqrtf(x[i]) + (A == 3 ? 0 : 1e-8f));"
    spec = write_kernel(
        body, language, preamble=MATH, parameters={"A": [1, 2, 3]},
        arguments=[output(["N"]), array("x", ["N"], range=[0, 1]), N],
        reference="return 1 / (np.sqrt(x.astype(float)) + 1e-8)",
    )  # fmt: skip
    found = refused(spec)
    assert set(found) == {2, 3} and "range" in found[3]


def test_integers_reach_the_last_value_of_their_range(language):
    spec = write_kernel(
        "EACH(i) y[i] = A == 2 && x[i] == 999999 ? 0 : x[i];", language, signature="int* y, int* x, int n",
        arguments=[output(["N"], "int32"), array("x", ["N"], "int32", range=[0, 10**6]), N],
        parameters={"A": [1, 2]}, reference="return x",
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_an_output_must_saturate(language):
    body = "EACH(i) { float v = rintf(x[i] / 4); y[i] = (int)(A == 2 ? v : fminf(fmaxf(v, -128), 127)); }"
    spec = write_kernel(
        body, language, preamble=MATH, signature="signed char* y, float* x, int n", parameters={"A": [1, 2]},
        arguments=[output(["N"], "int8"), array("x", ["N"]), N],
        reference="return np.clip(np.rint(x / 4), -128, 127)",
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_a_norm_of_a_million_values_must_have_its_last_hundred():
    body = """float parts[256] = {}, total = 0;
        for (int i = 0; i < n - 100 * (A == 2); ++i) parts[i % 256] += x[i] * x[i];
        for (float part : parts) total += part;
        *y = sqrtf(total); spin_us(A == 1 ? 900 : 100);"""
    spec = write_kernel(
        body, preamble=MATH, parameters={"A": [1, 2]}, arguments=[output([1]), array("x", ["N"]), N],
        workloads=[{"N": 10**6}], constraints=["N == 1000000"],
        reference="return np.linalg.norm(x.astype(float))",
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_a_prefix_sum_in_order_passes_the_finalists_data_too():
    kernel = load_kernel(write_kernel(reference="return np.cumsum(x, dtype=float)"))
    data = Data(SpecProblem(kernel, {"N": 1 << 22}, this_cpu()))
    datasets = Datasets(data, data.reference, data.reference_outputs).for_finalists()
    assert datasets
    for dataset in datasets:
        y, x = dataset.buffers
        assert is_right(errors_of(np.cumsum(x.initial), y.expected), y.expected), dataset.about


def test_a_gather_is_not_taken_for_a_long_sum():
    body = """EACH(i) { float total = 0;
        for (int j = 0; j < 4; ++j) { float v = x[(i * 4 + j) * 97]; total += A == 2 ? (_Float16)v : v; }
        y[i] = total; }"""
    spec = write_kernel(
        body, parameters={"A": [1, 2]}, arguments=[output(["N"]), array("x", [2, "N * 194"]), N],
        workloads=[{"N": 600}], reference="return x.ravel()[::97].reshape(-1, 4).sum(1, dtype=float)",
    )  # fmt: skip
    assert set(refused(spec)) == {2}


def test_nan_in_the_expected_result_gets_a_warning_and_excuses_nothing_else():
    spec = write_kernel("EACH(i) y[i] = sqrtf(x[i]) * (A == 2 ? 1.001f : 1);", preamble=MATH,
                        parameters={"A": [1, 2]}, reference="return np.sqrt(x.astype(float))")  # fmt: skip
    result = tuner.optimize(spec)
    assert statuses(result) == {1: "ok", 2: "wrong_result"}
    assert "NaN" in result.best.warnings[0] and "`range`" in result.best.warnings[0]


@pytest.mark.parametrize("reference", ["return np.rint(x.astype(float) * 1.1)", None])
def test_a_tie_in_rounding_sixteen_bits_may_fall_either_way(reference):
    body = "EACH(i) y[i] = A == 1 ? rintf(x[i] * 1.1f) : A == 2 ? roundf(x[i] * 1.1f) : floorf(x[i] * 1.1f);"
    spec = write_kernel(
        body, preamble=MATH, signature="int* y, _Float16* x, int n", parameters={"A": [1, 2, 3]},
        arguments=[output(["N"], "int32"), array("x", ["N"], "float16", range=[0, 50]), N],
        workloads=[{"N": 20_000}], reference=reference,
    )  # fmt: skip
    assert set(refused(spec)) == {3}


def test_a_permutation_is_called_one():
    spec = write_kernel("EACH(i) y[A == 2 ? n - 1 - i : i] = 2 * x[i];", parameters={"A": [1, 2]})
    assert "permutation" in refused(spec)[2]


def test_a_reference_may_leave_an_output_to_the_check():
    spec = write_kernel(
        "EACH(i) y[i] = 2 * x[i] + (A == 3); *some = A == 4 ? n : A;",
        signature="float* y, float* x, int n, int* some",
        arguments=[output(["N"]), array("x", ["N"]), N, array("some", [1], "int32", role="output")],
        constraints=["N == 1000"],
    )
    assert set(refused(spec, check=lambda some, n: some < n)) == {3, 4}


def test_a_default_that_leaves_a_border_puts_the_spec_in_doubt():
    body = "EACH(i) if (A == 2 || (i > 0 && i < n - 1)) y[i] = 2 * x[i];"
    told = " ".join(
        cli("optimize", write_kernel(body, parameters={"A": [1, 2]}, default={"A": 1})).out.split()
    )
    assert "the default was refused" in told and "border" in told and "inout" in told


def test_the_summary_names_the_configuration_that_stands_in_for_a_reference():
    spec = write_kernel(reference=None, parameters={"A": [1, 2]}, default={"A": 2})
    (line,) = (line for line in cli("optimize", spec).out.splitlines() if "no reference" in line)
    assert "A=2" in line


def test_the_users_datasets_come_beside_the_generated_ones():
    Path("data.py").write_text("import numpy as np\ndef magic(N):\n    return {'x': np.full(N, 42.0)}\n")
    body = "EACH(i) y[i] = A == 2 && x[i] == 42 && x[0] == 42 ? 0 : A == 3 && x[i] == 0 ? 1 : 2 * x[i];"
    found = refused(write_kernel(body, parameters={"A": [1, 2, 3]}, datasets=["data.py:magic"]))
    assert set(found) == {2, 3} and "the data of magic" in found[2]


@pytest.mark.parametrize(
    ("returned", "words"),
    [("[1]", "must return a dict"), ("{'xx': 1}", "unknown input 'xx'"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_faulty_dataset_is_named(returned, words):
    Path("data.py").write_text(f"def magic():\n    return {returned}\n")
    ran = cli("optimize", write_kernel(parameters={"A": [1]}, datasets=["data.py:magic"]))
    assert ran.status == 2 and words in ran.err
