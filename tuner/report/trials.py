"""The numbers behind the table of trials, which scripts/trials.js sorts, filters and shows."""

import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from tuner.records.measurement import Measurement
from tuner.records.values import show
from tuner.report.columns import Columns, ParameterColumn
from tuner.report.command import portable_command, settings
from tuner.report.failures import without_folders

_FIGURES = (
    "registers",
    "spill_bytes",
    "shared_bytes",
    "block_shared_bytes",
    "occupancy",
    "max_error",
    "norm_error",
    "energy_j",
    "power_w",
)
_REASON_CHARACTERS = 300


def trial_numbers(study: Columns) -> dict[str, Any]:
    about = study.result.attributes
    measurements = study.measurements
    command = portable_command(about)
    figures = {key: _rounded(getattr(m, key) for m in measurements) for key in _FIGURES}
    outcomes: dict[tuple[str, str], int] = {}
    indices = [outcomes.setdefault((m.status, m.reason), len(outcomes)) for m in measurements]
    return {
        "numbers": study.numbers,
        "times_ms": _rounded(m.time_ms for m in measurements),
        "parameters": [_parameter(parameter, bool(command)) for parameter in study.parameters],
        "outcomes": [
            (status, without_folders(reason, about)[:_REASON_CHARACTERS]) for status, reason in outcomes
        ],
        "outcome_indices": indices,
        "figures": {key: column for key, column in figures.items() if any(x is not None for x in column)},
        "on_gpu": bool(about["device"]["arch"]),
        "gain_over": _gain_over(study),
        "roles": _roles(study),
        "command": command and shlex.join(command),
    }


def _rounded(numbers: Iterable[float | None]) -> list[float | None]:
    """Floats to six digits. NaN and infinity, which a wrong result's error may be, become None for JSON."""
    rounded: list[float | None] = []
    for number in numbers:
        if number is None or isinstance(number, int):
            rounded.append(number)
        elif np.isfinite(number):
            rounded.append(float(f"{number:.6g}"))
        else:
            rounded.append(None)
    return rounded


def _parameter(parameter: ParameterColumn, with_command: bool) -> dict[str, Any]:
    name = parameter.name
    values = parameter.values
    numbers = {"name": name, "values": list(map(show, values)), "indices": parameter.indices.tolist()}
    if None in values:
        numbers["absent"] = len(values) - 1
    if with_command:  # Quoted here, so that the page only joins words.
        numbers["words"] = ["" if value is None else shlex.join(settings({name: value})) for value in values]
    return numbers


def _default(study: Columns) -> Measurement | None:
    default = study.result.attributes["default"]
    return next((m for m in study.result.measurements if m.params == default), None)


def _gain_over(study: Columns) -> tuple[str, float] | None:
    """The name and time of what the table's gains are relative to: the default, or else the median."""
    best = study.result.best
    default = _default(study)
    # The search's time comes first, since all the table's times are the search's.
    if default and default.time_ms:
        return "default", default.time_ms
    if best and best.default_ms:
        return "default", best.default_ms
    return ("median", study.median_ms) if study.median_ms else None


def _roles(study: Columns) -> dict[int, str]:
    """Labels such as "winner, default", by position among the trials."""
    best = study.result.best
    default = _default(study)
    named = []
    if best:
        named.append((best.params, "winner"))
        named += [(tie.params, "tied") for tie in best.ties]
        if best.fastest:
            named.append((best.fastest.params, "fastest"))
    if default:
        named.append((default.params, "default"))
    roles: dict[int, str] = {}
    for params, role in named:
        position = study.positions.get(params)
        if position is not None:
            roles[position] = f"{roles[position]}, {role}" if position in roles else role
    return roles
