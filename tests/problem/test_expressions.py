import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner import InputError
from tuner.problem.expressions import FUNCTIONS, Expression
from tuner.problem.expressions.approximation import as_floats

OPERATORS = ["+", "-", "*", "//", "%", "<", "==", ">=", "and", "or", "&"]
expressions = st.recursive(
    st.sampled_from(["A", "B", "0", "3", "True"]),
    lambda part: (
        st.builds("({} {} {})".format, part, st.sampled_from(OPERATORS), part)
        | st.builds("({} if {} else {})".format, part, part, part)
        | st.builds("({} < {} <= {})".format, part, part, part)
        | st.builds("({} not in ({}, 2))".format, part, part)
        | st.builds("min({}, {})".format, part, part)
        | st.builds("(not {})".format, part)
    ),
    max_leaves=8,
)


@given(expressions)
def test_one_row_and_whole_columns_both_agree_with_python(text):
    rows = [{"A": a, "B": b} for a, b in itertools.product([-2, 0, 3, 2**40], repeat=2)]
    columns = {name: np.array([row[name] for row in rows], dtype=object) for name in "AB"}
    expression = Expression(text, "here", "AB")
    try:
        expected = [eval(text, {}, row) for row in rows]
    except ZeroDivisionError:
        with pytest.raises(InputError, match="here: cannot evaluate"):
            expression(columns)
    else:
        assert [expression(row) for row in rows] == expected
        assert list(np.broadcast_to(expression(columns), len(rows))) == expected


@pytest.mark.parametrize(
    "text",
    ["A.__class__", "open('x')", "[1] * 9", "(lambda: 1)()", "A[0]", "f'{A}'", "9 ** 9 ** 9", "1 << 10 ** 9",
     "'x' * 10 ** 9", "'%999999999d' % 1", "min()", "gcd(1)", "1" * 10_001, "(" * 400, "min(A, key=A)", "",
     "1+" * 1999 + "1", "(" * 30 + "A" + " in (1, 2, 3))" * 30],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_code_and_huge_results_are_refused(text):
    with pytest.raises(InputError, match=r"^here"):
        Expression(text, "here", "A")({"A": 1})


def test_functions_text_and_the_device():
    values = {"T": "half", "device.sm_count": 132}
    text = "ceil_div(1000, device.sm_count) + round_up(5, 4) + gcd(12, 8) + (T == 'half')"
    assert Expression(text, "here", values)(values) == 8 + 8 + 4 + 1


def test_a_count_must_be_whole():
    with pytest.raises(InputError, match=r"'A / 2' is 1\.5 for A=3"):
        Expression("A / 2", "here", "A").count({"A": 3})


def test_threads_get_their_own_results():
    expression = Expression("A + 0 * A if A >= 0 and A == A else -1", "here", ["A"])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as threads:
            found = list(threads.map(lambda a: expression({"A": a}), range(4000)))
    finally:
        sys.setswitchinterval(interval)
    assert found == list(range(4000))


def assert_approximated(text, values):
    rows = [{"A": a, "B": b, "T": "half"} for a, b in itertools.product(values, repeat=2)]
    expression = Expression(text, "here", "ABT")
    with contextlib.suppress(InputError):
        expected = [float(expression(row)) for row in rows]
        found = expression.approximation({name: as_floats([row[name] for row in rows]) for name in "ABT"})
        np.testing.assert_allclose(np.broadcast_to(found, len(rows)), expected)
        return True


@given(expressions)
def test_the_approximation_agrees_wherever_there_is_a_value(text):
    assert_approximated(text, [-2, 0, 3, 7])


def test_the_approximation_knows_every_function_and_operator():
    calls = [
        f"{name}(A)" if name in ("abs", "int", "sqrt", "log2") else f"{name}(A, B)" for name in FUNCTIONS
    ]
    operations = [f"A {sign} B" for sign in ("/", "**", "|", "^", "<<", ">>", "!=", "<=", ">")]
    for text in [*calls, *operations, "-A + +B", "(T if A > 1 else 'x') == 'half'", "sizeof('float64') * A"]:
        assert assert_approximated(text, [1, 4, 6]), text
