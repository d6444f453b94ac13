"""Parameters that exist only for one choice, and workload options, from the search to the database."""

import json
from pathlib import Path

import optuna
import pytest
from support import DATABASE, DOUBLING, cli, write_kernel

import tuner

BODY = f"""
#if A == 1
spin_us(900 - 200 * B);
#else
spin_us(600 - 200 * C);
#endif
{DOUBLING}
"""
EVERY = [{"A": 1, "B": 1}, {"A": 1, "B": 2}, {"A": 2, "C": 1}, {"A": 2, "C": 2}]


@pytest.fixture
def spec():
    keys = {"only_for": {"A == 1": ["B"], "A == 2": ["C"]}, "workload_options": {"KIND": ["plain", "odd"]}}
    name = write_kernel(BODY, parameters={"A": [1, 2], "B": [1, 2], "C": [1, 2]}, **keys)
    source = Path("kernel.cu")
    source.write_text("".join(line for line in source.read_text().splitlines(True) if "mark_" not in line))
    return name


def test_an_exported_table_spells_out_options_and_keeps_the_parameters_together(spec):
    Path("each.conf").write_text("A 1 2\nB 2\nC 2\nrequire A == N\n")
    ran = cli("optimize", spec, "--conf=each.conf", "--shape=N=1", "--shape=N=2,KIND=odd", "--export=json")
    assert "there is no best single configuration" in ran.err
    entries = json.loads(Path("json/table.json").read_text())["entries"]
    assert [e["workload"] for e in entries] == [{"N": 1, "KIND": "plain"}, {"N": 2, "KIND": "odd"}]
    assert cli("export", "-o", "csv", "--format=csv").status == 0
    header, *rows = (line.split(",") for line in Path("csv/table.csv").read_text().splitlines())
    assert header[:7] == ["arch", "N", "KIND", "A", "B", "C", "time_ms"]
    assert [row[1:6] for row in rows] == [["1", "plain", "1", "2", ""], ["2", "odd", "2", "", "2"]]


def test_they_are_tuned_resumed_listed_and_replayed(spec):
    Path("first.conf").write_text("A 1\nB 1 2\n")
    assert cli("optimize", spec, "--conf=first.conf", "--json").first["best"]["params"] == {"A": 1, "B": 2}
    resumed = cli("optimize", spec, "--json").first
    assert (resumed["measured_now"], resumed["best"]["params"]) == (2, {"A": 2, "C": 2})
    assert cli("optimize", spec, "--json").first["measured_now"] == 0 and "A=2 C=2" in cli("best").out
    study = optuna.load_study(study_name=resumed["study"], storage=f"sqlite:///{DATABASE}")
    assert sorted((trial.params for trial in study.trials), key=str) == EVERY

    for format, name in [("csv", "table.csv"), ("t4", "table.json")]:
        Path(name).write_text(cli("trials", f"--format={format}").out)
        for number, kernel in enumerate([[], [spec]]):
            words = [*kernel, f"--replay={name}", f"--storage={format}{number}.db", "--json"]
            replayed = cli("optimize", *words).first
            assert (replayed["counts"], replayed["best"]["params"]) == ({"ok": 4}, {"A": 2, "C": 2})
    assert "\n2,-,2," in Path("table.csv").read_text()


def test_a_value_that_is_added_later_reaches_optuna_as_itself(spec):
    tuner.optimize(spec)
    Path("more.conf").write_text("A 1 2\nB 1 2 3\nC 1 2\n")
    assert tuner.optimize(spec, conf="more.conf").study.trials[-1].params == {"A": 1, "B": 3}


def test_a_narrow_and_a_wide_study_merge(spec):
    Path("first.conf").write_text("A 1\nB 4\n")
    tuner.optimize(spec, conf="first.conf", storage="narrow.db")
    tuner.optimize(spec, storage="wide.db")
    assert cli("merge", "narrow.db", "wide.db", "-o", "all.db").status == 0
    merged = cli("best", "--storage=all.db", "--json").first
    assert (merged["counts"], merged["best"]["params"]) == ({"ok": 5}, {"A": 1, "B": 4})


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_an_objective_suggests_only_what_exists(spec):
    with tuner.Objective(spec) as objective:
        assert objective.search_space == {"A": [1, 2], "B": [1, 2], "C": [1, 2]}
        study = optuna.create_study(sampler=optuna.samplers.BruteForceSampler())
        study.optimize(objective)
    assert sorted((trial.params for trial in study.trials), key=str) == EVERY


def test_options_name_a_study_and_count_in_what_steers_it(spec):
    Path("first.conf").write_text("A 1\nB 1 2\n")
    shapes = ["--shape=1000", "--shape=1000,KIND=odd"]
    ran = cli("optimize", spec, *shapes, "--conf=first.conf", "--study=mine", "--json")
    assert [result["study"] for result in ran.json["results"]] == ["mine-1000", "mine-1000-odd"]
    ran = cli("optimize", spec, "--shape=999", "--sampler=gp", "--trials=1")
    assert "steering by mine-1000, mine-1000-odd" in ran.err
