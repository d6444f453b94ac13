"""A function is judged by what it returns and by what it changes."""

import os
import time
from dataclasses import dataclass

import numpy as np
import pytest
from function_support import reasons, spend_us, tune, verdicts

import tuner

OK = "ok"
WRONG = "wrong_result"


def vector(rng):
    return {"x": rng.standard_normal(4096, np.float32)}


@pytest.mark.parametrize("with_reference", [True, False])
def test_padding_and_partial_sums_need_no_description(with_reference):
    def inputs(TOKENS, rng):
        return {"table": rng.standard_normal((500, 64), np.float32), "ids": rng.integers(0, 500, TOKENS)}

    def pooled(table, ids, TILE, DROP_TAIL):
        spend_us(TILE if DROP_TAIL else 1000 + abs(TILE - 64))
        ids = ids[: len(ids) // TILE * TILE] if DROP_TAIL else ids
        padded = np.pad(ids, (0, -len(ids) % TILE), constant_values=-1).reshape(-1, TILE)
        return (table[padded] * (padded >= 0)[..., None]).sum(1).sum(0)

    result = tuner.optimize(
        pooled,
        parameters={"TILE": [16, 64, 256], "DROP_TAIL": [False, True]},
        inputs=inputs,
        workloads={"TOKENS": [1000, 5003]},
        reference=(lambda table, ids: table[ids].astype(np.float64).sum(0)) if with_reference else None,
    )
    assert [study.workload for study in result.results] == [{"TOKENS": 1000}, {"TOKENS": 5003}]
    for study in result.results:
        assert study.counts == {OK: 3, WRONG: 3}
        assert all(m.ok != m.params["DROP_TAIL"] for m in study.measurements)
        assert study.best.params == {"TILE": 64, "DROP_TAIL": False} and study.best.confirmed


def test_every_part_of_a_result_counts():
    @dataclass
    class Pair:
        total: float
        label: str

    def parts(x, V):
        pair = Pair(float(x.sum()) + (V == 1), "sum" if V != 2 else "sun")
        table = {"largest": int(x.argmax()) + (V == 3), "list": [1.5] * 20 + [V == 4]}
        twice = 2 * x[: None if V != 5 else -1]
        return (twice, pair, table, None)[: 2 if V == 6 else None]

    found = reasons(tune(parts, range(8), inputs=vector))
    assert found[0] == found[7] == ""
    named = [
        "result[1].total",
        "result[1].label",
        "['largest']",
        "['list']",
        "shape [4095]",
        "gives no result[2]",
    ]
    for value, words in enumerate(named, 1):
        assert words in found[value]


def test_inputs_are_restored_and_keep_their_strides_and_aliasing():
    whole = np.arange(512, dtype=np.float32).reshape(16, 32)
    inputs = {"whole": whole, "columns": whole[:, ::2].T, "steps": []}

    def update(whole, columns, steps, V):
        assert columns.strides == (8, 128) and np.shares_memory(whole, columns) and whole[1, 0] == 32
        assert not steps
        steps.append(1.0 + (V == 3))
        columns += 1 + (V == 1)
        whole[0, 1] += V == 2

    assert verdicts(tune(update, range(5), inputs=inputs)) == {0: OK, 1: WRONG, 2: WRONG, 3: WRONG, 4: OK}
    assert whole.sum() == 511 * 256 and inputs["steps"] == []


def test_an_input_that_the_reference_takes_must_stay_and_any_other_is_scratch():
    def inputs(rng):
        return vector(rng) | {"scratch": np.zeros(8)}

    def twice(x, scratch, V):
        scratch[:] = V + 1
        result = 2 * x
        x[7] += V == 1
        return result

    result = tune(twice, inputs=inputs, reference=lambda x: 2 * x)
    assert reasons(result) == {0: "", 1: "it alters the input x, which the reference does not", 2: ""}


@pytest.mark.parametrize("reference", [None, lambda x: 2 * x, lambda x: {"out": 2 * x}])
def test_an_output_that_holds_the_right_result_already_vouches_for_nobody(reference):
    def twice(x, out, V):
        count = len(x) - (V == 1)
        out[:count] = 2 * x[:count]

    x = np.linspace(1, 2, 300, dtype=np.float32)
    result = tune(twice, inputs={"x": x, "out": 2 * x}, reference=reference)
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK} and "out is not written" in reasons(result)[1]


def test_an_output_of_zeros_may_be_added_to():
    def twice(x, out, V):
        out[:] = out + 2 * x if V else 2 * x

    result = tune(twice, inputs={"x": np.ones(64), "out": np.zeros(64)})
    assert set(verdicts(result).values()) == {OK}


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("is_kept", [False, True])
def test_memory_that_an_earlier_call_has_filled_vouches_for_nobody(size, is_kept):
    buffer = np.zeros(size)
    constant = np.ones(3)

    def twice(x, V):
        out = buffer if is_kept else np.empty(size)
        np.multiply(x[V % 2 :], 2 * constant[0], out=out[V % 2 :])
        return out, constant

    result = tune(twice, inputs=lambda: {"x": np.ones(size)})
    assert verdicts(result) == {0: OK, 1: WRONG, 2: OK}


def test_a_default_that_leaves_part_of_its_result_unwritten_stands_in_for_nothing():
    def twice(x, V):
        out = np.empty_like(x)
        out[1 - V :] = 2 * x[1 - V :]
        return out

    result = tune(twice, (0, 1), inputs=vector)
    assert result.best is None and "1 of 4,096 values are left" in reasons(result)[0]


def test_a_check_takes_the_result_the_inputs_and_their_earlier_values():
    def sort(x, V):
        x.sort()
        x[0] += V == 1
        return {"middle": x[len(x) // 2 + (V == 2)]}

    def check(x, x_before, middle, result, V):
        assert (x == np.sort(x_before)).all(), "not sorted"
        return middle == result["middle"] == x[len(x) // 2]

    found = reasons(tune(sort, inputs=vector, check=check))
    assert found[0] == "" and "not sorted" in found[1] and "returned False" in found[2]


def test_a_tolerance_admits_a_rougher_configuration():
    def twice(x, V):
        return (2 + V / 100) * x

    assert verdicts(tune(twice, inputs=vector, tolerance={"rtol": 0.006})) == {0: OK, 1: OK, 2: WRONG}


@pytest.mark.parametrize("default", [0, 1])
def test_only_the_default_says_how_coarsely_a_function_may_round_inside(default):
    def inputs(rng):
        return {
            "a": rng.standard_normal((64, 256), np.float32),
            "b": rng.standard_normal((256, 64), np.float32),
        }

    def product(a, b, V):
        if V:  # As TF32 does.
            a, b = ((array.view(np.int32) & -(1 << 13)).view(np.float32) for array in (a, b))
        return a[:, V // 2 :] @ b[V // 2 :]

    result = tune(product, inputs=inputs, reference=lambda a, b: a.astype(float) @ b, default={"V": default})
    assert verdicts(result) == {0: OK, 1: OK if default else WRONG, 2: WRONG}


def test_a_sum_that_cancels_is_allowed_the_error_of_its_terms():
    def total(x, V):
        return (x if V else x[::-1]).cumsum()[-1]

    def inputs(rng):
        half = rng.standard_normal(2000, np.float32)
        return {"x": rng.permutation(np.concatenate([half, -half]))}

    assert verdicts(tune(total, (0, 1), inputs=inputs, reference=lambda x: 0.0 + x.sum(dtype=float))) == {
        0: OK,
        1: OK,
    }


def test_a_rare_fault_shows_among_the_finalists():
    calls = []

    def twice(x, V):
        spend_us(1000 - 10 * V)
        calls.append(V)
        return 2 * x + (V == 1 and calls[-3:] == [1] * 3 and 0 in calls[calls.index(1) :])

    result = tune(twice, (1, 0), inputs=vector, reference=lambda x: 2 * x)
    assert verdicts(result) == {0: OK, 1: WRONG} and result.best.params == {"V": 0}


def test_a_crash_a_hang_and_an_exception_are_results():
    def troubled(x, V):
        if V == 1:
            os.abort()
        if V == 2:
            time.sleep(60)
        if V == 3:
            raise ValueError("the tile does not fit")
        if V == 4:
            raise SystemExit(3)
        return 2 * x

    result = tune(troubled, range(6), inputs=vector, timeout_s=1)
    assert verdicts(result) == {0: OK, 1: "crash", 2: "timeout", 3: "launch_error", 4: "launch_error", 5: OK}
    assert "SIGABRT" in reasons(result)[1]
    assert reasons(result)[3].startswith("ValueError at test_judging.py:")
    assert reasons(result)[3].endswith("the tile does not fit")


@pytest.mark.parametrize("reference", [None, lambda x: 2 * x])
def test_a_default_that_crashes_is_needed_only_without_a_reference(reference):
    result = tune(lambda x, V: 2 * x if V else os.abort(), (0, 1), inputs=vector, reference=reference)
    assert verdicts(result) == ({0: "crash", 1: OK} if reference else {0: "crash"})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kernel": lambda x, W: x}, "asks for 'W', which nothing gives"),
        ({"kernel": lambda x, v=1: x}, "does not take the parameter 'V'; did you mean 'v'"),
        ({"kernel": lambda x, V: None}, "nothing to compare"),
        ({"inputs": lambda: 1 / 0}, "inputs: ZeroDivisionError at test_judging.py"),
        ({"inputs": lambda: os.abort()}, "making its inputs ended with SIGABRT"),
        ({"inputs": lambda N: {}}, "asks for 'N'"),
        ({"inputs": lambda: [1]}, "expected a dict of the arguments by name, not list"),
        ({"inputs": [1]}, "expected a function or a dict"),
        ({"inputs": {"x": 1, "V": 2}}, "V is both"),
        ({"inputs": {"x": (n for n in ())}}, "cannot be sent to the measuring process"),
        ({"reference": lambda x: x.nothing}, "reference: AttributeError"),
        ({"check": lambda x: x.nothing}, "check: AttributeError"),
        ({"constraints": "W > 1"}, "unknown name 'W'"),
        ({"parameters": None}, "nothing to tune"),
        ({"sanitize": True}, "compute-sanitizer before `tuner run`"),
        ({"kernel": "matmul"}, "parameters= is for a function"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    usual = {"kernel": lambda x, V: x + 1, "parameters": {"V": [0, 1]}, "inputs": vector, "jobs": 1}
    with pytest.raises(tuner.InputError, match=message):
        tuner.optimize(**usual | keywords)
