"""Recordings of the built-in kernels with made-up times, so that no test waits for a GPU to record again."""

import json
from pathlib import Path

import numpy as np

from tuner.backends.registry import problems_without_device
from tuner.records.codecs import hardware_to_json
from tuner.records.hardware import Hardware
from tuner.records.measurement import Measurement
from tuner.records.values import names_in
from tuner.replay.recordings import with_workload
from tuner.replay.table import write_csv
from tuner.system import shipped

H200 = Hardware("NVIDIA H200", 90, 132, 1024, 227 << 10, 60 << 20, "580")


def write_recording(path, kernel, conf=None, workloads=(), *, each=None, l2="warm"):
    """All of each workload's space, or a sample of `each` configurations."""
    problems, random, rows = (
        problems_without_device(kernel, conf, workloads, "sm_90"),
        np.random.default_rng(0),
        [],
    )
    for problem in problems:
        for row in problem.space.sample(random, each) if each else problem.space.grid():
            measured = Measurement(
                problem.space.configuration(row), "ok", round(random.uniform(0.02, 0.08), 5)
            )
            rows.append(with_workload(measured, problem.variables) if len(problems) > 1 else measured)
    path.with_suffix(".csv").write_text(write_csv(rows, names_in(row.params for row in rows), replayed=False))
    about = {
        "format": 1,
        "kernel": problems[0].kernel.name,
        "workloads": [problem.workload for problem in problems],
        "device": hardware_to_json(H200),
        "toolchain": "made up",
        "timing": f"5 warm-ups, adaptive samples, {l2} L2",
        "identity": problems[0].kernel.identity(),
    }
    path.with_suffix(".json").write_text(json.dumps(about))


def write_recordings(folder):
    write_recording(folder / "matmul_root", "matmul")
    write_recording(folder / "matmul_sample", "matmul", shipped.ROOT / "tests/sample_space.conf")
    write_recording(folder / "matmul_wide", "matmul", Path("wide"), each=500)
    for name in ("histogram", "batched_gemm", "mx_matmul"):
        write_recording(folder / f"{name}_all", name, each=4, l2="cold")
