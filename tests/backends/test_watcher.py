"""Watching a program's kernels and what it copies back: with a stand-in for CUPTI, and on a GPU."""

import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import stand_in_cupti
import yaml
from support import ROOT, cli, statuses

import tuner
from tuner.backends.command.watched import Watched
from tuner.checking.copied_back import RightResults, likely_type, require_right
from tuner.init.program import observe
from tuner.measure.program import device
from tuner.records.command import CopiedBack, Copy
from tuner.records.measurement import Failure


@pytest.fixture(scope="session")
def linking(tmp_path_factory):
    return stand_in_cupti.build(tmp_path_factory.mktemp("cupti"))


@pytest.fixture
def program(linking, monkeypatch):
    """Writes a program with the constant A, which is 1, and its spec."""
    for module in (device, observe):
        monkeypatch.setattr(module, "require_watching", lambda *_, **__: None)
    monkeypatch.setattr("tuner.measure.machine.driver_is_absent", lambda: True)

    def write(body, values=(1, 2, 3), before="", **command):
        Path("p.c").write_text(
            f"{stand_in_cupti.DECLARATIONS}\n#define A 1\n{before}\nint main() {{ {body} }}\n"
        )
        Path("Makefile").write_text(f"p: p.c\n\tcc p.c -o p {linking}\n")
        command = {"build": ["make"], "run": ["./p"], "constants": ["p.c"], "kernels": ".*", **command}
        Path("spec.yaml").write_text(yaml.safe_dump({"parameters": {"A": list(values)}, "command": command}))
        return "spec.yaml"

    return write


def test_only_matching_kernels_count_and_few_runs_are_made(program):
    count = f'FILE* log = fopen("{Path.cwd().parent}/{Path.cwd().name}.runs", "a"); fputc(48 + A, log);'
    body = f'{count} launch("_Z4stepPf", 60 / A, 0); launch("fill", 100 * A, 0); int x = 7; copy_back(&x, 4);'
    best = tuner.optimize(program(body, kernels="^step")).best
    assert (best.params, best.time_ms, best.default_ms) == ({"A": 3}, 0.02, 0.06)
    runs = Path(f"{Path.cwd()}.runs").read_text()
    assert [runs.count(a) for a in "123"] == [2 + 1 + 3, 1, 1 + 3]


START = 'launch("k", 60 / A, 0); int x = 7; copy_back(&x, 4); usleep(700000);'


def test_only_the_default_and_the_winner_run_on_after_their_last_copy(program):
    """A=2 would fail at its end. Each run leaves a lock until then, in its folder and in TMPDIR."""
    locks = 'if (mkdir("lock", 0700) || chdir(getenv("TMPDIR")) || mkdir("lock", 0700)) return 1;'
    spec = program(f'{locks} {START} rmdir("lock"); return A == 2;', before="#include <sys/stat.h>")
    ran = cli("optimize", spec)
    assert "A=3" in ran.out and "3.00×" in ran.out and "3 ok" in ran.out and "last copy" in ran.err
    for flags in [], ["--thorough"]:
        assert "wrong_result" in cli("run", spec, "--set", "A=2", *flags).out


def test_a_leader_that_fails_after_its_last_copy_gives_way(program):
    after = 'if (A == 2 || A == 4) launch(A == 4 ? "k" : "tidy", 99, 0); if (A == 5) copy_back(&x, 4);'
    spec = program(f"{START} {after} return A == 3;", range(1, 6), kernels="^k")
    result = tuner.optimize(spec, sampler="grid")
    assert statuses(result) == {1: "ok", 2: "ok", 3: "wrong_result", 4: "launch_error", 5: "wrong_result"}
    assert result.best.params == {"A": 2}


@pytest.mark.parametrize(
    ("rest", "run"),
    [
        ('launch("k", 1, 0);', ["./p"]),
        ('chdir(getenv("HOME")); fopen(".history", "w");', ["./p"]),
        ('chdir(getenv("HOME")); mkdir("lock", 0700); rmdir("lock");', ["./p"]),
        ("", ["sh", "-c", "timeout 60 ./p || exit 1"]),
    ],
)
def test_every_run_goes_to_its_end_where_the_rest_may_matter(
    program, rest, run, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    spec = program(f"{START} {rest} return A == 1;", [2, 1], before="#include <sys/stat.h>", run=run)
    Path("p.c").write_text(Path("p.c").read_text().replace("#define A 1", "#define A 2"))
    assert statuses(tuner.optimize(spec, sampler="grid")) == {2: "ok", 1: "wrong_result"}


def test_a_series_of_single_doubles_may_round_otherwise(program):
    body = """
        launch("k", 9, 0);
        for (int i = 1; i < 900; i++) {
            double x = 1 / (i + 0.37) * (1 + (A == 2) * 3e-16 + (A == 3 && i == 500) * 1e-3);
            copy_back(&x, 8);
        }"""
    assert statuses(tuner.optimize(program(body))) == {1: "ok", 2: "ok", 3: "wrong_result"}


def compared(wanted, got):
    def copied(name, values):
        values.tofile(name)
        return CopiedBack(Path(name), (Copy(values.nbytes),))

    try:
        require_right([copied("got", got)], [RightResults(copied("wanted", wanted))])
    except Failure:
        return False
    return True


def test_one_wrong_value_among_a_few_floats_never_passes_for_a_doubles_rounding():
    rng = np.random.default_rng(0)
    for _ in range(300):
        wanted = (rng.uniform(1, 2, 2 * rng.integers(1, 17)) * 2.0 ** rng.integers(-2, 3)).astype("f4")
        wanted[rng.integers(len(wanted))] *= 8
        got = wanted.copy()
        got[rng.integers(len(got))] *= 1.02
        assert not compared(wanted, got)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_doubles_that_look_like_floats_are_never_off_by_much(count):
    rng = np.random.default_rng(0)
    cases = rng.uniform(0.1, 100, (150, count))
    # One double in 128 looks like an index and a float, which must be equal.
    assert sum(compared(wanted, wanted * (1 + 1e-15)) for wanted in cases) >= 145
    for wanted in cases:
        assert not any(compared(wanted, wanted * factor) for factor in (2, 0.25, -1, 1.2, 1.001))


@pytest.mark.parametrize("kinds", ["63f4,i4", "63f8,i8"])
@pytest.mark.parametrize(("count", "found"), [(5, 999), (0, 1), (1, 0), (-1, -2)])
def test_an_integer_among_floats_must_be_equal(kinds, count, found):
    wanted, got = (np.array([(np.arange(63) + 1.1, n)], kinds) for n in (count, found))
    assert not compared(wanted, got)


@pytest.mark.parametrize(
    ("kernels", "tolerance", "status"),
    [
        (["_Z3sumPKhPii"], "", "wrong_result"),
        (["_Z3sumIjEvPK5uint4PT_m", "_Z5clearPj"], "", "wrong_result"),
        (["_Z3sumPKhPii"], "tolerance: {rtol: 0.001}", "ok"),
        (["_Z3sumPKiPf"], "", "ok"),
        (["_Z3sumPKiPh"], "", "ok"),
        (["_Z3sumPiP6Totals"], "", "ok"),
        (["_Z5countPi", "sum"], "", "ok"),
    ],
)
def test_a_large_sum_must_be_equal_where_the_kernels_take_only_integers(program, kernels, tolerance, status):
    """Its bytes are those of the float 1.0, give or take a rounding."""
    launches = "".join(f'launch("{kernel}", 9, 0);' for kernel in kernels)
    spec = Path(program(f"{launches} int sum = 1065353217 + A; copy_back(&sum, 4);", [1, 2]))
    spec.write_text(spec.read_text() + tolerance)
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: status}


def test_floats_that_fade_into_subnormals_may_round_otherwise():
    wanted = np.concatenate([np.linspace(1.1, 2.3, 4000), 0.5 ** np.arange(150.0)]).astype("f4")
    got = wanted.copy()
    got.view("i4")[-10:] += 1
    assert compared(wanted, got)


def test_a_tolerance_counts_for_a_series_of_single_doubles(program):
    body = """
        launch("k", 9, 0);
        for (int i = 1; i < 200; i++) {
            double x = i / 7.0 * (A == 2 ? 1 + 1e-7 : A == 3 && i == 22 ? 1.2 : 1);
            copy_back(&x, 8);
        }"""
    spec = Path(program(body))
    spec.write_text(spec.read_text() + "tolerance: {rtol: 0.01}\n")
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: "ok", 3: "wrong_result"}


def test_doubles_at_and_near_round_numbers_may_round_otherwise():
    rng = np.random.default_rng(0)
    solution = np.arange(1.0, 201)
    one, other = (solution * (1 + 1e-14 * rng.normal(size=200)) for _ in range(2))
    assert compared(one, other) and compared(solution, one) and compared(np.ones(1), np.ones(1) + 2e-16)
    assert not compared(one, other + 1e-6)


@pytest.mark.parametrize(("index", "value"), [(500, 1.3), (500, 3.0), (-1, 1.3)])
@pytest.mark.parametrize("count", [1, 64])
def test_an_index_beside_a_float_is_not_the_end_of_a_double(index, value, count):
    wanted = np.array([(index, value)] * count, "i4,f4")
    got = wanted.copy()
    got["f0"][0] += 1 if index >= 0 else -1
    assert not compared(wanted, got)


def test_a_tolerance_lets_floats_differ_by_more_and_the_refusal_suggests_it(program):
    body = """
        float x[64]; for (int i = 0; i < 64; i++) x[i] = (i + 1.1f) * (A == 2 ? 1.0005f : A == 3 ? 1.1f : 1);
        launch("k", 60 / A, 0); copy_back(x, sizeof x);"""
    spec = Path(program(body))
    logs = {m.params["A"]: m.log for m in tuner.optimize(spec).measurements if not m.ok}
    assert "`tolerance`" in logs[2] and "`tolerance`" not in logs[3]
    spec.write_text(spec.read_text() + "tolerance: {rtol: 0.01}\n")
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: "ok", 3: "wrong_result"}
    spec.write_text(spec.read_text().replace("kernels: .*", ""))
    assert "no results are compared" in cli("optimize", spec).err


@pytest.mark.parametrize(("saved_us", "wanted"), [(1, 1), (100, 2)])
def test_the_winner_changes_no_constant_that_makes_no_difference(program, saved_us, wanted):
    body = f'launch("k", 6000 / A - (B == 2) * (A == 1 ? 1 : {saved_us}), 0); int x = 7; copy_back(&x, 4);'
    spec = Path(program(body, [1, 2], before="#define B 1"))
    spec.write_text(spec.read_text() + "  B: [1, 2]\n")
    assert tuner.optimize(spec).best.params == {"A": 2, "B": wanted}
    assert cli("report").status == 0
    assert ("the fewest constants wins" in Path("report.html").read_text()) == (wanted == 1)


@pytest.mark.parametrize(("joint_us", "wanted"), [(0, 1), (500, 2)])
def test_the_first_run_finds_the_plainest_winner_and_the_second_measures_nothing(program, joint_us, wanted):
    time = f"(A == 1 ? 6000 : 3000 - (B == 2) * {joint_us}) - (B > 1) - (C > 1)"
    body = f'launch("k", {time}, 0); int x = 7; copy_back(&x, 4);'
    spec = Path(program(body, range(1, 9), before="#define B 1\n#define C 1"))
    spec.write_text(spec.read_text() + "  B: [1, 2]\n  C: [1, 2, 3, 4, 5, 6]\n")
    first, second = (tuner.optimize(spec, trials=20) for _ in range(2))
    assert (first.best.params["B"], first.best.params["C"]) == (wanted, 1)
    assert second.best.params == first.best.params and second.results[0].measured_now == 0


def test_kernels_that_overlap_count_once():
    launches = {"a": [np.array([[0, 4_000_000], [9_000_000, 10_000_000]])], "b": [np.array([[1, 5_000_000]])]}
    assert Watched(launches).time_ms(".*") == 6


def test_results_may_round_otherwise_and_come_in_other_pieces_and_no_more(program):
    body = """
        float x[64]; for (int i = 0; i < 64; i++) x[i] = (i + 1.1f) * (A == 2 ? 1.0000002f : 1);
        x[40] += 0.5f * (A == 3);
        launch("k", 100 - A, A == 6 ? 9 : 0);
        if (A == 4) copy_back(x, 128), copy_back(x + 32, 128);
        else if (A != 7) copy_back(x, A == 5 ? 252 : 256);"""
    result = tuner.optimize(program(body, range(1, 8)), sampler="grid")
    assert statuses(result) == {
        1: "ok", 2: "ok", 3: "wrong_result", 4: "ok", 5: "wrong_result", 6: "launch_error", 7: "wrong_result",
    }  # fmt: skip
    reasons = {m.params["A"]: m.reason for m in result.measurements}
    assert (
        "[40] = 41.6 for 41.1" in reasons[3] and "252 bytes" in reasons[5] and "invalid launch" in reasons[6]
    )


@pytest.mark.parametrize("copy", ["copy_back_2d", "copy_back_in_a_graph"])
def test_a_copy_with_a_pitch_is_compared_without_its_gaps(program, copy):
    body = f'char x[12] = {{}}; x[A == 2 ? 6 : A == 3 ? 9 : 0] = 1; launch("k", 9, 0); {copy}(x);'
    assert statuses(tuner.optimize(program(body))) == {1: "ok", 2: "ok", 3: "wrong_result"}


def test_children_are_watched_in_any_order_however_they_end(program):
    body = """
        for (int i = 0; i < 2; i++) {
            int x = (A == 2 ? 1 - i : i) + (A == 3);
            if (!fork()) { launch("k", 9, 0); copy_back(&x, 4); _exit(0); }
            wait(0);
        }"""
    assert statuses(tuner.optimize(program(body))) == {1: "ok", 2: "ok", 3: "wrong_result"}


def test_results_that_round_otherwise_in_each_run_get_a_tolerance_that_serves(program):
    body = """
        double x[64], noise = 1 + 1e-9 * (time(0) % 100);
        for (int i = 0; i < 64; i++) x[i] = (i + 1) / 7.0 * noise * (A == 3 ? 1.001 : 1);
        launch("k", 60 / A, 0); copy_back(x, sizeof x);"""
    spec = Path(program(body))
    ran = cli("optimize", spec)
    assert ran.status == 1 and "`tolerance: {rtol: 1.0e-06}`" in ran.err
    spec.write_text(spec.read_text() + "tolerance: {rtol: 1.0e-06}\n")
    assert statuses(tuner.optimize(spec)) == {1: "ok", 2: "ok", 3: "wrong_result"}


def test_a_run_without_kernel_time_fails_though_it_exits_with_0(program):
    body = 'int x = 1; if (A != 2) launch("k", A == 3 ? 0 : 5, 0); copy_back(&x, 4);'
    assert statuses(tuner.optimize(program(body))) == {1: "ok", 2: "launch_error", 3: "launch_error"}


@pytest.mark.parametrize(
    ("copy", "cause"),
    [("", "copies nothing back"), ("long t = time(0); copy_back(&t, 8);", "from run to run")],
)
def test_without_results_to_compare_a_winner_needs_the_programs_own_check(program, copy, cause):
    body = f'launch("k", 6 / A, 0); {copy} return A == 3;'
    ran = cli("optimize", program(body))
    assert ran.status == 1 and cause in ran.err and "checks_itself" in ran.err and "Winner" not in ran.out
    ran = cli("optimize", program(body, checks_itself=True), "--export=out")
    assert "A=2" in ran.out and cause in ran.out and "against nothing" in ran.out
    assert json.loads(Path("out/manifest.json").read_text())["checked_against"].startswith("nothing")


def test_init_proposes_what_the_heavy_kernel_depends_on_and_the_patch_follows(program, monkeypatch):
    monkeypatch.setattr("tuner.init.program.observe.describe_gpu", lambda _: None)
    monkeypatch.setattr("tuner.init.program.observe.reserved", lambda *_: nullcontext())
    before = """
        enum { ROWS = 64, NUM_ITERATIONS = 4, LIGHT = 8, PRINTED = 3 };
        #define THREADS (32 * A)
        #if 0
        __global__ void heavy(int* x) { for (int i = 0; i < NUM_ITERATIONS; i++) x[i] = ROWS; }
        __global__ void light() { __shared__ int s[LIGHT]; }
        void go(int* x) { dim3 block(THREADS); heavy<<<1, block>>>(x); printf("%d", PRINTED); }
        #endif"""
    heavy = 'launch("_Z5heavyPi", ROWS * (9 + abs(A - 4)), 0);'
    program(f'int x = ROWS; {heavy} launch("light", 1, 0); copy_back(&x, 4);', before=before)
    ran = cli("init", "--build", "make", "--run", "./p")
    assert ran.status == 0 and "99.9%" in ran.out and not Path("p").exists()
    assert yaml.safe_load(Path("p.yaml").read_text())["parameters"] == {
        "A": [1, 2, 4, 8], "ROWS": [16, 32, 64, 128, 256],
    }  # fmt: skip
    ran = cli("optimize", "p.yaml", "--export=tuned", "--export-format=patch")
    assert "ROWS stays 64" in ran.out and "4 ok, 2 wrong_result" in ran.out
    subprocess.run(["git", "apply", "tuned/p.patch"], check=True)
    assert "#define A 4\n" in Path("p.c").read_text()


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (lambda rng: rng.normal(size=999).astype("f4"), "float32"),
        (lambda rng: rng.normal(size=1000).astype("f4"), "float32"),
        (lambda rng: rng.normal(size=1000), "float64"),
        (lambda rng: np.arange(1000.0), "float64"),
        (lambda rng: np.arange(1000, dtype="f4"), "float32"),
        (lambda rng: np.arange(1000, dtype="i4"), "int32"),
        (lambda rng: np.arange(1000), "int64"),
        (lambda rng: rng.integers(2**32, size=1000, dtype="u4"), "int32"),
        (lambda rng: rng.integers(60, 70, size=1000, dtype="u1"), "int32"),
        (lambda rng: rng.random(1000).astype("f2"), "int32"),
    ],
)
def test_only_what_is_surely_floats_gets_a_tolerance(values, wanted):
    assert likely_type(values(np.random.default_rng(0)).view(np.uint8)) == wanted


@pytest.mark.no_driver
def test_without_a_gpu_init_says_so_before_it_builds():
    ran = cli("init", "--build=false", "--run=./p")
    assert ran.status == 3 and "no NVIDIA driver" in ran.err


@pytest.mark.gpu
@pytest.mark.parametrize(
    "way", ["plain", "unified", "async", "2d", "symbol", "graph", "child", "reset", "slow"]
)
def test_on_a_gpu_each_way_of_copying_back_is_compared(way):
    shutil.copy(ROOT / "tests/programs/copies.cu", ".")
    command = {
        "build": ["nvcc", "-arch=native", "copies.cu", "-o", "copies"],
        "run": ["./copies", way], "constants": ["copies.cu"], "kernels": "fill",
    }  # fmt: skip
    result = tuner.optimize({"parameters": {"FAULT": [0, 1, 2, 3]}, "command": command}, sampler="grid")
    assert [m.status for m in sorted(result.measurements, key=lambda m: m.params["FAULT"])] == [
        "ok", "wrong_result", "crash", "launch_error",
    ], [(m.reason, m.log) for m in result.measurements]  # fmt: skip
    assert 0 < result.best.time_ms < 1


@pytest.mark.gpu
def test_on_a_gpu_a_python_program_with_a_pytorch_extension_is_watched():
    shutil.copytree(ROOT / "tests/programs/extension", ".", dirs_exist_ok=True)
    command = {
        "build": [sys.executable, "setup.py", "build_ext", "--inplace"],
        "run": [sys.executable, "use.py"], "constants": ["halve.cu"], "kernels": "halve",
    }  # fmt: skip
    result = tuner.optimize({"parameters": {"FAULT": [0, 1]}, "command": command}, sampler="grid")
    assert {m.params["FAULT"]: m.status for m in result.measurements} == {0: "ok", 1: "wrong_result"}
    assert 0 < result.best.time_ms < 1 and not list(Path().glob("*.so"))
