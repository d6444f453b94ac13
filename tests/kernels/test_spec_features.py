"""What the built-in kernels needed of the spec: `sizeof`, and an array that is made from another."""

from pathlib import Path

import numpy as np
import pytest
from support import write_kernel

from tuner import InputError
from tuner.measure.data import Data
from tuner.problem.dtypes import DTYPES
from tuner.problem.expressions import Expression
from tuner.problem.problem import problems_without_device


def test_sizeof_knows_every_type_alone_and_in_a_column():
    size = Expression("2 * sizeof(T)", "here", "T")
    expected = [2 * dtype.itemsize for dtype in DTYPES.values()]
    assert [size({"T": name}) for name in DTYPES] == expected
    assert list(size({"T": np.array([*DTYPES], object)})) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sizeof(T, T)", "takes one type"),
        ("sizeof(1 + T)", "takes one type"),
        ("size_of(T)", "did you mean 'sizeof'"),
        ("2 * sizeof('float')", "cannot evaluate"),
    ],
)
def test_a_wrong_sizeof_is_named(text, message):
    with pytest.raises(InputError, match=message):
        Expression(text, "here", "T")({"T": "int8"})


def buffers_with(body):
    Path("make.py").write_text(f"def make(x):\n    {body}\n")
    array = {"dtype": "float32", "shape": ["N"]}
    arguments = [{"name": "y", "role": "output"}, {"name": "x"}, {"name": "z", "init": "make.py:make"}]
    (problem,) = problems_without_device(
        write_kernel(arguments=[a | array for a in arguments]), None, [], "90"
    )
    return Data(problem, None, None).buffers()


def test_an_init_function_reads_an_earlier_array_but_cannot_change_it():
    _, x, z = buffers_with("return x[::-1]")
    np.testing.assert_array_equal(z.initial, x.initial[::-1])
    with pytest.raises(InputError, match="read-only"):
        buffers_with("x *= 2; return x")
