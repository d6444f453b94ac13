"""Writes Optuna's rows, many to a transaction.

Optuna's own `add_trial` commits each trial and checks each parameter with a query, which takes longer than
measuring a configuration does. The tests read everything back through Optuna itself.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, text

from tuner.records.objectives import OBJECTIVES
from tuner.records.values import Value
from tuner.system.errors import InputError


@dataclass(frozen=True)
class TrialRow:
    """A finished trial: COMPLETE with a value, PRUNED without."""

    value: float | None
    choices: Mapping[str, int]
    """The index of each parameter's choice."""
    attributes: Mapping[str, Any]
    started: datetime
    finished: datetime


class StudyGone(InputError):
    """A study that a run writes to is no longer there."""

    def __init__(self, study: str) -> None:
        super().__init__(f"the study {study} was deleted during the run")
        self.study = study


def _study_id(connection: Connection, study: str) -> int:
    query = text("SELECT study_id FROM studies WHERE study_name = :study")
    found = connection.scalar(query, {"study": study})
    if found is None:
        raise StudyGone(study)
    return found


def _insert(connection: Connection, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        columns = sqlalchemy.table(table, *map(sqlalchemy.column, rows[0]))
        connection.execute(columns.insert(), rows)


def has_trial(connection: Connection, study: str, trial: TrialRow) -> bool:
    query = """SELECT count(*) FROM studies JOIN trials USING (study_id)
               WHERE study_name = :study AND datetime_complete = :finished"""
    return bool(connection.scalar(text(query), {"study": study, "finished": _moment(trial.finished)}))


def _moment(when: datetime) -> str:
    """Optuna's columns hold UTC, without a zone."""
    return when.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def create_study(connection: Connection, study: str, objective: str = "time") -> None:
    """The caller has seen that the name is free, so one that exists is from a commit that was in doubt."""
    if connection.scalar(text("SELECT count(*) FROM studies WHERE study_name = :study"), {"study": study}):
        return
    _insert(connection, "studies", [{"study_name": study}])
    direction = {"direction": "MINIMIZE", "study_id": _study_id(connection, study), "objective": 0}
    _insert(connection, "study_directions", [direction])
    # The dashboard's own key: Optuna's metric names would rename the column `value` of `trials_dataframe`.
    name = {"key": "dashboard:objective_names", "value_json": json.dumps([OBJECTIVES[objective]])}
    _insert(connection, "study_system_attributes", [name | {"study_id": direction["study_id"]}])


def set_attributes(
    connection: Connection, study: str, attributes: Mapping[str, Any], table: str = "study_user_attributes"
) -> None:
    study_id = _study_id(connection, study)
    rows = [{"study_id": study_id, "key": key, "value_json": json.dumps(v)} for key, v in attributes.items()]
    connection.execute(text(f"DELETE FROM {table} WHERE study_id = :study_id AND key = :key"), rows)
    _insert(connection, table, rows)


def add_trials(
    connection: Connection, study: str, choices: Mapping[str, Sequence[Value]], trials: Sequence[TrialRow]
) -> None:
    """They are numbered on from the study's last trial."""
    where = {"study_id": _study_id(connection, study)}
    first = connection.scalar(text("SELECT count(*) FROM trials WHERE study_id = :study_id"), where)
    rows = [
        {
            "number": number,
            "state": "PRUNED" if trial.value is None else "COMPLETE",
            "datetime_start": _moment(trial.started),
            "datetime_complete": _moment(trial.finished),
        }
        | where
        for number, trial in enumerate(trials, start=first)
    ]
    _insert(connection, "trials", rows)
    query = text(
        "SELECT trial_id FROM trials WHERE study_id = :study_id AND number >= :first ORDER BY number"
    )
    distributions = {
        name: json.dumps({"name": "CategoricalDistribution", "attributes": {"choices": values}})
        for name, values in choices.items()
    }
    tables = defaultdict(list)
    for trial_id, trial in zip(
        connection.scalars(query, where | {"first": first}).all(), trials, strict=True
    ):
        own = {"trial_id": trial_id}
        if trial.value is not None:
            tables["trial_values"].append(
                own | {"objective": 0, "value": trial.value, "value_type": "FINITE"}
            )
        for name, index in trial.choices.items():
            row = {"param_name": name, "param_value": float(index), "distribution_json": distributions[name]}
            tables["trial_params"].append(own | row)
        for key, value in trial.attributes.items():
            tables["trial_user_attributes"].append(own | {"key": key, "value_json": json.dumps(value)})
    for table, table_rows in tables.items():
        _insert(connection, table, table_rows)


def supersede(connection: Connection, study: str, numbers: Iterable[int]) -> None:
    """FAIL is the state that Optuna's samplers, `best_trial` and the dashboard's plots all pass over."""
    study_id = _study_id(connection, study)
    query = text("UPDATE trials SET state = 'FAIL' WHERE study_id = :study_id AND number = :number")
    for number in numbers:
        connection.execute(query, {"study_id": study_id, "number": number})
