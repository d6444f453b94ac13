"""An export and a report follow what the user meant, in a database that holds other runs too."""

import json
import re
from pathlib import Path

import pytest
from support import DOUBLING, cli, write_kernel

import tuner

# The best A is N.
BODY = f"spin_us(100 + 200 * (A - n) * (A - n)); {DOUBLING}"
WEIGHTED = [{"N": 3}, {"N": 4, "weight": 100}]


def exported(*flags):
    ran = cli("export", "-o", "out", "--json", *flags)
    assert ran.status == 0, ran.err
    return ran.json


def overviews():
    assert cli("report").status == 0
    found = re.findall(
        r'<template id="overview-\d">(.*?)</template>', Path("report.html").read_text(), re.DOTALL
    )
    return [re.sub("<.*?>", " ", html) for html in found]


def test_earlier_workloads_do_not_outvote_the_last_run():
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads=[{"N": 1, "weight": 1000}, {"N": 2, "weight": 1000}])
    single = tuner.optimize(spec, workloads=WEIGHTED).best_for_all
    manifest = exported("--max-variants=1")
    assert [entry["params"] for entry in manifest["entries"]] == [single.params] * 4 == [{"A": 4}] * 4
    assert manifest["loss"] == round(single.loss, 4)
    assert "last run: N=3; N=4. 2 others had no say" in cli("export", "-o", "out", "--max-variants=1").err
    (overview,) = overviews()
    assert f"With one configuration: {single.loss:.1%} lost" in overview and "2 workloads" in overview
    assert [entry["params"]["A"] for entry in exported()["entries"]] == [1, 2, 3, 4]

    tuner.optimize(spec, workloads=[{"N": 1}, {"N": 2, "weight": 1}])
    assert exported("--max-variants=1")["entries"][0]["params"] == {"A": 1}


def test_a_weight_changes_only_when_one_is_given():
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads=WEIGHTED)
    assert cli("optimize", spec, "--shape=4").status == 0
    assert [(e["weight"], e["params"]["A"]) for e in exported("--max-variants=1")["entries"]] == [
        (1, 4),
        (100, 4),
    ]
    assert cli("optimize", spec, "--shape=N=4,weight=0.01").status == 0
    assert exported("--max-variants=1")["entries"][0]["params"] == {"A": 3}


@pytest.mark.parametrize("flags", [["-i", "5"], ["--study=mine"]])
def test_a_new_study_takes_the_weight_of_the_last(flags):
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads=WEIGHTED)
    assert cli("optimize", spec, "--shape=4", *flags).status == 0
    assert [entry["weight"] for entry in exported()["entries"]] == [1, 100]


@pytest.mark.parametrize("order", [("a.db", "b.db"), ("b.db", "a.db")])
def test_merging_keeps_a_weight(order):
    spec = write_kernel(BODY)
    for storage, workloads in zip(order, (WEIGHTED, {"N": [3, 4]}), strict=True):
        tuner.optimize(spec, workloads=workloads, storage=storage)
    assert cli("merge", "b.db", "-o", "a.db").status == 0
    assert [entry["weight"] for entry in exported("--storage=a.db")["entries"]] == [1, 100]


@pytest.mark.parametrize("order", [("a.db", "b.db"), ("b.db", "a.db")])
def test_merging_takes_the_weight_that_was_given_last_even_if_it_is_one(order):
    spec = write_kernel(BODY)
    earlier, later = order
    tuner.optimize(spec, workloads=WEIGHTED, storage=earlier)
    tuner.optimize(spec, workloads=[{"N": 3}, {"N": 4, "weight": 1}], storage=later)
    tuner.optimize(spec, workloads={"N": [3, 4]}, storage=earlier)
    assert cli("merge", "b.db", "-o", "a.db").status == 0
    assert [entry["weight"] for entry in exported("--storage=a.db")["entries"]] == [1, 1]


def test_a_short_try_does_not_replace_a_full_study_unless_it_has_tried_its_winner():
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads={"N": [1, 4]})
    tuner.optimize(spec, workloads={"N": [1, 4]}, iters=1, trials=1, sampler="grid")
    entries = exported()["entries"]
    assert [(e["params"]["A"], "adaptive" in e["timing"]) for e in entries] == [(1, False), (4, True)]


def test_an_earlier_range_does_not_outvote_the_last_run():
    body = f"spin_us(100 + 400 * (n > 16 ? 4 - A : A - 1)); {DOUBLING}"
    spec = write_kernel(body)
    tuner.optimize(spec, workloads={"N": "1..16"})
    tuner.optimize(spec, workloads=[{"N": 33}, {"N": 34, "weight": 100}])
    manifest = exported("--max-variants=1")
    assert {entry["params"]["A"] for entry in manifest["entries"]} == {4} and manifest["loss"] == 0
    assert "With one configuration: 0.0% lost" in overviews()[0]


def test_resuming_one_workload_leaves_the_others_in_the_export():
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads={"N": [1, 2]})
    exported("--format=cpp")
    ran = cli("optimize", spec, "--shape=1", "--export=out")
    assert (
        "Wrote out (json, cpp)" in ran.err
        and len(json.loads(Path("out/table.json").read_text())["entries"]) == 2
    )
    assert "out no longer has N=1; N=2" in cli("optimize", spec, "--shape=3", "--export=out").err


def test_the_winner_by_time_is_exported_unless_another_is_asked_for():
    Path("table.csv").write_text("a,time_ms,status,energy_j\n1,1,ok,0.6\n2,1.9,ok,0.3\n")
    tuner.optimize(replay="table.csv", objective="energy")
    assert exported()["objective"] == "energy"
    for objective in ("time", "energy"):
        tuner.optimize(replay="table.csv", objective=objective)
    for flags, objective, winner in [((), "time", 1), (("--objective=Energy",), "energy", 2)]:
        assert exported(*flags)["objective"] == objective
        table = json.loads(Path("out/table.json").read_text())
        assert (table["objective"], table["entries"][0]["params"]) == (objective, {"a": winner})
    assert "were tuned for energy and time" in cli("export", "-o", "out", "--objective=edp").err


def test_a_short_cold_run_stands_beside_a_full_warm_one():
    spec = write_kernel(BODY)
    tuner.optimize(spec, workloads=WEIGHTED)
    tuner.optimize(spec, workloads=WEIGHTED[:1], l2="cold", trials=1, iters=1)
    (warm,) = overviews()
    assert "twice with warm L2: 2 workloads" in warm and "export --l2 warm" in warm
    for flags, modes in [((), ["warm", "warm"]), (("--l2=cold",), ["cold"])]:
        assert [entry["timing"].split()[-2] for entry in exported(*flags)["entries"]] == modes


@pytest.fixture
def package():
    tuner.optimize(write_kernel(BODY), workloads={"N": 1})
    exported("--format=python")
    return Path("out/twice_tuned/__init__.py")


def test_an_edited_file_is_kept_or_the_export_is_refused(package):
    project = Path("out/pyproject.toml")
    project.write_text(project.read_text().replace('"0"', '"1.2"'))
    tuner.optimize("spec.yaml", workloads={"N": 2})
    for _ in range(2):
        assert len(exported("--format=python")["entries"]) == 2 and '"1.2"' in project.read_text()
    package.write_text(package.read_text() + "# mine\n")
    tuner.optimize("spec.yaml", workloads={"N": 3})
    ran = cli("export", "-o", "out", "--format=python")
    assert ran.status == 2 and f"{package} has been edited" in ran.err and "# mine" in package.read_text()


def test_all_formats_of_a_folder_stay_current(package):
    before = package.read_text()
    tuner.optimize("spec.yaml", workloads={"N": 2})
    assert [*exported("--format=json")["formats"]] == ["json", "python"] and package.read_text() != before
    Path("out/table.json").unlink()
    assert [*exported("--format=cpp")["formats"]] == ["cpp", "python"]
    assert cli("verify", "out", "--json").json["checks"][0]["passed"]


def test_two_kernels_may_share_a_folder():
    for name, size in [("twice", 1), ("other", 1), ("twice", 2)]:
        spec = write_kernel(BODY, kernel={"name": name}, preamble=f"#define twice {name}")
        tuner.optimize(spec, workloads={"N": size})
        exported(spec, "--format=cpp")
    assert {path.name for path in Path("out").glob("*.hpp")} == {"twice_policy.hpp", "other_policy.hpp"}
    exported(write_kernel(BODY, kernel={"name": "other"}, preamble="#define twice other"), "--format=json")
    tuner.optimize(write_kernel(BODY, preamble="#define twice twice"), workloads={"N": 3})
    before = Path("out/twice_policy.hpp").read_text()
    assert [*exported("spec.yaml", "--format=csv")["formats"]] == ["csv", "cpp"]
    assert Path("out/twice_policy.hpp").read_text() != before


def test_a_patch_follows_the_weights_and_limits_no_table_beside_it():
    Path("p.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#define TILE 2\nint main(int c, char** v) {\n"
        '  int off = TILE - atoi(v[1]); printf("t=%d ms", 1 + 2 * off * off); }\n'
    )
    Path("spec.yaml").write_text(
        "parameters: {TILE: [1, 2, 3]}\nworkloads: [{N: 1}, {N: 3, weight: 10}]\n"
        "command: {build: [cc, p.c, -o, p], run: [./p, '{N}'], constants: [p.c], time_ms: 't=(\\S+) ms'}\n"
    )
    for flags in (), ("--shape=1",):
        cli("optimize", "spec.yaml", "--iters=1", "--export=out", "--export-format=patch", *flags)
        assert "+#define TILE 3" in Path("out/p.patch").read_text()
    assert [entry["params"]["TILE"] for entry in exported("--format=csv")["entries"]] == [1, 3]
    assert "+#define TILE 3" in Path("out/p.patch").read_text()
