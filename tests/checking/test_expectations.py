"""What is expected of outputs, for results worked out in NumPy in place of a kernel's."""

import ml_dtypes
import numpy as np
from support import write_kernel

from tuner.backends.host.runtime import this_cpu
from tuner.backends.registry import load_kernel
from tuner.checking.comparison import errors_of, is_right
from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.checking.given import Given
from tuner.problem.spec.problem import SpecProblem


def judge(reference, **arrays):
    """Gives a function that says whether another function of the inputs passes on all data."""
    kernel = load_kernel(write_kernel(arguments=[{"name": name, **keys} for name, keys in arrays.items()]))
    data = Data(SpecProblem(kernel, kernel.variables, this_cpu()), Given(reference=reference))
    datasets = Datasets(data, data.reference, data.reference_outputs).for_all()

    def passes(compute):
        for dataset in datasets:
            (result,) = (buffer for buffer in dataset.buffers if buffer.expected)
            inputs = {b.name: b.initial.astype(np.float32) for b in dataset.buffers if b.initial is not None}
            found = np.asarray(compute(**inputs)).astype(result.dtype)
            if not is_right(errors_of(found, result.expected), result.expected):
                return False
        return True

    return passes


def test_quantising_may_fall_either_way_at_a_tie_but_may_not_cut_off():
    def top(x):
        return np.abs(x).max(1, keepdims=True)

    passes = judge(
        lambda x: np.rint(x.astype(float) * 127 / top(x.astype(float))),
        q={"dtype": "int8", "shape": [64, 256], "role": "output"},
        x={"dtype": "bfloat16", "shape": [64, 256]},
    )
    assert passes(lambda x: np.rint(x * (127 / top(x)))) and passes(lambda x: np.rint(x / (top(x) / 127)))
    assert not passes(lambda x: np.trunc(x * (127 / top(x))))


def test_counts_of_floats_must_be_exact():
    def counts(x):
        return np.histogram(x.astype(float), 64, (-1, 1))[0]

    passes = judge(
        counts,
        y={"dtype": "int32", "shape": [64], "role": "output"},
        x={"dtype": "float32", "shape": [1 << 16]},
    )
    assert passes(counts) and not passes(lambda x: counts(np.delete(x, 77)))


def test_an_update_is_judged_by_its_change():
    passes = judge(
        lambda p, g: p.astype(float) * (1 - 1e-5) - 1e-3 * g,
        p={"dtype": "float32", "shape": [4000], "role": "inout"},
        g={"dtype": "float32", "shape": [4000]},
    )
    assert passes(lambda p, g: p - (1e-5 * p + 1e-3 * g)) and passes(lambda p, g: p * (1 - 1e-5) - 1e-3 * g)
    assert not passes(lambda p, g: p - 1e-3 * g)


def test_a_reference_that_adds_in_16_bits_does_not_condemn_a_better_kernel():
    passes = judge(
        lambda x: x.sum(0),
        y={"dtype": "bfloat16", "shape": [8], "role": "output"},
        x={"dtype": "bfloat16", "shape": [600, 8]},
    )
    assert passes(lambda x: x.sum(0)) and not passes(lambda x: x[1:].sum(0))
    assert not passes(lambda x: x.astype(ml_dtypes.bfloat16).sum(0))


def test_a_sum_within_a_range_must_have_its_tail():
    passes = judge(
        lambda x: x.sum(dtype=float),
        y={"dtype": "float32", "shape": [1], "role": "output"},
        x={"dtype": "float32", "shape": [60001], "range": [0, 1]},
    )
    assert passes(lambda x: np.cumsum(x)[-1]) and not passes(lambda x: x[:-33].sum())


def test_a_maximum_must_see_both_ends():
    passes = judge(
        lambda x: x.max(),
        y={"dtype": "float32", "shape": [1], "role": "output"},
        x={"dtype": "float32", "shape": [5003]},
    )
    assert (
        passes(lambda x: x.max()) and not passes(lambda x: x[1:].max()) and not passes(lambda x: x[:-1].max())
    )
