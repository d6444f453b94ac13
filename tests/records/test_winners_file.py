"""The file of `export --format winners`."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, cli, write_kernel

from tuner import InputError
from tuner.records.values import Configuration
from tuner.records.winners_file import HOW_CHOSEN, StoredWinner, read_winners, to_text

FIXTURE = ROOT / "tests/fixtures/winners_format_1.json"
values = st.integers() | st.booleans() | st.text() | st.floats(allow_nan=False, allow_infinity=False)
named = st.dictionaries(st.text(), values, max_size=3)
about = st.fixed_dictionaries(
    dict.fromkeys(["device", "toolchain", "source", "checking", HOW_CHOSEN], st.text())
)
winners = st.builds(StoredWinner, st.text(), named, about, named.map(Configuration), st.just(0.25))
anything = st.recursive(values | st.none(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner))


@given(st.lists(winners, max_size=4))
def test_what_is_written_is_read(listed):
    Path("winners.json").write_text(to_text(listed))
    read = read_winners(Path())
    assert len(read) == len(listed) and all(winner in read for winner in listed)


@given(st.sampled_from(["kernels", "kernel", "winners", "key", "config", "time_ms", "n"]), anything)
def test_a_spoilt_file_is_read_or_refused(name, value):
    Path("w.json").write_text(
        FIXTURE.read_text().replace(f'"{name}":', f'"{name}": {json.dumps(value)}, "old":', 1)
    )
    with contextlib.suppress(InputError):
        assert all(
            isinstance(winner.kernel, str) and hash(winner.params) for winner in read_winners(Path("w.json"))
        )


def test_format_1_is_read_and_written_as_it_was():
    read = read_winners(FIXTURE)
    assert [(w.kernel, w.workload["n"], w.params["BLOCK"]) for w in read] == [
        ("add", 200, 128),
        ("add", 4000, 512),
    ]
    assert to_text(read[::-1]) == FIXTURE.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ("[]", "no file of winners"),
        ('{"tuner_winners": 2}', "newer"),
    ],
)
def test_a_bad_file_is_named_before_the_program_starts(text, message, monkeypatch):
    monkeypatch.setenv("TUNER_WINNERS", "")
    if text:
        Path("w.json").write_text(text)
    ran = cli("script", "--winners", "w.json", "-m", "nothing")
    assert ran.status == 2 and "w.json" in ran.err and message in ran.err


def test_a_specs_studies_are_no_winners_of_the_drop_in():
    assert cli("optimize", write_kernel(), "--trials=1").status == 0
    assert "no winner of `tuner script`" in cli("export", "--format=winners", "-o", "out").err
