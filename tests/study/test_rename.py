"""The dashboard renames a study by copying it, and then deleting the old one."""

import optuna
import pytest
from support import DATABASE, bowl, cli, wait_for, write_table

import tuner
from tuner.study.database import Database

URL = f"sqlite:///{DATABASE}"


def written(count):
    wait_for(lambda: Database(DATABASE).exists and Database(DATABASE).count_trials("old") == count)


def tune(progress):
    table = write_table(bowl, a=range(8), b=range(3))
    return tuner.optimize(replay=table, sampler="grid", study="old", progress=progress)


def test_a_running_study_loses_no_trial_to_a_new_name():
    def rename(progress):
        if progress.done == 5:
            written(5)
            optuna.copy_study(from_study_name="old", from_storage=URL, to_storage=URL, to_study_name="new")
        if progress.done == 9:
            written(9)
            optuna.delete_study(study_name="old", storage=URL)

    result = tune(rename)
    assert result.results[0].name == "new" and len(result.study.trials) == 24
    assert [trial["params"] for trial in cli("trials", "--json").json] == [
        m.params for m in result.measurements
    ]
    assert cli("best", "--json").first["best"]["params"] == {"a": 5, "b": 2}
    assert tune(None).results[0].measured_now == 0


def test_a_study_that_is_deleted_stops_its_run():
    def delete(progress):
        if progress.done == 5:
            written(5)
            optuna.delete_study(study_name="old", storage=URL)

    with pytest.raises(tuner.InputError, match="old was deleted"):
        tune(delete)
