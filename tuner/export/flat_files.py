"""The formats json and csv: an export's entries as the rows of one file."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.export import manifest
from tuner.export.entry import TableEntry
from tuner.records.values import names_in
from tuner.replay.table import cell_text, column_name
from tuner.run.results import StudyResult

_TABLE_KEYS = ("time_ms", "vs_baseline", "loss", "confirmed", "replayed", "may_differ", "objective")


def flat_files(format: str, entries: Sequence[TableEntry]) -> dict[str, bytes]:
    rows = [_row(entry) for entry in entries if not entry.is_fallback]
    return {f"table.{format}": _json_table(rows, entries[0].study) if format == "json" else _csv_table(rows)}


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def _row(entry: TableEntry) -> dict[str, Any]:
    whole = entry.to_json() | {"workload": entry.workload_at("last")}
    row = {key: whole[key] for key in ("arch", "workload", "params", *_TABLE_KEYS)}
    if entry.part:
        row["interval"] = {key: value for key, value in whole["interval"].items() if key != "measured"}
    return row


def _json_table(rows: Sequence[Mapping[str, Any]], study: StudyResult) -> bytes:
    about = {"kernel": study.attributes["kernel"], "objective": study.objective, "replayed": study.replayed}
    return as_json({"tuner_export": manifest.FORMAT, **about, "entries": rows})


def _csv_table(rows: Sequence[Mapping[str, Any]]) -> bytes:
    named = [(key, name) for key in ("workload", "params") for name in names_in(row[key] for row in rows)]
    of_intervals = names_in(row.get("interval", {}) for row in rows)
    own = [*_TABLE_KEYS, *of_intervals]
    lines: list[list[Any]] = [["arch", *(column_name(name, ["arch", *own]) for _, name in named), *own]]
    for row in rows:
        cells = {**row, "may_differ": " ".join(row["may_differ"]), **row.get("interval", {})}
        lines.append([row["arch"], *(row[key].get(name) for key, name in named), *map(cells.get, own)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["" if cell is None else cell_text(cell) for cell in line] for line in lines
    )
    return text.getvalue().encode()
