"""Other tools' habits, and names and values that look like a table's own."""

import json
from pathlib import Path

import pytest
from support import cli

from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.replay.formats import read_table
from tuner.replay.table import write_csv


def replay(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return cli("optimize", "--replay", name, "--sampler=grid", "--json")


def t4(name, unit, objective=None, **metadata):
    results = [
        {"configuration": {"B": b}, "times": {"runtimes": [value]}, "invalidity": "correct",
         "objectives": [objective or name], "measurements": [{"name": name, "value": value, "unit": unit}]}
        for b, value in [(8, 900.0), (16, 700.0)]
    ]  # fmt: skip
    return {"metadata": metadata, "results": results}


@pytest.mark.parametrize(
    "document",
    [t4("KernelDuration", "Microseconds"), t4("elapsed", "µs"), t4("time", "", timeunit="MICROSECONDS")],
)
def test_t4_times_are_read_in_their_unit(document):
    ran = replay("t4.json", document)
    assert ran.first["best"]["time_ms"] == pytest.approx(0.7) and "tuned for" not in ran.err


def test_an_unknown_unit_and_another_objective_are_named():
    assert "unit of time 'cycles'" in replay("t4.json", t4("time", "cycles")).err
    assert "tuned for energy" in replay("t4.json", t4("time", "ms", "energy")).err


@pytest.mark.parametrize("objective", ["time", "energy"])
def test_a_cache_marks_failures_in_its_objective(objective):
    entries = [{"time": 2.0, "energy": 1.0}, {objective: 1e20}, {objective: "CompilationFailedConfig"}]
    cache = {str(b): {"B": b} | entry for b, entry in enumerate(entries)}
    ran = replay("cache.json", {"tune_params_keys": ["B"], "objective": objective, "cache": cache})
    assert ran.first["counts"] == {"ok": 1, "compile_error": 1, "launch_error": 1}
    assert ("tuned for energy" in ran.err) == (objective == "energy")


def test_a_value_may_start_with_a_hash_and_a_comment_stays_one():
    rows = ["# by hand", "MODE,time_ms,status", "#red,1,ok", "# old,0.1,ok", "#64,0.1,ok", "#a,b,c", "x,2,ok"]
    ran = replay("table.csv", "\n".join(rows))
    assert ran.first["best"]["params"] == {"MODE": "#red"} and ran.first["counts"] == {"ok": 2}
    assert "table.csv:3: #red is read as a value" in ran.err


def test_any_name_and_value_comes_back_from_a_table():
    names = ["status", "time_ms", "Compile_MS", "replayed"]
    rows = [Measurement(Configuration.fromkeys(names, v), "ok", 1.5) for v in ("# a", "#1", "'#", "ok", 3)]
    Path("table.csv").write_text(write_csv(rows, names, replayed=False))
    assert read_table(Path("table.csv")) == rows
    assert (
        cli("optimize", "--replay=table.csv").status == cli("export", "--format=csv", "-o", "out").status == 0
    )
    header = Path("out/table.csv").read_text().splitlines()[0].split(",")
    assert len(header) == len(set(header))


def test_resources_come_back_beside_a_parameter_of_the_same_name():
    rows = [
        Measurement(Configuration(registers=1), "ok", 1.5, registers=32, spill_bytes=0, max_error=0.25),
        Measurement(Configuration(registers=2), "crash", reason="as recorded", registers=255),
    ]
    Path("table.csv").write_text(write_csv(rows, ["registers"], replayed=False, resources=True))
    assert read_table(Path("table.csv")) == rows


@pytest.mark.parametrize("end", ["", ",\n"])
def test_a_cache_that_kernel_tuner_has_not_closed_is_read(end):
    text = '{"tune_params_keys": ["B"], "cache": {"8": {"B": 8, "time": 2}, "16": {"B": 16, "time": 1}'
    assert replay("cache.json", text + end).first["best"]["params"] == {"B": 16}


@pytest.mark.parametrize(
    ("document", "words"),
    [({"Metadata": {}, "Results": []}, "KTT's own format"), ({"a": 1}, "has no 'cache'")],
)
def test_other_json_is_named_for_what_it_is(document, words):
    ran = replay("other.json", document)
    assert ran.status == 2 and words in ran.err
