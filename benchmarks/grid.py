"""How fast a full grid goes through the tuner, beside its compilers alone. Part of `benchmarks.matmul`."""

import json
from pathlib import Path
from typing import Any

import optuna

from benchmarks.common import timed
from tuner.build.pool import available_cores
from tuner.study.database import Database
from tuner.study.stored import current_studies

CONF = Path(__file__).with_name("grid_space.conf")


def _grid_s(storage: Path, *flags: object) -> float:
    """The whole process, so until the last row is written."""
    seconds, _ = timed("-m", "tuner", "optimize", "--sampler=grid", "--storage", storage, *flags)
    print(f"{storage.stem}: {seconds:.1f} s", flush=True)
    return seconds


def _measuring_s(storage: Path) -> float:
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{storage}")
    return sum(trial.duration.total_seconds() for trial in study.trials if trial.duration)


def rates(folder: Path, conf: Path = CONF) -> dict[str, Any]:
    folder.mkdir()
    compile_s, out = timed(
        "-m", "tuner", "compile", "--conf", conf, "--cache-dir", folder / "alone", "--json"
    )
    print(f"compile alone: {compile_s:.1f} s", flush=True)
    cold, warm, table = folder / "cold.db", folder / "warm.db", folder / "table.csv"
    cold_s, warm_s = (_grid_s(path, "--conf", conf, "--cache-dir", folder / "cache") for path in (cold, warm))
    table.write_text(timed("-m", "tuner", "trials", "--format=csv", "--storage", cold)[1])
    (study,) = current_studies(Database(str(cold)))
    measurements = [trial.measurement for trial in study.trials()]
    count, building_s = len(measurements), sum(m.compile_ms or 0 for m in measurements) / 1e3
    seconds = {
        "compile_alone": compile_s,
        "cold": cold_s,
        "cold_compilers_busy": building_s / available_cores(),
        "cold_gpu_busy": _measuring_s(cold),
        "warm": warm_s,
        "warm_gpu_busy": _measuring_s(warm),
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
