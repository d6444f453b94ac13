"""How a run scales with its GPUs, and where the coordinator and the database saturate. All is SIMULATED.

    python -m benchmarks.scaling TABLE... [--postgres URL]

The tables are of one space, and have `compile_ms`. It needs the ray extra and no GPU, and takes a quarter of
an hour. It leaves its studies in the PostgreSQL database.
"""

import argparse
import math
import os
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import save
from benchmarks.simulated import Recorded, simulated_ray, simulating
from tuner.backends.registry import load_kernel
from tuner.checking.given import Given
from tuner.replay.device import replay_table
from tuner.replay.formats import read_table
from tuner.run.options import Options
from tuner.run.session import OpenStudies, open_devices
from tuner.run.tuning import tune
from tuner.study.database import Database
from tuner.study.record import Record
from tuner.study.writer import Writer

GPUS, CORES_A_GPU = (1, 4, 8), 16
GRID: dict[str, Any] = {"workloads": 4, "sampler": "grid"}
GP: dict[str, Any] = {"workloads": 16, "sampler": "gp", "trials": 100}

Figures = dict[str, float]


def run(recorded: Recorded, speed: float, gpus: int, workloads: int, **options: Any) -> Figures:
    """Timed from when the workers are up until the winners are confirmed and the last row is written."""
    with tempfile.TemporaryDirectory() as scratch, simulating(recorded, speed), ExitStack() as stack:
        usual: dict[str, Any] = {"storage": f"{scratch}/tuner.db", "cache_dir": Path(scratch)}
        usual |= {"device": [*range(gpus)], "jobs": CORES_A_GPU * gpus, "study": uuid.uuid4().hex}
        chosen = Options(**usual | options)
        (database := Database(chosen.storage)).prepare_to_write()
        kernel, sizes = load_kernel(recorded.spec(Path(scratch))), [{"N": n + 1} for n in range(workloads)]
        devices = open_devices(stack, kernel, sizes, chosen, Given(reference=lambda N: np.ones(N)))
        started, used_s = time.perf_counter(), time.process_time()
        with ExitStack() as writing:
            jobs = OpenStudies(writing, database, chosen).open(devices, [1.0] * workloads)
            tune(jobs, chosen, lambda _: None)
        seconds, used_s = time.perf_counter() - started, time.process_time() - used_s
    assert all(job.winner and job.winner.confirmed for job in jobs)
    count = sum(job.measured_now for job in jobs)
    figures = {
        "configurations": count,
        "seconds": round(seconds, 1),
        "a_second": round(count / seconds, 1),
        "coordinator_cpu_ms_each": round(1e3 * used_s / count, 2),
    }
    print(gpus, "GPUs:", figures, "load", os.getloadavg()[0], file=sys.stderr)
    return figures


def scaling(recorded: Recorded) -> dict[str, dict[int, Figures]]:
    """The same job in real time on more and more GPUs."""
    jobs: dict[str, dict[int, Figures]] = {"grid_cold": {}, "grid_warm": {}, "gp_cold": {}}
    for gpus in GPUS:
        with tempfile.TemporaryDirectory() as cache:
            for name in ("grid_cold", "grid_warm"):
                jobs[name][gpus] = run(recorded, 1, gpus, **GRID, cache_dir=Path(cache))
        jobs["gp_cold"][gpus] = run(recorded, 1, gpus, **GP)
    for runs in jobs.values():
        for gpus, figures in runs.items():
            figures["scaling"] = round(figures["a_second"] / (gpus * runs[1]["a_second"]), 3)
    return jobs


def saturation(recorded: Recorded, postgres: str | None) -> dict[str, Figures]:
    """With GPUs and compilers that answer at once."""
    at_once, figures = partial(run, recorded, math.inf), {}
    for name in ("grid", "ray_grid"):
        with tempfile.TemporaryDirectory() as cache, ExitStack() as stack:
            options: dict[str, Any] = GRID | {"trials": 1000, "cache_dir": Path(cache)}
            if name == "ray_grid":
                stack.enter_context(simulated_ray(recorded, math.inf, gpus=8))
                options |= {"executor": "ray", "device": None}
            for state in ("cold", "warm"):
                figures[f"{name}_{state}"] = at_once(8, **options)
            if postgres and name == "grid":
                figures["grid_warm_postgres"] = at_once(8, **options, storage=postgres)
    figures["grid_cold_64_gpus"] = at_once(64, 64, sampler="grid", trials=100)
    figures["gp_cold"] = at_once(8, **GP)
    return figures


def trials_a_second(table: Path, storage: str, studies: int = 8) -> int:
    """The database and its writer alone."""
    subject, rows = replay_table(table).subject, read_table(table)
    (database := Database(storage)).prepare_to_write()
    started = time.perf_counter()
    with Writer(database) as writer:
        records = [Record(database, writer, subject, uuid.uuid4().hex, None, {}) for _ in range(studies)]
        for row in rows:
            for record in records:
                record.add(row, datetime.now())
    seconds = time.perf_counter() - started
    return round(sum(database.count_trials(record.name) for record in records) / seconds)


def main(tables: list[Path], postgres: str | None) -> None:
    recorded = Recorded(tables)
    with tempfile.TemporaryDirectory() as scratch:
        storages = {"sqlite": f"{scratch}/tuner.db", "postgres": postgres}
        database = {name: trials_a_second(tables[0], place) for name, place in storages.items() if place}
    save(
        "scaling",
        {
            "simulated": True,
            "tables": [table.name for table in tables],
            "cores_a_gpu": CORES_A_GPU,
            "database_trials_a_second": database,
            "saturation": saturation(recorded, postgres),
            "scaling": scaling(recorded),
        },
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--postgres")
    main(**vars(parser.parse_args()))
