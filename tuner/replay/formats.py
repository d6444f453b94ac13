"""Other tools' records: Kernel Tuner's cache files and T4 results."""

import json
import logging
import statistics
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.records.measurement import Measurement, Status
from tuner.records.values import Configuration, Value
from tuner.replay.energy import joules_in, with_joules
from tuner.replay.table import LIMIT_MIB, read_csv, recorded
from tuner.system.errors import InputError
from tuner.system.files import read_text

log = logging.getLogger(__name__)

_T4_INVALIDITY: dict[Status, str] = {
    "ok": "correct",
    "compile_error": "compile",
    "launch_error": "runtime",
    "crash": "runtime",
    "timeout": "timeout",
    "wrong_result": "correctness",
}
_T4_STATUS = {invalidity: status for status, invalidity in reversed(_T4_INVALIDITY.items())}
_CACHE_STATUS: dict[str, Status] = {
    "CompilationFailedConfig": "compile_error",
    "RuntimeFailedConfig": "launch_error",
}
_MS_IN = {"seconds": 1e3, "s": 1e3, "milliseconds": 1.0, "miliseconds": 1.0, "ms": 1.0, "": 1.0,
          "microseconds": 1e-3, "us": 1e-3, "\u03bcs": 1e-3, "nanoseconds": 1e-6, "ns": 1e-6}  # fmt: skip


def read_table(path: Path, objective: str = "time") -> list[Measurement]:
    """A file named .json or .json.gz is a Kernel Tuner cache or T4 results; any other is CSV."""
    if not path.name.lower().endswith((".json", ".json.gz")):
        return read_csv(path, objective)
    document = _parse(path)
    if isinstance(document, dict) and {"Metadata", "Results"} <= document.keys():
        raise InputError(
            f"{path}: these are results in KTT's own format; save them with OutputFormat::JSON_T4, or as CSV "
            "with a column for each parameter and one named time_ms"
        )
    if not (isinstance(document, dict) and document.keys() & {"cache", "results"}):
        raise InputError(
            f"{path}: neither a Kernel Tuner cache nor T4 results: it has no 'cache' or 'results'"
        )
    try:
        found = (_from_cache if "cache" in document else _from_t4)(document, path, objective)
        rows = list({measurement.params: measurement for measurement in found}.values())
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: neither a Kernel Tuner cache nor T4 results: {error!r}") from error
    if not rows or not all(row.params for row in rows):
        raise InputError(f"{path}: it must hold measurements, each with its parameters")
    return rows


def _parse(path: Path) -> Any:
    text = read_text(path, LIMIT_MIB).rstrip()
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):  # Kernel Tuner closes its cache only when a run ends.
            closed = json.loads(text.removesuffix(",") + "}}")
            if "cache" in closed:
                return closed
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _configuration(values: Mapping[str, Any]) -> Configuration:
    return Configuration({name: v if isinstance(v, Value) else json.dumps(v) for name, v in values.items()})


def _from_cache(document: Any, path: Path, replayed_by: str) -> Iterable[Measurement]:
    objective = document.get("objective") or "time"
    if objective != "time":
        _note_objective(path, [objective], replayed_by)
    for key, entry in document["cache"].items():
        # Older versions put a failure's mark in the objective's place.
        mark = entry.get(objective)
        is_marked = isinstance(mark, str) or (objective != "time" and mark in (1e20, -1e20))
        time = entry.get("__error__", str(mark) if is_marked else entry.get("time"))
        if time == "InvalidConfig":  # It breaks a constraint, so it is no part of the legal set.
            continue
        failed = isinstance(time, str)
        params = _configuration({name: entry[name] for name in document["tune_params_keys"]})
        status = _CACHE_STATUS.get(time, "launch_error") if failed else "ok"
        row = recorded(
            params, status, None if failed else time, entry.get("compile_time"), f"{path}: '{key}'"
        )
        names = [name for name in [objective, *entry] if name not in params and replayed_by != "time"]
        yield with_joules(row, ((entry.get(name), joules_in(name)) for name in names))


def _from_t4(document: Any, path: Path, replayed_by: str) -> Iterable[Measurement]:
    stated, others = document.get("metadata", {}).get("timeunit"), dict[str, None]()
    for index, result in enumerate(document["results"]):
        if result["invalidity"] == "constraints":
            continue
        status, times, time_ms = _T4_STATUS[result["invalidity"]], result.get("times", {}), None
        where, timed = f"{path}: result {index}", _time_measurement(result)
        unit = timed.get("unit") or stated
        if status == "ok":
            time_ms = (timed["value"] if timed else statistics.mean(times["runtimes"])) * _ms_in(unit, where)
            others |= dict.fromkeys(o for o in result.get("objectives", []) if o != timed.get("name", "time"))
        compile_time = times.get("compilation_time", times.get("compilation"))
        compile_ms = compile_time and compile_time * _ms_in(stated or unit, where)
        row = recorded(_configuration(result["configuration"]), status, time_ms, compile_ms, where)
        measured = result.get("measurements", []) if replayed_by != "time" else []
        yield with_joules(row, ((m.get("value"), joules_in(m["name"], m.get("unit"))) for m in measured))
    _note_objective(path, others, replayed_by)


def _time_measurement(result: Any) -> Any:
    """The one named time, else an objective with a unit of time, else KTT's duration. Empty if none is."""
    named = {measured["name"]: measured for measured in result.get("measurements", [])}
    in_time = [name for name, m in named.items() if m.get("unit") and m["unit"].casefold() in _MS_IN]
    objectives = [name for name in result.get("objectives", []) if name in in_time]
    return next((named[name] for name in ("time", *objectives, "KernelDuration") if name in named), {})


def _ms_in(unit: str | None, where: str) -> float:
    if (factor := _MS_IN.get((unit or "").casefold())) is None:
        raise InputError(f"{where}: unknown unit of time '{unit!s:.60}'; the units are s, ms, us and ns")
    return factor


def _note_objective(path: Path, objectives: Collection[str], replayed_by: str) -> None:
    by_energy = any(map(joules_in, objectives))
    if objectives and not (by_energy and replayed_by == "energy"):
        message = "%s was tuned for %s, but it is replayed by %s, so its winner may be another%s"
        log.warning(message, path, ", ".join(objectives), replayed_by, "; see --objective" * by_energy)


def write_t4(measurements: Iterable[Measurement], metadata: Mapping[str, Any]) -> dict[str, Any]:
    results = [
        {
            "configuration": m.params,
            "times": {"runtimes": [m.time_ms] if m.ok else []}
            | ({} if m.compile_ms is None else {"compilation_time": m.compile_ms}),
            "invalidity": _T4_INVALIDITY[m.status],
            "correctness": int(m.ok),
            "measurements": [{"name": "time", "value": m.time_ms, "unit": "ms"}] * m.ok
            + [{"name": "energy", "value": m.energy_j, "unit": "J"}] * bool(m.energy_j),
            "objectives": ["time"],
        }
        for m in measurements
    ]
    return {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds", **metadata},
        "results": results,
    }
