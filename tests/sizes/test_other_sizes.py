"""An export hands out a configuration only at sizes where it is known to be right."""

import json
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from exported import imported
from function_support import spend_us
from support import DATABASE, cli, write_kernel

import tuner

DROPS_TAIL = "for (int i = 0; i < n / A * A; ++i) y[i] = 2 * x[i]; spin_us(80 / A);"


def served(name="twice", *flags, **sizes):
    """The parameters for these sizes; None if the call is refused."""
    ran = cli("export", "--format=python", "-o", "python", *flags)
    assert ran.status == 0, ran.err
    package = imported(f"{name}_tuned")
    try:
        return package.select(0, **sizes).constants
    except package.Refused:
        return None


@pytest.mark.parametrize("reference", ["return 2 * x", None])
def test_a_winner_that_drops_a_tail_serves_its_own_size_and_the_next_best_the_rest(reference):
    spec = write_kernel(DROPS_TAIL, parameters={"A": [1, 8]}, default={"A": 1}, reference=reference)
    ran = cli("optimize", spec)
    assert "serves the winner only at N=1000: at N=" in ran.out and "A=1 serves the other sizes" in ran.out
    assert [served(N=1000), served(N=1001), served(N=8)] == [{"A": 8}, {"A": 1}, {"A": 1}]
    assert served("twice", "--max-variants=1", N=1001) is None


def test_a_constraint_says_which_sizes_are_meant_and_has_them_checked_again():
    keys = {"parameters": {"A": [4, 8]}}
    assert "other calls are refused" in cli("optimize", write_kernel(DROPS_TAIL, **keys)).out
    assert served(N=2000) is None
    again = cli("optimize", write_kernel(DROPS_TAIL, constraints=["N % A == 0"], **keys))
    assert "(0 measured now)" in again.out and "also right at other values of N" in again.out
    assert [served(N=2000), served(N=2001)] == [{"A": 8}, None]


@pytest.mark.parametrize(
    "fault",
    [
        "for (int i = 0; i < (n + 7) / 8 * 8; ++i) y[i] = 2 * x[i];",
        "for (int i = 0; i < n && i < 1024; ++i) y[i] = 2 * x[i];",
        "if (n == 1) ABORT(); EACH(i) y[i] = 2 * x[i];",
    ],
)
def test_an_overrun_a_fixed_limit_and_a_crash_show(fault):
    body = f"if (A == 1) {{ {fault} }} else EACH(i) y[i] = 2 * x[i]; spin_us(10 * A);"
    tuner.optimize(write_kernel(body, parameters={"A": [1, 2]}))
    assert [served(N=1000), served(N=1030)] == [{"A": 1}, {"A": 2}]


def test_a_configuration_that_is_wrong_on_one_workload_serves_only_those_that_it_passed():
    spec = write_kernel("EACH(i) y[i] = 2 * x[i] + (A == 1 && n == 500); spin_us(10 * A);")
    tuner.optimize(spec, workloads=["N=500", "N=1000"])
    assert [served(N=n)["A"] for n in (500, 999, 1000)] == [2, 2, 1]


def test_each_variable_of_a_function_is_judged_by_itself():
    def summed(x, V):
        spend_us(10 + 10 * V)
        return x.sum(1) if V else x[:, : x.shape[1] // 4 * 4].sum(1)

    def inputs(ROWS, WIDTH, HEADS, rng):
        assert HEADS == 2, "only two heads can be made"
        return {"x": rng.standard_normal((ROWS, WIDTH))}

    sizes = {"ROWS": 100, "WIDTH": 64, "HEADS": 2}
    keys = {"inputs": inputs, "reference": lambda x: x.sum(1), "workloads": sizes, "jobs": 1}
    tuner.optimize(summed, parameters={"V": [0, 1]}, **keys)
    assert served("summed", **sizes | {"ROWS": 7}) == {"V": 0}
    assert served("summed", **sizes | {"WIDTH": 65}) == {"V": 1}
    assert served("summed", **sizes | {"HEADS": 3}) is None


def test_the_callers_own_arrays_are_cut_or_repeated_for_other_sizes():
    tuner.optimize(write_kernel(), inputs={"x": np.arange(1000, dtype=np.float32)})
    assert served(N=77)


def test_a_study_from_before_this_check_serves_its_own_size_until_it_is_run_again():
    spec = write_kernel()
    tuner.optimize(spec)
    with sqlite3.connect(DATABASE) as database:
        database.execute("DELETE FROM study_user_attributes WHERE key = 'other_sizes'")
    assert served(N=1000) and not served(N=1001)
    assert "were not checked at other sizes" in cli("export", "--format=json", "-o", "json").err
    assert not tuner.optimize(spec).results[0].measured_now and served(N=1001)
    cli("export", "--format=json", "-o", "json")
    assert json.loads(Path("json/table.json").read_text())["entries"][0]["may_differ"] == ["N"]


ZEROES_TAIL = "EACH(i) y[i] = i < n / A * A ? 2 * x[i] : 0; spin_us(80 / A);"


@pytest.mark.parametrize(
    "keys",
    [
        {"reference": None},
        {"constraints": ["N >= 64", "N <= 1000"]},
        {"reference": "return 2 * x.reshape(-1, 8).reshape(-1)"},
    ],
)
def test_neither_a_missing_or_choosy_reference_nor_bounds_let_a_fault_through(keys):
    tuner.optimize(write_kernel(ZEROES_TAIL, parameters={"A": [1, 8]}, **keys))
    assert served(N=1000) == {"A": 8} and served(N=999) in ({"A": 1}, None) and served(N=512)


def test_sizes_that_a_constraint_makes_equal_change_together():
    tuner.optimize(write_kernel(workloads=[{"N": 64, "M": 64}], constraints=["M == N"]))
    assert served(N=100, M=100) and not served(N=100, M=64)
