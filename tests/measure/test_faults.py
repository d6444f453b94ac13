"""Kernels that misbehave, on the host and on the GPU."""

import re
from pathlib import Path

import psutil
import pytest
from support import DOUBLING, cli, finish, start, statuses, write_kernel

import tuner

# What a variant does, and the status and reason that it must get.
VARIANTS = [
    (DOUBLING, "ok", ""),
    ("*(volatile float*)(long)(n - 1000) = 1;", "crash", "SIGSEGV|ILLEGAL_ADDRESS"),
    ("ABORT();", "crash", "SIGABRT|LAUNCH_FAILED|ILLEGAL_INSTRUCTION"),
    ("spin_us(8000000);", "timeout", "still running after 2 s"),
    ('if (FIRST) printf("{noise\\n");' + DOUBLING, "ok", ""),
    ("EACH(i) y[i] = i == 7 ? (x[i] - x[i]) / (n - 1000) : 2 * x[i];", "wrong_result", r"NaN.*y\[7\]"),
    ("", "wrong_result", "y is not written"),
    ("EACH(i) if (i < n - 1) y[i] = 2 * x[i];", "wrong_result", r"not written: 1 of 1,000 .*y\[999\]"),
    ("EACH(i) y[i] = 2.002f * x[i];", "wrong_result", "differs from the reference"),
    ("if (FIRST) y[n] = 0;" + DOUBLING, "wrong_result", "past the end of y"),
    ("if (FIRST) y[n + 5000] += 1;" + DOUBLING, "wrong_result", "past the end of y"),
    ("if (FIRST) x[-1] = 0;" + DOUBLING, "wrong_result", "before the start of x"),
    ("EACH(i) y[i] = x[i] *= 2;", "wrong_result", "alters the input x"),
    ("EACH(i) y[i] = 2 * x[i] + 0 * x[i + 1];", "wrong_result", "y"),
    ("static int calls[1000]; EACH(i) y[i] = calls[i]++ ? 0 : 2 * x[i];", "wrong_result", "differs"),
    ("this is no C++;", "compile_error", "error"),
]


def test_each_fault_gets_its_status_and_leaves_the_next_configuration_clean(language):
    # Every fault is followed by a right variant of its own.
    body = "".join(f"#if A == {2 * n}\n{code}\n#endif\n" for n, (code, _, _) in enumerate(VARIANTS))
    spec = write_kernel(
        f"{body}#if A % 2\n{DOUBLING}\n#endif", language, parameters={"A": [*range(2 * len(VARIANTS))]}
    )
    cli("compile", spec)  # With everything cached, the order of measuring is the grid's.
    ran = finish(start("optimize", spec, "--sampler=grid", "--timeout=2", "--json"))
    trials = {trial["params"]["A"]: trial for trial in cli("trials", "--json").json}
    for number, (code, status, reason) in enumerate(VARIANTS):
        trial = trials[2 * number]
        assert trial["status"] == status, (code, trial["reason"])
        assert re.search(reason, trial["reason"]), (code, trial["reason"])
        assert (trial["time_ms"] is not None) == (status == "ok")
        assert trials[2 * number + 1]["status"] == "ok"
    assert trials[ran.first["best"]["params"]["A"]]["status"] == "ok"


@pytest.mark.parametrize(
    ("fault", "timeout_s", "status"), [("spin_us(5000000)", 1, "timeout"), ("ABORT()", None, "crash")]
)
def test_no_process_is_left_after_a_hang_or_a_crash(language, fault, timeout_s, status):
    before = set(psutil.Process().children(recursive=True))
    spec = write_kernel(f"if (A == 2) {fault}; {DOUBLING}", language)
    result = tuner.optimize(spec, timeout_s=timeout_s)
    assert statuses(result) == {1: "ok", 2: status, 3: "ok", 4: "ok"}
    assert set(psutil.Process().children(recursive=True)) == before


def test_an_in_out_buffer_is_restored_before_every_launch(language):
    # It stops if it ever sees a value that an earlier launch has grown.
    spec = write_kernel(
        "EACH(i) { if (x[i] >= 2) ABORT(); x[i] *= 2; }",
        language,
        signature="float* x, int n",
        reference="x *= 2; return {'x': x}",
        arguments=[
            {"name": "x", "dtype": "float32", "shape": ["N"], "role": "inout", "range": [1, 1.9]},
            {"name": "n", "dtype": "int32", "value": "N"},
        ],
    )
    assert tuner.optimize(spec).results[0].counts == {"ok": 4}


def test_an_output_can_start_at_zero(language):
    arguments = [
        {"name": "y", "dtype": "int32", "shape": ["N"], "role": "output", "init": "zeros"},
        {"name": "x", "dtype": "int32", "shape": ["N"]},
        {"name": "n", "dtype": "int32", "value": "N"},
    ]
    body = "EACH(i) y[i] += 2 * x[i] + (A == 2 && i == 500);"
    spec = write_kernel(body, language, signature="int* y, int* x, int n", arguments=arguments)
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: "wrong_result", 3: "ok", 4: "ok"}


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("float* y, float* x", "takes 2 arguments, but the spec gives 3"),
        ("float* y, float* x, long n", "argument 3 of twice is .* of 8 bytes, but the spec gives 'n', int32"),
    ],
)
def test_wrong_arguments_stop_the_run_before_the_first_launch(language, signature, message):
    with pytest.raises(tuner.InputError, match=message):
        tuner.optimize(write_kernel("ABORT();", language, signature=signature, parameters={"A": [1]}))
    assert cli("trials", "--json").json == []


def test_when_nothing_compiles_the_message_comes_once_and_early():
    ran = cli("optimize", write_kernel("undeclared_thing;"))
    assert ran.status == 1
    assert len(re.findall("error: .*undeclared_thing", ran.out + ran.err)) == 1
    assert ran.err.index("undeclared_thing") < ran.err.index("1/4")
    assert "none: no configuration is valid" in ran.out and "4 × compile_error" in ran.out
    assert cli("best", "--json").json["results"][0]["best"] is None


def test_without_a_reference_the_default_stands_in_and_the_output_says_so(language):
    spec = write_kernel("EACH(i) y[i] = x[i] + (A == 1);", language, reference=None, default={"A": 3})
    ran = cli("optimize", spec)
    assert "only against the outputs of A=3" in ran.out
    trials = cli("trials", "--json").json
    assert trials[0]["params"] == {"A": 3}
    assert [t["params"]["A"] for t in trials if t["status"] == "wrong_result"] == [1]


@pytest.mark.parametrize("body", ["oops;", "ABORT();", ""])
def test_without_a_reference_a_default_that_fails_leaves_no_winner(body):
    ran = cli("optimize", write_kernel(body, reference=None, default={"A": 3}), "--json")
    assert ran.status == 1 and "give a `default` that works" in ran.err
    assert ran.json["results"][0]["best"] is None


def test_a_leader_that_fails_in_the_final_rounds_is_struck_and_the_next_one_wins():
    body = f'if (A == 1 && fopen("{Path.cwd()}/broken", "r")) ABORT(); spin_us(A * A * 100); {DOUBLING}'

    def break_at_the_end(progress):
        if progress.done == progress.total:
            Path("broken").touch()

    result = tuner.optimize(write_kernel(body, parameters={"A": [1, 2, 5]}), progress=break_at_the_end)
    assert statuses(result) == {1: "crash", 2: "ok", 5: "ok"}
    assert result.best.params == result.study.best_params == {"A": 2}
