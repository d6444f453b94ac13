import random
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from emulation import on_the_cpu
from support import cli

from tuner.backends.registry import load_kernel, problems_without_device
from tuner.problem.spec.workloads import resolve_workloads
from tuner.run.options import Options
from tuner.run.session import open_devices
from tuner.search.estimate import Estimate

EVERY_FEATURE = Path(__file__).with_name("every_feature.conf")
SWAPPED = {"HOPPER_M": 128, "HOPPER_N": 64, "SWAP": True, "CONSUMERS": "single"}


def spread(space, count, seed):
    """So many configurations of each kernel, with each way to load and to split K."""
    kinds = defaultdict(list)
    for row in space.sample(np.random.default_rng(seed), 10_000):
        configuration = space.configuration(row)
        names = "KERNEL", "TMA_LOAD", "SPLIT_K", "ATOMIC_SPLIT", "WORKSPACE_SPLIT", "TAIL_SPLIT", "SWAP"
        names += ("STREAM_K",)
        kinds[*map(configuration.get, names)].append(configuration)
    return [c for own in kinds.values() for c in own[:count]]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_the_wide_space_has_something_for_any_shape_and_an_estimate_of_all(arch):
    source = random.Random(arch)

    def shape():
        sizes = [
            max(int(2 ** source.uniform(0, 14)) // unit, 1) * unit for unit in source.choices([1, 64], k=3)
        ]
        options = f"TRANSPOSE_B={source.random() < 0.5},OUTPUT={source.choice(['float32', 'bfloat16'])}"
        return "x".join(map(str, sizes)) + "," + options

    for problem in problems_without_device("matmul", Path("wide"), [shape() for _ in range(8)], arch):
        space = problem.space
        kinds = {*space.columns["KERNEL"][1][np.unique(space.grid()[:, space.columns["KERNEL"][0]])]}
        assert "tile" in kinds and ("hopper" in kinds) == (arch == "sm_90"), problem.workload
        rows = space.sample(np.random.default_rng(0), 2000)
        assert (sum(space.evaluate(estimate, rows) > 0 for estimate in space.estimates) == 1).all()


def test_the_estimates_favourite_compiles_with_no_spills():
    (problem,) = problems_without_device("matmul", Path("wide"), ["200x5000x3000,TRANSPOSE_B=true"], "sm_90")
    leader = problem.space.configuration(
        Estimate.of_space(problem.space, np.random.default_rng(0)).leaders[0]
    )
    Path("space.conf").write_text("\n".join(f"{name} {value}" for name, value in leader.items()))
    flags = "--conf=space.conf", "--shape=200x5000x3000,TRANSPOSE_B=true", "--json"
    (build,) = cli("compile", *flags).json["builds"]
    assert (leader["KERNEL"], build["status"], build["spill_bytes"]) == ("hopper", "ok", 0)


@pytest.mark.parametrize(
    ("arch", "shape", "conf"),
    [
        ("sm_80", "64x64x64,TRANSPOSE_A=true", "tile 32 32 32\nschedule persistent\nsplit_k 2"),
        ("sm_100", "64x64x32,INPUT=bfloat16,OUTPUT=bfloat16", "tile 32 32 32\nschedule resident"),
        ("sm_120", "1x64x64,TRANSPOSE_B=true,OUTPUT=float16", "kernel gemv\noverlap true"),
        ("sm_90", "1x64x64", "kernel gemv"),
        ("sm_90", "512x512x512,OUTPUT=float16", "kernel hopper\nconsumers pingpong\nstore_buffers 2"),
        ("sm_90", "512x512x512,TRANSPOSE_B=true", "kernel hopper\nsplit_k 3\ncluster 2 1"),
        ("sm_90", "256x256x8192", "kernel hopper\natomic_split true\nstore_buffers 2"),
        ("sm_90", "131x67x99", "kernel hopper\ntma_load false"),
    ],
)
def test_the_kernels_compile(arch, shape, conf):
    Path("space.conf").write_text(conf)
    (build,) = cli("compile", "--conf=space.conf", "--arch", arch, "--shape", shape, "--json").json["builds"]
    assert build["status"] == "ok", build["reason"]


def test_nvcc_builds_the_hopper_kernel_too():
    Path("space.conf").write_text("kernel hopper")
    assert cli("compile", "--conf=space.conf", "--backend=nvcc", "--json").json["counts"] == {"ok": 1}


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
        "77x333x264,TRANSPOSE_B=true,OUTPUT=bfloat16",
        "201x1003x1001",
        "2161x2936x328,TRANSPOSE_B=true,OUTPUT=bfloat16",
    ]
    kernel = load_kernel("matmul", EVERY_FEATURE)
    with ExitStack() as stack:
        workloads = [weighted.workload for weighted in resolve_workloads(kernel, shapes)]
        devices = open_devices(stack, kernel, workloads, Options(timeout_s=2))
        builds = [
            (device, configuration, device.build(configuration))
            for seed, device in enumerate(devices)
            for configuration in spread(device.subject.space, 3, seed)
        ]
        failures = []
        for device, configuration, build in builds:
            if not (m := device.measure(configuration, build.result(), 1e-6, {})).ok:
                failures.append(f"{device.subject.workload} {configuration}: {m.reason}")
                assert len(failures) < 8, "\n".join(failures)
    assert not failures, "\n".join(failures)
    assert {configuration["KERNEL"] for _, configuration, _ in builds} >= {"tile", "gemv"}


@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ("70x40x200,TRANSPOSE_B=true", {"HOPPER_M": 64, "CONSUMERS": "single", "SPLIT_K": 2, "CLUSTER_N": 2}),
        ("136x40x136,TRANSPOSE_A=true", {"HOPPER_M": 128, "STORE_BUFFERS": 2}),
        ("20x200x72,OUTPUT=bfloat16", {"HOPPER_M": 8, "HOPPER_N": 192, "SWAP": True, "REUSE_RING": True}),
        ("130x48x72,TRANSPOSE_B=true,OUTPUT=bfloat16", {"HOPPER_N": 24, "REUSE_RING": True, "PREFETCH": 2}),
        ("70x24x200,OUTPUT=bfloat16", {"HOPPER_M": 96, "WORKSPACE_SPLIT": True}),
        ("100x40x136,TRANSPOSE_B=true", {"HOPPER_M": 80, "HOPPER_N": 48, "STORE_BUFFERS": 1}),
        (
            "24x132x136,TRANSPOSE_B=true",
            {"HOPPER_M": 24, "HOPPER_N": 64, "SWAP": True, "CONSUMERS": "single"}
            | {"SPLIT_K": 2, "TAIL_SPLIT": True, "REUSE_RING": True, "STORE_BUFFERS": 1},
        ),
        ("170x64x72,OUTPUT=bfloat16", {**SWAPPED, "FIT_WIDTH": True, "STORE_BUFFERS": 2}),
        ("70x64x136", {**SWAPPED, "FIT_WIDTH": True, "SPLIT_K": 2}),
        (
            "64x296x72,TRANSPOSE_B=true",
            {"HOPPER_N": 192, "FIT_WIDTH": True, "CLUSTER_M": 2, "REUSE_RING": True},
        ),
        (
            "150x176x200,TRANSPOSE_B=true",
            {"HOPPER_M": 32, "HOPPER_N": 192, "CONSUMERS": "single", "STREAM_K": True},
        ),
        ("300x64x200,OUTPUT=bfloat16", {**SWAPPED, "FIT_WIDTH": True, "STREAM_K": True, "REUSE_RING": True}),
    ],
)
def test_the_hopper_kernel_is_right_on_the_cpu(shape, parameters):
    """It is right on a GPU too, so this also shows that wgmma and the copy engine are emulated rightly."""
    parameters = {"KERNEL": "hopper", "HOPPER_N": 32, "STAGES": 2, **parameters}
    multiply = on_the_cpu("matmul", f"{shape},INPUT=bfloat16", parameters, sm_count=2)
    (m, n, k), random = map(int, shape.split(",")[0].split("x")), np.random.default_rng(0)
    a, b = random.integers(-8, 9, (m, k)), random.integers(-8, 9, (k, n))
    found = multiply(a=a.T if "TRANSPOSE_A" in shape else a, b=b.T if "TRANSPOSE_B" in shape else b)
    np.testing.assert_array_equal(found["c"], (a @ b).astype(np.float32).astype(found["c"].dtype))


def test_a_table_from_before_a_parameter_was_added_replays_with_its_default():
    Path("space.conf").write_text("kernel gemv\ngemv_threads 64 128")
    columns = "KERNEL,GEMV_THREADS,GEMV_LANES,GEMV_UNROLL,OVERLAP,time_ms,status"
    Path("old.csv").write_text(f"{columns}\ngemv,64,4,8,false,2,ok\ngemv,128,4,8,false,1,ok")
    ran = cli("optimize", "--conf=space.conf", "--shape=1x64x64", "--replay=old.csv", "--json")
    assert ran.first["best"]["params"].items() >= {("GEMV_THREADS", 128), ("STREAM_B", False)}
