import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import DOUBLING, SAMPLE_CONF, bowl, cli, finish, start, write_kernel, write_table

from tuner.report.numbers import show_time
from tuner.system.durations import seconds


def test_help_imports_nothing_heavy_and_lists_the_samples_flags():
    command = [sys.executable, "-X", "importtime", "-m", "tuner", "optimize", "--help"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    _, after_start_up = ran.stderr.split("| site\n")  # cuda-bindings 12 imports itself from a .pth file.
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in after_start_up.splitlines()}
    assert "typer" in imported and not imported & {"optuna", "cuda", "numpy", "sqlalchemy", "rich"}
    for flag in ("--backend", "--warmup", "--skip-warmup", "-i, --iters", "--validate"):
        assert flag in ran.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sampler=gird"], "did you mean 'grid'"),
        (["--backend=clang"], "unknown backend"),
        (["--trials=0"], "--trials must be at least 1"),
        (["-i", "0"], "--iters must be at least 1"),
        (["--warmup=-1"], "--warmup must be at least 0"),
        (["--timeout=nan"], "--timeout must be more than 0"),
        (["--time=soon"], "expected a duration"),
        (["--l2=tepid"], "warm, cold or rotate"),
        (["--shape=1x2"], "MxNxK"),
        (["--conf=missing.conf"], "missing.conf: cannot be read"),
        (["--replay=missing.csv"], "missing.csv: cannot be read"),
        (["--storage=."], "this is a folder"),
        (["matmull"], "did you mean 'matmul'"),
        (["kernel.cu"], "tuner init kernel.cu"),
        (["stencil_host", "--device=0"], "runs on the CPU"),
        (["--no-such-flag"], "No such option"),
    ],
)
def test_bad_input_is_exit_2_with_the_cause(words, message):
    ran = cli("optimize", *words)
    assert (ran.status, ran.out) == (2, "") and message in ran.err


def test_durations():
    assert [seconds(text, "--time") for text in ("90", "1.5s", "10m", "1h30m", "2 min")] == [
        90,
        1.5,
        600,
        5400,
        120,
    ]


def test_plan_counts_and_lists():
    Path("sample.conf").write_text(SAMPLE_CONF)
    plan = cli("plan", "--conf=sample.conf", "--json").json
    assert plan["configurations"] == len(plan["listed"]) == 36
    out = cli("plan", "--conf=sample.conf", "--limit=2").out
    assert "34 more" in out and "36 configurations" in out


def test_the_json_has_the_fixed_keys_with_flat_typed_parameters():
    Path("t.csv").write_text("SIZE,FAST,KIND,time_ms,status\n8,true,row,0.5,ok\n16,false,tile,,runtime\n")
    ran = cli("optimize", "--replay=t.csv", "--json")
    params = {"SIZE": 8, "FAST": True, "KIND": "row"}
    assert (
        ran.first.items()
        >= {"workload": {}, "measured_now": 2, "counts": {"ok": 1, "launch_error": 1}}.items()
    )
    assert ran.first["best"].items() >= {"params": params, "time_ms": 0.5}.items()
    trial = {"study": ran.first["study"], "workload": {}, "params": params, "status": "ok", "time_ms": 0.5}
    assert cli("trials", "--json").json[0].items() >= trial.items()


def test_a_time_keeps_enough_digits_for_its_spread():
    shown = [
        show_time(*pair) for pair in [(0.01234, 0.00002), (1.4412, 0.0021), (14.412, 0.021), (250, 0.31)]
    ]
    assert shown == ["12.34 ± 0.02 µs", "1.441 ± 0.002 ms", "14.41 ± 0.02 ms", "250.0 ± 0.3 ms"]


def test_progress_shows_the_best_so_far_and_the_time_left():
    ran = cli("optimize", "--replay", write_table(bowl, A=range(8), B=range(6)))
    assert "48/48  best 1.000 ms (replayed), 0:00 left" in ran.err


def test_failures_are_grouped_by_cause():
    spec = write_kernel(
        "static_assert(A < 5); EACH(i) y[i] = A * x[i];", parameters={"A": [1, 2, 3, 4, 5, 6]}
    )
    out = cli("optimize", spec).out
    assert "3 × wrong_result: y differs" in out and "2 × compile_error" in out


def test_explain_gives_the_reason_the_log_and_a_command_that_runs_it_alone(language, tmp_path):
    spec = write_kernel(f"#warning look here\nif (A != 3) {{ {DOUBLING} }}", language)
    cli("optimize", spec, "--shape=77")
    number = next(trial["number"] for trial in cli("trials", "--json").json if trial["params"] == {"A": 3})
    out = cli("explain", number).out
    assert "y is not written" in out and "look here" in out and ("Registers" in out) == (language == "cuda")
    for trial, status, text in [(number, 1, "77 of 77"), ("best", 0, ": ok")]:
        command = shlex.split(cli("explain", trial, "--json").json["command"])
        alone = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path.parent, check=False)
        assert alone.returncode == status and text in alone.stdout
    assert cli("explain", "99").status == 2


def test_a_workload_beyond_the_machines_memory_is_refused_at_once():
    ran = cli("optimize", "stencil_host", "--shape=9000000x9000000")
    assert ran.status == 3 and "choose a smaller workload" in ran.err


def test_tpe_starts_while_another_thread_imports_optuna_to_create_the_database():
    table = write_table(bowl, A=range(8), B=range(6))
    assert finish(start("optimize", "--replay", table, "--sampler=tpe", "--trials=3", "--json")).first["best"]
