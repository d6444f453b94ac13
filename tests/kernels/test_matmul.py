from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tuner.options import Options
from tuner.problem.kernel import load_kernel
from tuner.problem.workloads import resolve_workloads
from tuner.session import open_devices

EVERY_FEATURE = Path(__file__).with_name("every_feature.conf")


def spread(space, count, seed):
    """So many configurations of each of the kernels."""
    kinds = defaultdict(list)
    for row in space.sample(np.random.default_rng(seed), 10_000):
        configuration = space.configuration(row)
        kinds[configuration["KERNEL"]].append(configuration)
    return [c for kind, own in kinds.items() for c in own[: count * (4 if kind == "hopper" else 1)]]


@pytest.mark.gpu
def test_every_kernel_is_right_in_every_layout_and_type():
    shapes = [
        "1x1000x520",
        "3x136x4104,TRANSPOSE_B=true,INPUT=bfloat16,OUTPUT=bfloat16",
        "4x2008x77,OUTPUT=float16",
        "2500x3000x200",
        "2504x2200x104,TRANSPOSE_A=true,OUTPUT=float16",
        "333x1004x1032,TRANSPOSE_B=true,INPUT=bfloat16",
        "200x88x456,TRANSPOSE_A=true,TRANSPOSE_B=true,INPUT=bfloat16,OUTPUT=bfloat16",
        "131x67x99,TRANSPOSE_A=true,TRANSPOSE_B=true",
    ]
    kernel = load_kernel("matmul", EVERY_FEATURE)
    with ExitStack() as stack:
        workloads = [weighted.workload for weighted in resolve_workloads(kernel, shapes)]
        devices = open_devices(stack, kernel, workloads, Options(timeout_s=2))
        builds = [
            (device, configuration, device.build(configuration))
            for seed, device in enumerate(devices)
            for configuration in spread(device.subject.space, 5, seed)
        ]
        failures = []
        for device, configuration, build in builds:
            if not (m := device.measure(configuration, build.result(), 1e-6, {})).ok:
                failures.append(f"{device.subject.workload} {configuration}: {m.reason}")
                assert len(failures) < 8, "\n".join(failures)
    assert not failures, "\n".join(failures)
    assert {configuration["KERNEL"] for _, configuration, _ in builds} >= {"tile", "gemv"}
