"""Tuning a whole program. The programs are mostly shell scripts, which print the time that a test wants."""

import shlex
import signal
from pathlib import Path

import psutil
import pytest
import yaml
from support import cli, start, statuses, wait_for

import tuner
from tuner.backends.command.execute import KEPT_MIB, Execution, execute
from tuner.backends.command.place import Place
from tuner.backends.command.running import _judged
from tuner.backends.registry import load_kernel, problems_without_device
from tuner.problem.spec.command import program_name
from tuner.records.build import Build
from tuner.records.command import Run
from tuner.records.measurement import Failure

TOOK = r"took ([\d.]+)"


def write_spec(command, folder=".", **keys):
    Path(folder).mkdir(exist_ok=True)
    spec = {"parameters": {"A": [1, 2]}, "command": command} | keys
    Path(folder, "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return f"{folder}/spec.yaml"


def lines(path):
    return Path(path).read_text().split()


def test_a_program_is_built_run_confirmed_resumed_and_exported():
    build = ["sh", "build.sh", "{A}", "{build_dir}"]
    spec = write_spec(
        {"build": build, "run": ["{build_dir}/prog", "{N}", "{B}"], "time_us": TOOK},
        "my project",
        parameters={"A": [1, 2, 3, 4, 5, 6], "B": ["$(touch hit); x"]},
        workloads=[{"N": 100}],
        default={"A": 2},
    )
    Path("my project/build.sh").write_text(
        'echo $1 | tee -a ../builds.log; [ $1 = 5 ] && { echo "error: no fives"; exit 1; }\n'
        'echo "A=$1" > $2/settings; ln -s $2/settings $2/link\n'
        'printf "#!/bin/sh\\n. $2/link; . ./body" > $2/prog; chmod +x $2/prog\n'
    )
    Path("my project/body").write_text(
        "mkdir running || exit 9; echo $A >> runs.log; rmdir running\n"
        "[ \"$2\" = '$(touch hit); x' ] || exit 8\n"
        "case $A in 3) echo 7 is not 8; exit 1;; 4) kill -SEGV $$;; 6) exit;; esac\n"
        "echo warming up took 1; echo took $(($1 * A)).0 us >&2\n"
    )
    assert cli("compile", spec, "--json").json["counts"] == {"ok": 5, "compile_error": 1}
    result = tuner.optimize(spec)
    assert statuses(result) == {
        1: "ok", 2: "ok", 3: "wrong_result", 4: "crash", 5: "compile_error", 6: "launch_error",
    }  # fmt: skip
    best, runs = result.best, lines("my project/runs.log")
    assert (best.params["A"], best.time_ms, best.default_ms, best.confirmed) == (1, 0.1, 0.2, True)
    assert [runs.count(a) for a in "12346"] == [
        3 + best.rounds + 3,
        3 + best.rounds,
        1,
        1,
        1,
    ]  # 3 other sizes
    assert sorted(lines("builds.log")) == [*"123456"] and not Path("my project/hit").exists()

    assert cli("optimize", spec, "--json").first["measured_now"] == 0
    assert lines("my project/runs.log") == runs
    wrong = next(trial for trial in cli("trials", "--json").json if trial["status"] == "wrong_result")
    explained = cli("explain", wrong["number"], "--json").json
    again = cli(*shlex.split(explained["command"])[3:])
    assert explained["log"] == "7 is not 8" and again.status == 1 and "7 is not 8" in again.out
    assert cli("export", "--format=csv", "-o", "out").status == cli("report").status == 0
    assert ",100,1," in Path("out/table.csv").read_text()


def test_a_compiled_program_finds_its_library_and_is_built_again_after_an_edit_of_a_header():
    Path("cost.h").write_text("#define COST 3")
    Path("cost.c").write_text('#include "cost.h"\nint cost(void) { return COST * A; }')
    Path("main.c").write_text(
        '#include <stdio.h>\nint cost(void);\nint main() { printf("took %d", cost()); }'
    )
    line = "cc -shared -fPIC -DA={A} cost.c -o {build_dir}/c.so"
    line += " && cc main.c {build_dir}/c.so -o {build_dir}/main"
    spec = write_spec(
        {"build": ["sh", "-c", line], "run": ["{build_dir}/main"], "time_s": TOOK}, parameters={"A": [2]}
    )
    assert tuner.optimize(spec).best.time_ms == 6000
    Path("cost.h").write_text("#define COST 4")
    ran = cli("optimize", spec, "--json")
    assert ran.first["best"]["time_ms"] == 8000 and "cost.h changed" in ran.err


# It leaves one process in a session of its own, and one whose parent is gone.
STRAYS = "setsid sleep 600 & echo $! >> pids.log; (setsid sleep 600 & echo $! >> pids.log)"


def survivors():
    return [pid for pid in map(int, lines("pids.log")) if psutil.pid_exists(pid)]


def test_wall_time_counts_and_no_process_outlives_its_run_or_its_deadline():
    line = f"if [ {{A}} = 1 ]; then {STRAYS}; sleep 600; else sleep 0.01; fi"
    result = tuner.optimize(write_spec({"run": ["sh", "-c", line]}), timeout_s=3)
    assert statuses(result) == {1: "timeout", 2: "ok"} and result.best.time_ms >= 10
    wait_for(lambda: not survivors())
    assert execute(["sh", "-c", STRAYS], Path(), Place(Path("place")), {}).status == 0
    assert len(lines("pids.log")) == 4 and not survivors()


def test_killing_the_tuner_ends_a_build_with_all_that_it_started():
    build = ["sh", "-c", f"cd ..; {STRAYS}; touch started; sleep 600", "{build_dir}", "{A}"]
    process = start("optimize", write_spec({"build": build, "run": ["{build_dir}/x"]}, "p"), "--jobs=1")
    wait_for(Path("started").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_for(lambda: not survivors())


def test_a_build_past_its_deadline_is_ended_and_a_longer_one_keeps_the_study():
    command = {"build": ["sh", "-c", "sleep 600", "{build_dir}", "{A}"], "run": ["{build_dir}/x"]}
    spec = write_spec(command | {"build_timeout_s": 0.5}, parameters={"A": [1]})
    identity, ran = load_kernel(spec).identity(), cli("compile", spec)
    assert ran.status == 1 and "took over 0.5 s" in ran.out + ran.err
    assert load_kernel(write_spec(command)).identity() == identity


def test_words_are_filled_in_and_left_out():
    run = ["prog", 5, "", "-a={A}", "-b={B}", "{FLAG}", "{WORK}x{device.arch}", "{{A}} ${A} {1,2}"]
    spec = write_spec(
        {"run": run},
        parameters={"A": [True, False], "B": [1, 2], "FLAG": [""]},
        only_for={"A": ["B"]},
        formulas={"WORK": "2 * N"},
        workloads=[{"N": 4}],
    )
    (problem,) = problems_without_device(spec, None, [], "sm_80")
    words = problem.candidate({"A": False, "FLAG": ""}, Build()).run.words
    assert words == ("prog", "5", "", "-a=0", "8x80", "{A} ${A} {1,2}")


def test_the_fingerprint_has_what_the_words_name_as_read_and_not_what_is_written():
    for name in (
        "a/k.cu",
        "a/inc/k.h",
        "a/other.cu",
        "a/in64.bin",
        "a/fast.cfg",
        "a/out.txt",
        "a/k.d",
        "a/7x",
    ):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("#include <k.h>")

    def files(build, **keys):
        run = ["{build_dir}/k", "--data=in{N}.bin", "{MODE}.cfg", "{N}", "--output", "out.txt", "/dev/null"]
        spec = write_spec(
            {"build": build, "run": run, **keys}, "a", parameters={"MODE": ["fast"]}, workloads=[{"N": 1}]
        )
        return {name for name in load_kernel(spec).identity() if not name.startswith("the program ")}

    read = {"spec", "in64.bin", "fast.cfg", "k.cu", "inc/k.h"}
    assert files(["c++", "-Iinc", "k.cu", "-MF", "k.d", "-o", "{build_dir}/k"]) == read
    assert files(["make", "OUT={build_dir}"], files=["k.c*", "inc"]) == read


def test_a_program_that_writes_a_file_that_counts_as_its_input_is_flagged():
    Path("result.txt").touch()
    spec = write_spec({"run": ["sh", "-c", "echo {A} >> $0", "result.txt"]}, parameters={"A": [1]})
    assert "result.txt counts as an input" in cli("optimize", spec).out


@pytest.mark.parametrize("output", ["took 1.5e+03", "took 1,500", "took 0.0", "took 1.2.3", "nothing"])
def test_a_time_that_cannot_be_right_is_no_time(output):
    with pytest.raises(Failure) as raised:
        _judged(Run(("prog",), Path(), Path(), TOOK), Execution(0, output, 1))
    assert raised.value.status == "launch_error" and raised.value.log == output


@pytest.mark.parametrize(
    ("pattern", "output"),
    [(r",([\d.]+),", "64,2.5,7"), (TOOK, "It took 2.5."), (r"^t=(\S+)$", "x\r\n\x1b[1mt=25e-1\x1b[0m\r\n")],
)
def test_a_time_is_found_in_a_row_a_sentence_and_colours(pattern, output):
    assert _judged(Run(("prog",), Path(), Path(), pattern), Execution(0, output, 1)) == 2.5


def test_of_endless_output_both_ends_are_kept():
    line = "echo first; head -c 40000000 /dev/zero; echo last"
    output = execute(["sh", "-c", line], Path(), Place(Path("place")), {}).output
    assert output.startswith("first") and output.endswith("last\n") and len(output) < (3 * KEPT_MIB) << 20


def test_the_last_time_counts_in_the_middle_of_long_output():
    line = "echo took 1; yes chatter | head -c 9000000; echo; echo took 2; yes more | head -c 9000000"
    spec = write_spec({"run": ["sh", "-c", line, "{A}"], "time_ms": TOOK}, parameters={"A": [1]})
    with tuner.Objective(spec, iters=1) as objective:
        assert objective.measure({"A": 1}).time_ms == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("{run: './prog {A}'}", "a list of words"),
        ("{run: [prog, {A}]}", "put quotes around"),
        ("{run: [prog, '{a}']}", "command.run[1]: unknown name 'a'; did you mean 'A'?"),
        ("{run: [prog, '{A}', '>', log]}", "no shell"),
        ("{run: []}", "command.run"),
        ("{build: [make]}", "command.run: this is missing"),
        ("{build: [make, 'A={A}'], run: [./prog]}", "must write into {build_dir}"),
        ("{run: [prog], time_us: '('}", "not a regular expression"),
        ("{run: [prog], time_us: 'took'}", "one pair of brackets"),
        ("{run: [prog], time_us: (1), time_s: (1)}", "give one of time_us and time_s"),
        ("{run: [prog], time_ns: (1)}", "did you mean 'time_"),
        ("{run: [prog], kernels: '(', checks_itself: true}", "command.kernels: not a regular expression"),
        ("{run: [prog], kernels: k, time_s: (1)}", "give one of time_s and kernels"),
        ("{run: [prog], constants: [k.h]}", "no such file"),
        ("{run: [prog], root: src}", "does not hold the spec"),
        ("{run: [prog], files: [src]}", "no such file"),
        ("{run: [prog]}\nlaunch: {grid: 1}", "has no 'launch'"),
        ("{run: [./absent, '{A}']}", "cannot start ./absent"),
    ],
)
def test_mistakes_are_named(command, message):
    Path("spec.yaml").write_text(f"parameters: {{A: [1]}}\ncommand: {command}\n")
    ran = cli("optimize", "spec.yaml")
    assert ran.status == 2 and message in ran.err


def test_runs_are_never_spread():
    for flag in ("--workers=2", "--executor=ray"):
        assert "one run at a time" in cli("optimize", write_spec({"run": ["echo", "{A}"]}), flag).err


@pytest.mark.gpu
def test_on_a_machine_with_a_gpu_the_study_is_of_that_gpu():
    spec = write_spec({"run": ["echo", "{A} took {device.sm_count}"], "time_ms": TOOK}, parameters={"A": [1]})
    on_gpu = cli("optimize", spec, "--json").first
    assert on_gpu["best"]["time_ms"] == on_gpu["device"]["sm_count"] > 0
    assert cli("optimize", spec, "--device=cpu", "--json").json["results"][0]["device"]["arch"] == 0


@pytest.mark.parametrize(
    "line",
    [
        "./p 4 > a.txt",
        "cat in.txt | ./p",
        "cd build/ && ./p",
        "./p|tee a",
        "OMP=1 p",
        "python p.py 2>log.txt",
    ],
)
def test_a_shell_line_is_named_after_its_program(line):
    assert program_name(["bash", "-ec", line]) == program_name(["/bin/sh", "-c", line]) == "p"
