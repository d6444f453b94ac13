"""The built-in kernels, emulated, pass on all the data that a finalist is checked on."""

import pytest
from emulation import on_the_cpu

from tuner.backends.registry import load_kernel
from tuner.checking.comparison import errors_of, is_right
from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.checking.tolerance import widened
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.workloads import resolve_workloads
from tuner.records.hardware import typical_hardware

HOPPER = {"KERNEL": "hopper", "HOPPER_N": 32, "STAGES": 2}


@pytest.mark.parametrize(
    ("kernel", "workload", "parameters"),
    [
        ("matmul", "24x32x320,INPUT=bfloat16,OUTPUT=bfloat16", HOPPER | {"SPLIT_K": 2}),
        ("mx_matmul", {"M": 7, "N": 20, "K": 512}, {"TILE_M": 8}),
        ("batched_gemm", {"N": 13, "DTYPE": "float64", "BATCH": 6}, {"TENSOR_CORES": True}),
    ],
)
def test_it_passes(kernel, workload, parameters):
    run = on_the_cpu(kernel, workload, parameters, sm_count=2)
    loaded = load_kernel(kernel)
    (item,) = resolve_workloads(loaded, [workload])
    data = Data(SpecProblem(loaded, item.workload, typical_hardware("sm_90")))
    datasets = Datasets(data, data.reference, data.reference_outputs)
    every = [*datasets.for_all(), *datasets.for_finalists()]
    assert len(every) > 4
    for dataset in every:
        found = run(**{b.name: b.initial for b in dataset.buffers if b.initial is not None})
        for buffer in dataset.buffers:
            if buffer.expected:
                errors = errors_of(widened(found[buffer.name], buffer.dtype), buffer.expected)
                assert is_right(errors, buffer.expected), dataset.about
