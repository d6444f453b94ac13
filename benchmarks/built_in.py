"""Tunes a built-in kernel against its library, and writes its recording. Needs a GPU.

python -m benchmarks.built_in NAME [DATABASE]

NAME is histogram, batched_gemm, batched_lu, batched_qr or mx_matmul. `mx_sizes` is mx_matmul on one layer,
for M from 1 to 2,048, and writes no recording. With a database, it uses the usual cache of builds, and a run
that was interrupted goes on. It then has no figure for its time.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Sequence, Set
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.common import save, timed
from benchmarks.record import write_recording
from benchmarks.ring import Ring, in_turn
from tuner.backends.registry import load_kernel
from tuner.measure.machine import Machine
from tuner.problem.spec.problem import SpecProblem
from tuner.records.peaks import DATASHEETS
from tuner.records.values import show_all
from tuner.run.options import Options
from tuner.run.results import StudyResult
from tuner.study.stored import select_studies
from tuner.system import shipped

COPY = Path(__file__).with_name("copying")
FLAGS = {
    "histogram": ["--l2=cold", "--trials=32"],
    "batched_gemm": ["--l2=cold"],
    "batched_lu": ["--l2=cold"],
    "batched_qr": ["--l2=cold"],
    "mx_matmul": ["--l2=cold", "--trials=64"],
    "mx_sizes": ["--l2=rotate", "--trials=64"]
    + [
        f"--shape={m}x7168x5120,FORMAT={format}"
        for format in ("mxfp4", "mxfp8")
        for m in (1, 8, 16, 32, 64, 128, 256, 512, 2048)
    ],
}


def row_of(study: StudyResult) -> dict[str, Any]:
    """The times are those of the final rounds, in which the winner and the library take turns."""
    best = study.best
    if not (best and best.baseline_ms):
        sys.exit(f"{study.name} has no winner or no comparison: {study.counts}")
    peaks = DATASHEETS.get(study.attributes["device"]["name"])
    gb_per_s = study.attributes["bytes"] / best.time_ms / 1e6
    return {
        **study.workload,
        "tuner_us": round(1e3 * best.time_ms, 2),
        "library_us": round(1e3 * best.baseline_ms, 2),
        "ratio": round(best.baseline_ms / best.time_ms, 3),
        "share_of_bandwidth": peaks and round(gb_per_s / peaks.gb_per_s, 3),
        "winner": show_all(best.params),
    }


def copy_us(sizes: Set[int]) -> dict[int, float]:
    """For each number of 16-byte words, the best cold time of a few kernels and the driver's own copy."""
    kernel, times = load_kernel(COPY), {}
    with Machine(kernel, Options()) as machine:
        for size in sizes:
            problem = SpecProblem(kernel, {"WORDS": size}, machine.hardware)
            with Ring(machine, problem) as ring:
                ways = [*map(problem.space.configuration, problem.space.grid()), None]
                timers = {way: ring.own(way, cold=True) if way else ring.peer(cold=True) for way in ways}
                times[size] = min(in_turn(timers, 15).values())
    return times


def with_copies(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    sizes = [row["BATCH"] * row["N"] ** 2 * np.dtype(row["DTYPE"]).itemsize // 16 for row in rows]
    times = copy_us(set(sizes))
    return [
        row | {"copy_us": round(times[size], 2), "share_of_copy": round(row["tuner_us"] / times[size], 3)}
        for row, size in zip(rows, sizes, strict=True)
    ]


def figures(studies: Sequence[StudyResult]) -> dict[str, Any]:
    rows, about = [row_of(study) for study in studies], studies[0].attributes
    if about["kernel"] in ("batched_lu", "batched_qr"):
        rows = with_copies(rows)
    return {
        "gpu": about["device"]["name"],
        "library": about["baseline"],
        "counts": sum((Counter(study.counts) for study in studies), Counter()),
        "flags": sorted({flag for study in studies if study.best for flag in study.best.flags}),
        "geometric_mean": round(geometric_mean(row["ratio"] for row in rows), 3),
        "workloads": rows,
    }


def main(name: str, database: str | None = None) -> None:
    kernel = "mx_matmul" if name == "mx_sizes" else name
    with tempfile.TemporaryDirectory() as scratch:
        storage = database or f"{scratch}/tuner.db"
        places = ["--storage", storage, "--export", f"{scratch}/table"]
        places += [] if database else ["--cache-dir", f"{scratch}/cache"]
        seconds, _ = timed("-m", "tuner", "optimize", kernel, *FLAGS[name], *places)
        studies = [StudyResult.load(stored) for stored in select_studies(storage, None)]
    if name == kernel:
        write_recording(load_kernel(name), studies, shipped.RECORDINGS)
    command = " ".join(["tuner optimize", kernel, *FLAGS[name], "--export table"])
    save(name, {"command": command, "seconds": None if database else round(seconds, 1), **figures(studies)})


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in FLAGS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
