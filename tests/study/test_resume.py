import json
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import optuna
import psutil
import pytest
from optuna.trial import TrialState
from support import (
    DATABASE,
    DOUBLING,
    ROOT,
    bowl,
    cli,
    finish,
    restore,
    start,
    statuses,
    wait_for,
    write_kernel,
    write_table,
)

import tuner
from tuner.records.hardware import Hardware


def optuna_study(name):
    return optuna.load_study(study_name=name, storage=f"sqlite:///{DATABASE}")


def test_optuna_reads_everything_and_can_go_on():
    spec = write_kernel(
        f"static_assert(A != 3); {DOUBLING}",
        groups={"pair": ["A", "B"]},
        parameters={"pair": [[1, 2], [3, 4]], "C": [True, False]},
        preamble="int marks[] = {A, B};",
    )
    result = tuner.optimize(spec)
    study = optuna_study(result.results[0].name)
    found = {
        (t.params["pair"], t.params["C"]): (t.state, t.value, t.user_attrs["status"]) for t in study.trials
    }
    assert found == {
        (f"{m.params['A']}x{m.params['B']}", m.params["C"]): (
            TrialState.COMPLETE if m.ok else TrialState.PRUNED,
            m.time_ms,
            m.status,
        )
        for m in result.measurements
    }
    assert [trial.number for trial in study.trials] == [0, 1, 2, 3]
    assert all(trial.duration.total_seconds() >= 0 for trial in study.trials)
    assert study.user_attrs["best"]["params"] == result.best.params and study.user_attrs["toolchain"]
    study.optimize(lambda trial: len(trial.suggest_categorical("pair", ["1x2", "3x4"])), n_trials=1)
    assert tuner.optimize(spec).results[0].measured_now == 0


def test_a_finished_study_measures_nothing_and_prints_the_same_winner():
    spec = write_kernel(f'fclose(fopen("{Path.cwd()}/ran", "w")); {DOUBLING}')
    first = cli("optimize", spec, "--sampler=grid", "--json").first
    Path("ran").unlink()
    again = cli("optimize", spec, "--sampler=grid", "--json").first
    assert (first["measured_now"], again["measured_now"]) == (4, 0) and not Path("ran").exists()
    assert first["best"] == again["best"] == cli("best", "--json").first["best"]


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_an_interrupted_trial_is_tried_again_and_nothing_is_left_behind(signal_number, status, tmp_path):
    mark = tmp_path / "stalled"
    stall = f'if (A == 2 && !fopen("{mark}", "r")) {{ fopen("{mark}", "w"); spin_us(1e8); }}'
    spec = write_kernel(stall + DOUBLING)
    (scratch := tmp_path / "tmp").mkdir()
    process = start("optimize", spec, "--sampler=grid", "--jobs=1", "--timeout=200", TMPDIR=str(scratch))
    wait_for(lambda: Path("stalled").exists() and '"ok"' in cli("trials", "--json").out)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    assert finish(process).status == status
    wait_for(
        lambda: all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers),
        10,
    )
    assert workers and not list(scratch.iterdir())
    assert cli("best", "--json").first["best"]["confirmed"] is False

    resumed = cli("optimize", spec, "--sampler=grid", "--json").first
    assert (resumed["measured_now"], resumed["counts"]) == (3, {"ok": 4})
    assert [trial.state for trial in optuna_study(resumed["study"]).trials] == [TrialState.COMPLETE] * 4


def test_editing_the_conf_keeps_old_times_and_measures_only_new_points():
    spec = write_kernel(f"spin_us(100 * A * A); {DOUBLING}")

    def run(values):
        Path("space.conf").write_text(f"a {values}\n")
        (study,) = tuner.optimize(spec, conf="space.conf", study="mine").results
        assert cli("best", "--json").first["best"]["params"] == study.best.params
        return study

    first = run("2 4")
    times = {m.params: m.time_ms for m in first.measurements}
    steps = [run(values) for values in ("4 2", "4 1 2", "4 2", "4")]
    assert [(s.name, s.measured_now, s.best.params["A"]) for s in steps] == [
        ("mine", 0, 2),
        ("mine.2", 1, 1),
        ("mine.2", 0, 2),
        ("mine.2", 0, 4),
    ]
    assert times.items() <= {m.params: m.time_ms for m in steps[-1].measurements}.items()
    assert len(cli("trials", "--json").json) == len(optuna_study("mine.2").trials) == 3
    assert optuna_study("mine.2").trials[0].distributions["A"].choices == (2, 4, 1)


def test_a_default_outside_the_space_is_compared_but_is_no_trial_and_cannot_win():
    spec = write_kernel(f"spin_us(100 * A * A); {DOUBLING}", parameters={"A": [2, 4]}, default={"A": 1})
    result = tuner.optimize(spec)
    assert len(result.measurements) == 2 and result.best.params == {"A": 2}
    assert result.best.default_ms < result.best.time_ms


def test_retry_failed_and_validate_supersede_earlier_records():
    spec = write_kernel(
        f'if (A == 2 && !fopen("{Path.cwd()}/mended", "r")) ABORT(); {DOUBLING}', parameters={"A": [1, 2]}
    )
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: "crash"}
    Path("mended").touch()
    assert tuner.optimize(spec).results[0].measured_now == 0
    runs = [
        tuner.optimize(spec, **flag).results[0]
        for flag in ({"retry_failed": True}, *[{"validate": True}] * 2)
    ]
    assert [(run.measured_now, run.counts) for run in runs] == [
        (1, {"ok": 2}),
        (2, {"ok": 2}),
        (0, {"ok": 2}),
    ]
    assert [trial["validated"] for trial in cli("trials", "--json").json] == [True, True]
    assert [trial.state.name for trial in runs[-1].study.trials] == ["FAIL"] * 3 + ["COMPLETE"] * 2


@pytest.mark.parametrize("change", ["header.h", "reference.py", "device", "toolchain"])
def test_other_conditions_get_a_new_study_and_a_line_that_says_what_changed(change, monkeypatch):
    Path("header.h").write_text("\n")
    spec = write_kernel(preamble='#include "header.h"', parameters={"A": [1]})
    assert cli("optimize", spec, "--study=named").status == 0
    if change == "device":
        monkeypatch.setattr("tuner.measure.machine.this_cpu", lambda: Hardware("another CPU"))
    elif change == "toolchain":
        monkeypatch.setattr("tuner.backends.cxx.toolchains._version_text", lambda _: "c++ 99")
    else:
        Path(change).write_text(Path(change).read_text() + "\n")
    refused = cli("optimize", spec, "--study=named")
    assert refused.status == 2 and f"{change} changed" in refused.err
    ran = cli("optimize", spec, "--json")
    assert ran.first["measured_now"] == 1 and f"{change} changed" in ran.err


def test_a_run_goes_on_while_the_database_is_locked_for_10_seconds(caplog):
    table = write_table(bowl, A=range(8), B=range(6))
    tuner.optimize(replay=table, trials=1)
    with closing(sqlite3.connect(DATABASE, check_same_thread=False, timeout=60)) as reader:
        release = threading.Timer(10, reader.rollback)

        def lock_at_the_start(progress):
            if progress.done == 2:
                reader.execute("BEGIN EXCLUSIVE")
                release.start()
            assert release.is_alive()

        tuner.optimize(replay=table, progress=lock_at_the_start)
    assert len(cli("trials", "--json").json) == 48 and "is locked by another program" in caplog.text


def test_runs_started_at_once_on_one_new_file_do_no_harm():
    spec, table = write_kernel(f"spin_us(5000); {DOUBLING}"), write_table(bowl, A=range(8), B=range(6))
    processes = [start("optimize", *words, "--json") for words in [[spec], [spec], ["--replay", table]]]
    results = [finish(process).first for process in processes]
    assert sorted(result["measured_now"] for result in results) == [0, 4, 48]
    assert [len(optuna_study(result["study"]).trials) for result in results] == [4, 4, 48]


def test_a_file_that_is_no_study_database_is_refused_and_left_alone():
    table = write_table(bowl, A=[1], B=[1])
    Path("notes.db").write_text("my notes, which are long enough to look like a header" * 5)
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE mine (x)")
    for name in ("notes.db", "other.db"):
        before = Path(name).read_bytes()
        ran = cli("optimize", "--replay", table, "--storage", name)
        assert ran.status == 2 and name in ran.err and Path(name).read_bytes() == before


def test_someone_elses_study_is_never_written_to():
    optuna.create_study(study_name="theirs", storage="sqlite:///shared.db")
    ran = cli(
        "optimize",
        "--replay",
        write_table(bowl, A=[1], B=[1]),
        "--storage=sqlite:///shared.db",
        "--study=theirs",
    )
    assert ran.status == 2 and "choose another --study" in ran.err


def test_names_and_paths_stay_text():
    name, storage = "x'); DROP TABLE trials; --", "odd ?name% #1/t.db"
    assert (
        cli(
            "optimize", "--replay", write_table(bowl, A=[1], B=[1]), "--study", name, "--storage", storage
        ).status
        == 0
    )
    assert [trial["study"] for trial in cli("trials", "--json", "--storage", storage).json] == [name]
    assert Path(storage).is_file()


def test_reading_creates_no_database_and_a_password_is_never_shown():
    assert cli("best").status == 2 and not Path("studies").exists()
    ran = cli("studies", "--storage=mysql://me:secret@localhost/db")
    assert ran.status == 2 and "secret" not in ran.err


def load_fixture():
    restore("study_format_1.sql")


def cut_to(old, new):
    """JSON may gain keys at any depth."""
    return {key: cut_to(old[key], new[key]) for key in old} if isinstance(old, dict) else new


def test_a_study_of_format_1_opens_whole_and_resumes():
    load_fixture()
    expected = json.loads((ROOT / "tests/fixtures/study_format_1.json").read_text())
    for command, values in expected.items():
        found = cli(command, "--storage=old.db", "--json").json
        assert [cut_to(old, new) for old, new in zip(values, found, strict=True)] == values
    table = write_table(bowl, A=range(3), B=[2])
    assert tuner.optimize(replay=table, storage="old.db").results[0].measured_now == 1


def test_a_newer_format_is_refused():
    load_fixture()
    with closing(sqlite3.connect("old.db")) as database, database:
        database.execute("UPDATE study_user_attributes SET value_json = '2' WHERE key = 'tuner_format'")
    assert "needs a newer tuner" in cli("best", "--storage=old.db").err


def test_finalists_of_a_study_from_before_the_present_checks_are_checked_again_once():
    body = f'spin_us(A * 100); {DOUBLING} if (A == 1 && fopen("{Path.cwd()}/broken", "r")) y[0] = 9;'
    spec = write_kernel(body, parameters={"A": [1, 2]})
    before = tuner.optimize(spec)
    Path("broken").touch()
    assert tuner.optimize(spec).best == before.best
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute("DELETE FROM study_user_attributes WHERE key = 'confirmed_under'")
    after = tuner.optimize(spec)
    assert after.results[0].name == before.results[0].name
    assert statuses(after) == {1: "wrong_result", 2: "ok"}
    assert next(m for m in after.measurements if m.ok) in before.measurements
