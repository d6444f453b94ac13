"""How fast a full grid goes through the tuner, beside its compilers alone. Part of `benchmarks.matmul`."""

import json
from pathlib import Path
from typing import Any

from benchmarks.common import timed
from tuner.study.stored import StoredStudy, Trial, select_studies
from tuner.system.cores import available_cores

CONF = Path(__file__).with_name("grid_space.conf")


def _grid_s(storage: Path, *flags: object) -> float:
    """The whole process, so until the last row is written."""
    seconds, _ = timed("-m", "tuner", "optimize", "--sampler=grid", "--storage", storage, *flags)
    print(f"{storage.stem}: {seconds:.1f} s", flush=True)
    return seconds


def _study_in(storage: Path) -> StoredStudy:
    (study,) = select_studies(str(storage), None)
    return study


def _measuring_s(trials: list[Trial]) -> float:
    return sum((trial.finished - trial.started).total_seconds() for trial in trials)


def rates(folder: Path, conf: Path = CONF) -> dict[str, Any]:
    folder.mkdir()
    compile_s, out = timed(
        "-m", "tuner", "compile", "--conf", conf, "--cache-dir", folder / "alone", "--json"
    )
    print(f"compile alone: {compile_s:.1f} s", flush=True)
    cold, warm, table = folder / "cold.db", folder / "warm.db", folder / "table.csv"
    cold_s, warm_s = (_grid_s(path, "--conf", conf, "--cache-dir", folder / "cache") for path in (cold, warm))
    table.write_text(timed("-m", "tuner", "trials", "--format=csv", "--storage", cold)[1])
    trials = (study := _study_in(cold)).trials()
    count, building_s = len(trials), sum(trial.measurement.compile_ms or 0 for trial in trials) / 1e3
    seconds = {
        "compile_alone": compile_s,
        "cold": cold_s,
        "cold_compilers_busy": building_s / available_cores(),
        "cold_gpu_busy": _measuring_s(trials),
        "warm": warm_s,
        "warm_gpu_busy": _measuring_s(_study_in(warm).trials()),
        "database_alone": _grid_s(folder / "replay.db", "--replay", table),
    }
    return {
        "gpu": study.attributes["device"]["name"],
        "configurations": count,
        "distinct_binaries": json.loads(out)["distinct"],
        "seconds": {name: round(value, 1) for name, value in seconds.items()},
        "per_second": {name: round(count / seconds[name], 1) for name in ("compile_alone", "cold", "warm")},
        "cold_over_compile_alone": round(compile_s / cold_s, 3),
    }
