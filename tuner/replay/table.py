"""Tables of recorded measurements: CSV in both directions."""

import csv
import io
import logging
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.problem.spec.sheet import Sheet, column_key, read_sheet, with_decimal_points
from tuner.records.measurement import STATUSES, Measurement, Status
from tuner.records.values import ABSENT, Configuration, Value, parse_value, show
from tuner.replay.energy import joules_in, with_joules
from tuner.system.errors import InputError, did_you_mean

log = logging.getLogger(__name__)

LIMIT_MIB = 256

_DETAILS: dict[str, type] = {
    "registers": int,
    "spill_bytes": int,
    "shared_bytes": int,
    "block_shared_bytes": int,
    "occupancy": float,
    "max_error": float,
    "norm_error": float,
}
"""Fields of a measurement that a table may have too, each in the column `measured_FIELD`."""
_RESULT_COLUMNS = ("time_ms", "status", "compile_ms", "replayed", *(f"measured_{name}" for name in _DETAILS))
_STATUSES: dict[str, Status] = {
    "compile": "compile_error",
    "runtime": "launch_error",
    **{s: s for s in STATUSES},
}
_FORMULA = re.compile(r"'*[=+\-@]")
_QUOTED = re.compile(r"'+[=+\-@#]")
_PARAMETER = "parameter:"
"""Marks the column of a parameter that has the name of a result's column."""
_FAILED_MS = 1e14
"""Older Kernel Tuners give a failure the time 1e20, in the file's unit. No kernel runs for millennia."""


def read_csv(path: Path, objective: str = "time") -> list[Measurement]:
    sheet = read_sheet(path, _RESULT_COLUMNS[:2], LIMIT_MIB, _is_data)
    lines = [line for line, _ in sheet.rows]
    columns = dict(zip(sheet.columns, zip(*(cells for _, cells in sheet.rows), strict=True), strict=True))
    results = {
        column_key(name): columns.pop(name) for name in [*columns] if column_key(name) in _RESULT_COLUMNS
    }
    if not {*map(column_key, columns)} - {"energy_j"} or not results.keys() >= {"time_ms", "status"}:
        raise InputError(
            f"{path}:{sheet.header_line}: a table has a column a parameter, then time_ms and status"
        )
    energies = {name: columns.pop(name) for name in _energy_columns(sheet, columns, objective)}
    columns = {
        re.sub(r"\s+", "_", name.removeprefix(_PARAMETER)): cells
        for name, cells in _without_remarks(columns, sheet, path).items()
    }
    places = [f"{path}:{line}" for line in lines]
    for line, cells in [row for row in sheet.rows if row[1][0].startswith("#")][:1]:
        log.warning("%s:%d: %s is read as a value; a comment starts with '# '", path, line, cells[0][:60])
    values = [_parameter_column(name, cells, places) for name, cells in columns.items()]
    times = _number_column("time_ms", results["time_ms"], places)
    compile_times = _number_column("compile_ms", results.get("compile_ms", [""] * len(lines)), places)
    joules = {
        name: _number_column(name, cells, places) for name, cells in energies.items() if objective != "time"
    }
    details = {
        name: _number_column(column, results[column], places)
        for name in _DETAILS
        if (column := f"measured_{name}") in results
    }

    rows: dict[Configuration, tuple[int, Measurement]] = {}
    for index, row in enumerate(zip(*values, strict=True)):
        word = results["status"][index]
        status = _STATUSES.get(column_key(word))
        if status is None:
            raise InputError(f"{places[index]}: unknown status '{word[:60]}'{did_you_mean(word, STATUSES)}")
        params = Configuration({n: value for n, value in zip(columns, row, strict=True) if value is not None})
        measurement = recorded(params, status, times[index], compile_times[index], places[index])
        measurement = with_joules(measurement, ((of[index], joules_in(name)) for name, of in joules.items()))
        known = {n: _DETAILS[n](cells[index]) for n, cells in details.items() if cells[index] is not None}
        if known:
            measurement = replace(measurement, **known)
        line, earlier = rows.setdefault(params, (lines[index], measurement))
        if earlier.cost != measurement.cost:
            raise InputError(f"{places[index]}: line {line} has the same configuration with another time")
    return [measurement for _, measurement in rows.values()]


def _energy_columns(sheet: Sheet, others: Collection[str], objective: str) -> list[str]:
    """Names but `energy_j` may be parameters', so they count only after a result and when they are needed."""
    first = min(position for position, name in enumerate(sheet.columns) if name not in others)
    later = sheet.columns[first:] if objective != "time" else ()
    return [name for name in others if column_key(name) == "energy_j" or (name in later and joules_in(name))]


def _is_data(header: Sequence[str], cells: Sequence[str]) -> bool:
    """`#fast,1.0,ok` is a row. `# fast,1.0,ok` and `#64,1.0,ok` have been commented out."""
    row = dict(zip(map(column_key, header), cells, strict=False))
    is_text = re.match(r"#\S", cells[0]) and isinstance(parse_value(cells[0].lstrip("#")), str)
    names_a_parameter = column_key(header[0]) not in ("", *_RESULT_COLUMNS)
    return bool(is_text) and names_a_parameter and column_key(row.get("status", "")) in _STATUSES


def _without_remarks(
    columns: dict[str, tuple[str, ...]], sheet: Sheet, path: Path
) -> dict[str, tuple[str, ...]]:
    """Columns after the results are no parameters, unless the rows cannot be told apart without them."""
    last = max(position for position, name in enumerate(sheet.columns) if name not in columns)
    leading = {name: columns[name] for name in sheet.columns[:last] if name in columns}
    if leading == columns or len(set(zip(*leading.values(), strict=True))) < len(sheet.rows):
        return columns
    log.warning("%s: these columns are ignored: %s", path, ", ".join(sheet.columns[last + 1 :]))
    return leading


def recorded(
    params: Configuration, status: Status, time_ms: float | None, compile_ms: float | None, where: str
) -> Measurement:
    if status == "ok" and time_ms is not None and _FAILED_MS <= time_ms < math.inf:
        status = "launch_error"
    if status != "ok":
        return Measurement(params, status, reason="as recorded", compile_ms=compile_ms)
    if time_ms is None or not 0 < time_ms < math.inf:
        raise InputError(f"{where}: a configuration that is ok needs a time above 0")
    return Measurement(params, status, time_ms, compile_ms=compile_ms)


def _parameter_column(name: str, cells: Sequence[str], places: Sequence[str]) -> list[Value | None]:
    if "" in cells:
        raise InputError(
            f"{places[cells.index('')]}: {name} has no value; write {ABSENT} where it does not exist"
        )
    cells = with_decimal_points(cells)
    parsed = {cell: cell[1:] if _QUOTED.match(cell) else parse_value(cell) for cell in set(cells) - {ABSENT}}
    for cell in parsed:
        if re.fullmatch(r"\d{1,3}([,' ]\d{3})+", cell):
            raise InputError(f"{places[cells.index(cell)]}: {name} is '{cell}'; write it without a separator")
    if all(isinstance(value, float) and value.is_integer() for value in parsed.values()):
        parsed = {cell: int(value) for cell, value in parsed.items()}  # As pandas writes them.
    return [parsed.get(cell) for cell in cells]


def _number_column(name: str, cells: Sequence[str], places: Sequence[str]) -> list[float | None]:
    numbers: list[float | None] = []
    for cell, place in zip(with_decimal_points(cells), places, strict=True):
        try:
            number = math.nan if cell.casefold() in ("", "-", "na", "n/a", "null", "none") else float(cell)
        except ValueError:
            raise InputError(
                f"{place}: {name} must be a plain number such as 1250.5, not '{cell[:60]}'"
            ) from None
        numbers.append(number if math.isfinite(number) else None)
    return numbers


def write_csv(
    measurements: Sequence[Measurement], parameters: Sequence[str], *, replayed: bool, resources: bool = False
) -> str:
    """With `resources`, also the registers, errors and the like that any of them has."""
    details = [n for n in _DETAILS if resources and any(getattr(m, n) is not None for m in measurements)]
    energy = ["energy_j"] if any(m.energy_j for m in measurements) else []
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    header = [_PARAMETER * (column_key(name) in (*_RESULT_COLUMNS, "energy_j")) + name for name in parameters]
    header += [*_RESULT_COLUMNS[: 4 if replayed else 3], *(f"measured_{name}" for name in details), *energy]
    writer.writerow(map(cell_text, header))
    for m in measurements:
        mark = ["true"] if replayed else []
        writer.writerow(
            [
                *(_value_text(m.params.get(name)) for name in parameters),
                m.time_ms,
                m.status,
                m.compile_ms,
                *mark,
                *(getattr(m, name) for name in [*details, *energy]),
            ]
        )
    return text.getvalue()


def column_name(parameter: str, taken: Collection[str]) -> str:
    return _PARAMETER * (parameter in taken) + parameter


def _value_text(value: Value | None) -> str:
    """A leading quote also keeps a row from being taken for a comment."""
    return f"'{value}" if isinstance(value, str) and re.match("'*#", value) else cell_text(value)


def cell_text(value: Value | None) -> str:
    """A leading quote keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else show(value)
