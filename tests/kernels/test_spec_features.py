"""What the built-in kernels need of the spec: `sizeof`, crossed workloads, and data made by functions."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import write_kernel

import tuner
from tuner import InputError
from tuner.backends.registry import load_kernel, problems_without_device
from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.checking.given import Given
from tuner.problem.expressions import Expression
from tuner.problem.spec.workloads import resolve_workloads
from tuner.records.dtypes import DTYPES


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


def buffers_with(body, reference=None, **spec):
    Path("make.py").write_text(f"def make(x, SIGN=1):\n    {body}\n")
    array = {"dtype": "float32", "shape": ["N"]}
    arguments = [{"name": "y", "role": "output"}, {"name": "x"}, {"name": "z", "init": "make.py:make"}]
    (problem,) = problems_without_device(
        write_kernel(arguments=[a | array for a in arguments], **spec), None, [], "90"
    )
    data = Data(problem, Given(reference=reference or (lambda x: x)))
    return Datasets(data, data.reference, data.reference_outputs).timed.buffers


def test_an_init_function_reads_an_earlier_array_but_cannot_change_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)  # Else it is tried on a tensor, which is a copy.
    _, x, z = buffers_with("return x[::-1]")
    np.testing.assert_array_equal(z.initial, x.initial[::-1])
    with pytest.raises(InputError, match="read-only"):
        buffers_with("x *= 2; return x")


def test_data_and_reference_functions_get_the_options_that_a_workload_leaves_out():
    options = {"SIGN": [-1, 1]}
    y, x, z = buffers_with("return SIGN * x", lambda x, SIGN: SIGN * x, workload_options=options)
    np.testing.assert_array_equal([y.expected.values, z.initial], [-x.initial] * 2)


def test_the_lists_of_a_workload_are_crossed():
    kernel = load_kernel(
        write_kernel(workloads=[{"N": [8, 9], "T": ["a", "b"], "weight": 2}, {"N": [9, 10]}])
    )
    found = [(*item.workload.values(), item.weight) for item in resolve_workloads(kernel)]
    assert found == [(8, "a", 2), (8, "b", 2), (9, "a", 3), (9, "b", 2), (10, "a", None)]


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"N": []}, r"workloads\[0\].N: .*at least 1"),
        ({"N": [*range(1, 102)], "T": [*range(100)]}, r"workloads\[0\]: more than the limit of 10,000"),
    ],
)
def test_an_empty_or_endless_list_of_workloads_is_refused(listed, message):
    with pytest.raises(InputError, match=message):
        resolve_workloads(load_kernel(write_kernel(workloads=[listed])))


def test_a_scalar_may_be_infinite():
    arguments = [
        {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
        {"name": "x", "dtype": "float32", "shape": ["N"]},
        {"name": "n", "dtype": "int32", "value": "N"},
        {"name": "least", "dtype": "float32", "value": float("-inf")},
    ]
    body = "EACH(i) y[i] = 2 * x[i] + (least != -__builtin_inff());"
    spec = write_kernel(
        body, signature="float* y, float* x, int n, float least", arguments=arguments, parameters={"A": [1]}
    )
    assert "-.inf" in Path(spec).read_text() and tuner.optimize(spec).results[0].counts == {"ok": 1}
