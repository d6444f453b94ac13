"""A range of sizes, on a host kernel whose time is made of steps."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from exported import imported, run_cpp
from function_support import spend_us
from support import ROOT, cli, write_kernel

import tuner
from tuner.records.sweep import Leader, SizeRange, Sweep
from tuner.records.values import Configuration
from tuner.search.sizes import sizes_behind

TILES = [8, 24, 64]
# A tile costs its rows and an overhead, so the best one changes again and again.
TILED = "EACH(i) y[i] = 2 * x[i]; spin_us((n + A - 1) / A * (A + 12));"


def cost(n, tile):
    return -(-n // tile) * (tile + 12)


def tiled(body=TILED, **keys):
    return write_kernel(body, **{"parameters": {"A": TILES}, "default": {"A": 8}, **keys})


def export(format, *flags):
    ran = cli("export", "--format", format, "-o", format, *flags)
    assert ran.status == 0, ran.err


def test_every_format_serves_each_size_with_nearly_its_best_tile():
    spec = tiled(workloads=[{"N": "1..300"}])
    ran = cli("optimize", spec)
    assert ran.status == 0 and "twice N=1..300 on" in ran.out and "measured at" in ran.out
    for format in ("python", "cpp", "json", "csv"):
        export(format)
    sizes = range(1, 301)
    package = imported("twice_tuned")
    chosen = [package.select(0, N=n).constants["A"] for n in sizes]
    losses = [cost(n, a) / min(cost(n, tile) for tile in TILES) for n, a in zip(sizes, chosen, strict=True)]
    assert max(losses[:100]) == 1 and max(losses) < 1.1 and sum(losses) / len(losses) < 1.01
    assert package.select(0, N=5000).constants["A"] == chosen[-1]

    program = """#include "twice_policy.hpp"
    #include <iostream>
    int main() { for (int n = 1; n <= 300; ++n) std::cout << twice_tuned::select(0, {n}).a << '\\n'; }"""
    assert list(map(int, run_cpp(program))) == chosen
    rows = json.loads(Path("json/table.json").read_text())["entries"]
    by_json = [r["params"]["A"] for r in rows for _ in range(r["interval"]["from"], r["interval"]["to"] + 1)]
    rows = csv.DictReader(Path("csv/table.csv").read_text().splitlines())
    assert by_json == chosen == [int(r["A"]) for r in rows for _ in range(int(r["from"]), int(r["to"]) + 1)]

    export("python", "--max-variants=2")
    assert len({imported("twice_tuned").select(0, N=n).constants["A"] for n in sizes}) == 2

    again = cli("optimize", spec, "--json")
    assert not any(result["measured_now"] for result in again.json["results"])
    assert "timed at" not in again.err and again.json["ranges"] == cli("best", "--json").json["ranges"]

    assert cli("merge", "studies/tuner.db", "-o", "merged.db").status == 0
    assert cli("best", "--storage", "merged.db", "--json").json["ranges"] == again.json["ranges"]
    assert cli("report", "-o", "r.html").status == 0 and "measured at" in Path("r.html").read_text()


def test_verify_draws_sizes_that_were_not_tuned():
    spec = tiled('EACH(i) y[i] = 2 * x[i] + (getenv("BREAK") && n != 1 && n != 64); spin_us(A);')
    assert cli("optimize", spec, "--shape=N=1..64", "--export=out").status == 0
    assert "drawn at random" in cli("verify", "out").out
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BREAK", "1")
        assert cli("verify", "out").status == 1


def test_a_leader_that_is_wrong_between_the_searched_sizes_serves_none_of_them():
    spec = tiled("EACH(i) y[i] = 2 * x[i] + (A == 64 && n > 16 && n < 64); spin_us((n + 9) * (99 - A) / 9);")
    result = tuner.optimize(spec, workloads="N=1..256")
    export("python")
    select = imported("twice_tuned").select
    searched = result.ranges[0].sweep.searched
    assert {select(0, N=n).constants["A"] for n in range(1, 300) if n not in searched} == {24}
    assert select(0, N=256).constants["A"] == 64


def test_builds_for_round_sizes_serve_those_and_others_the_rest():
    spec = tiled(
        "EACH(i) y[i] = 2 * x[i]; spin_us((n + 9) * (99 - A) / 9);", constraints=["A == 8 or N % A == 0"]
    )
    tuner.optimize(spec, workloads={"N": "1..256"})
    export("python")
    select = imported("twice_tuned").select
    assert [select(0, N=n).constants["A"] for n in (63, 64, 65, 128, 192, 193)] == [8, 64, 8, 64, 64, 8]


def test_an_interval_ends_where_the_baseline_takes_the_lead_and_a_function_has_ranges_too():
    def doubled(x, V):
        spend_us(100 + 10 * len(x) if V else 400 + len(x))
        return 2 * x

    def library(x):
        spend_us(500)
        return 2 * x

    def inputs(N, rng):
        return {"x": rng.standard_normal(N)}

    result = tuner.optimize(
        doubled, parameters={"V": [0, 1]}, inputs=inputs, baseline=library, workloads={"N": "1..256"}, jobs=1
    )
    small, middle, large = result.ranges[0].intervals
    assert [i.leader.params["V"] for i in (small, middle, large)] == [1, 0, 0]
    assert 30 <= small.last <= 36 and middle.gain > 1 > large.gain
    export("python")
    assert imported("doubled_tuned").select(0, N=200).vs_baseline == pytest.approx(large.gain, 1e-3)
    export("vllm")
    table = json.loads(next(Path("vllm").glob("device_name*")).read_text())
    assert table[str(small.last)] == {"V": 1} and table[str(small.last + 1)] == {"V": 0}


def test_separate_sizes_are_told_of_ranges():
    assert "--shape N=8..64" in cli("optimize", tiled(), "--shape=8", "--shape=64").out


@pytest.mark.parametrize(
    ("flags", "keys", "message"),
    [
        (["--shape=N=9..3"], {}, "runs upwards"),
        (["--shape=0..3"], {}, "runs upwards"),
        (["--shape=N=1..3,M=1..3"], {"workloads": [{"N": 4, "M": 4}]}, "only one variable"),
        (["--shape=T=1..3"], {"workloads": [{"N": 4, "T": "a"}]}, "T is no size"),
        (["--shape=1..9", "--shape=2..9"], {}, "several ranges end at N=9"),
        (["--shape=1..9"], {"defines": ["N"]}, "N is compiled in"),
    ],
)
def test_a_bad_range_is_refused(flags, keys, message):
    ran = cli("optimize", tiled(**keys), *flags)
    assert ran.status == 2 and message in ran.err and not Path("studies/tuner.db").exists()


def test_a_cell_of_a_csv_file_may_be_a_range():
    Path("sizes.csv").write_text("\ufeffn;Weight\r\n1..20;2,5\r\n", newline="")
    (tuned,) = tuner.optimize(tiled(), workloads="sizes.csv").ranges
    assert (tuned.intervals[0].first, tuned.intervals[-1].last) == (1, 20)


@pytest.mark.gpu
def test_large_sizes_are_timed_on_the_arrays_of_the_largest_and_verified_on_their_own():
    launch = {"grid": "ceil_div(N, 256 * A)", "block": 256}
    spec = write_kernel(language="cuda", parameters={"A": [1, 4, 16]}, default={"A": 1}, launch=launch)
    ran = cli("optimize", spec, "--shape=N=100000..8000000", "--l2=rotate", "--export=out", "--json")
    (tuned,) = ran.json["ranges"]
    times = {at["size"]: at["time_ms"] for interval in tuned["intervals"] for at in interval["measured"]}
    assert len(times) > len(tuned["searched"]) and (min(times), max(times)) == (100_000, 8_000_000)
    assert cli("verify", "out", "--max-regression=1000%").status == 0


@pytest.mark.gpu
def test_the_example_puts_an_export_into_a_model():
    pytest.importorskip("torch")
    folder = ROOT / "examples/pytorch_linear"
    rows = (folder / "layers.csv").read_text().replace("1..256", "30..40")
    Path("layers.csv").write_text(rows)
    flags = "--workloads=layers.csv", "--trials=2", "--export=tuned", "--export-format=python"
    assert cli("optimize", *flags).status == 0
    environment = os.environ | {"PYTHONPATH": "tuned"}
    command = [sys.executable, folder / "tuned_linear.py"]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert ran.stdout.count("right") == 3, ran.stderr


def test_sizes_that_the_reference_refuses_are_neither_searched_nor_served():
    result = tuner.optimize(tiled(reference="return 2 * x.reshape(-1, 4).reshape(-1)"), workloads="4..128")
    assert {interval.grain for interval in result.ranges[0].intervals} == {4}


def test_a_constraint_that_is_added_frees_the_configuration_that_was_wrong_without_it():
    body = "EACH(i) y[i] = i < n / A * A ? 2 * x[i] : 0; spin_us(80 / A);"
    keys = {"parameters": {"A": [1, 8]}, "default": {"A": 1}}
    tuner.optimize(tiled(body, **keys), workloads="1..64")
    tuner.optimize(tiled(body, **keys, constraints=["N % A == 0"]), workloads="1..64")
    assert "N=8..64" in cli("export", "--format=python", "-o", "python").out
    assert [imported("twice_tuned").select(0, N=n).constants["A"] for n in (40, 41)] == [8, 1]


def test_sizes_at_which_the_baseline_is_ahead_are_searched_unless_a_search_nearby_lost_as_much():
    sweep = Sweep(SizeRange("N", 1, 4096), "", has_baseline=True)
    sweep.rounds = [[1, 128, 1024, 4096]]
    sweep.leaders = [Leader(1024, Configuration({"A": 8}), 1)]
    slowdowns = {1: 1.5, 2: 1.5, 128: 0.9, 129: 1.05, 200: 1.02, 1024: 1, 1025: 1.1, 1153: 1.2, 4096: 1}
    sweep.times_ms = {size: {sweep.leaders[0]: size * slowdown} for size, slowdown in slowdowns.items()}
    sweep.others_ms = {size: float(size) for size in slowdowns}
    assert sizes_behind(sweep, 3) == [1153, 129]
