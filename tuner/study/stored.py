"""What the tuner keeps in a study's and a trial's user attributes. docs/studies.md describes the format."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from tuner.problem.expressions import Expression
from tuner.problem.space import Axis, Space
from tuner.problem.spec.scope import Skip
from tuner.records.codecs import measurement_from_json, measurement_to_json, winner_from_json
from tuner.records.measurement import Measurement
from tuner.records.sweep import Sweep
from tuner.records.values import Value
from tuner.study import shapes
from tuner.study.database import Database
from tuner.study.rows import TrialRow
from tuner.system.errors import InputError, did_you_mean

FORMAT = 1
RUN_AT = "run_at"
GROUPED_AT = "grouped_at"
"""When the last run of a study began, and the last that had other workloads too. They sort as text."""
WEIGHTED_AT = "weighted_at"
"""When the last run began that gave the study's workload a weight."""


@dataclass(frozen=True)
class Trial:
    """A measurement, with its number in the study and its times."""

    number: int
    measurement: Measurement
    started: datetime
    finished: datetime

    def row(self, axes: Sequence[Axis]) -> TrialRow:
        m = self.measurement
        details = measurement_to_json(m)
        details |= {"started": self.started.isoformat(), "finished": self.finished.isoformat()}
        # The dashboard has a column for each attribute.
        attributes = {
            "status": m.status,
            **({"reason": m.reason} if m.reason else {}),
            "measurement": details,
        }
        choices = {
            axis.name: index - (axis.absent is not None and axis.absent < index)
            for axis in axes
            if (index := axis.index(m.params)) is not None and index != axis.absent
        }
        return TrialRow(m.score if m.ok else None, choices, attributes, self.started, self.finished)


@dataclass(frozen=True)
class StoredStudy:
    """A study in a database. Its trials are read when they are asked for."""

    database: Database
    name: str
    attributes: Mapping[str, Any]

    def trials(self) -> list[Trial]:
        """One for each configuration."""
        trials = {}
        for number, details in self.database.trial_attribute(self.name, "measurement"):
            with reading(self.database, self.name, f"trial {number}"):
                shapes.MEASUREMENT.validate_python(details, strict=True)
                # A time without a zone is a local time, as release 0.1.0 wrote them.
                started, finished = (
                    datetime.fromisoformat(details[key]).astimezone(UTC) for key in ("started", "finished")
                )
                measurement = measurement_from_json(details)
                if measurement.ok and not 0 < measurement.cost < math.inf:
                    raise ValueError("no time")
            trials[measurement.params] = Trial(number, measurement, started, finished)
        return list(trials.values())

    @property
    def axes(self) -> list[Axis]:
        """Every value that the study has ever had, in the order of Optuna's choices."""
        return axes_from_json(self.attributes["choices"])

    @property
    def space(self) -> Space:
        """The space of the latest run."""
        stored = self.attributes["space"]
        axes = axes_from_json(stored["axes"])
        known = [*stored["context"], *(name for axis in axes for name in axis.parameters)]
        constraints = [Expression(text, self.name, known, any_case=True) for text in stored["constraints"]]
        return Space(axes, constraints, stored["context"])


def current_studies(database: Database, prefix: str = "") -> list[StoredStudy]:
    """The tuner's studies in the order of their last runs, without those that were copied to a successor.

    Where a lineage's latest study has been deleted, the latest that is left takes its place. With a `prefix`,
    only the lineages that start so are read.
    """
    ours = {
        name: about for name, about in database.study_attributes(prefix).items() if "tuner_format" in about
    }
    for name, attributes in ours.items():
        _check(database, name, attributes)
    whole = {name: attributes for name, attributes in ours.items() if "alias_of" not in attributes}
    latest = {attributes["lineage"]: name for name, attributes in whole.items()}
    alive = {attributes["lineage"] for attributes in whole.values() if "successor" not in attributes}
    current = [
        StoredStudy(database, name, {key: value for key, value in attributes.items() if key != "successor"})
        for name, attributes in whole.items()
        if "successor" not in attributes
        or ((lineage := attributes["lineage"]) not in alive and latest[lineage] == name)
    ]
    return sorted(current, key=lambda study: study.attributes.get(RUN_AT, ""))


def _check(database: Database, name: str, attributes: Mapping[str, Any]) -> None:
    with reading(database, name, "tuner_format"):
        version = attributes["tuner_format"]
        if version > FORMAT:
            raise InputError(f"{database.label}: {name} has format {version}, which needs a newer tuner")
    with reading(database, name, "best"):
        winner_from_json(attributes.get("best"))
    with reading(database, name, "range"):
        Sweep.of_study(attributes)
    try:
        (shapes.POINTER if "alias_of" in attributes else shapes.STUDY).validate_python(
            attributes, strict=True
        )
    except ValidationError as error:
        raise database.damaged(name, str(error.errors()[0]["loc"][0])) from error


@contextmanager
def reading(database: Database, study: str, part: str) -> Iterator[None]:
    """Damaged bytes may still be JSON, of another shape."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
        raise database.damaged(study, part) from error


def existing_database(storage: str) -> Database:
    database = Database(storage)
    if not database.exists:
        raise InputError(f"{database.label}: no such database; run `tuner optimize` first, or pass --storage")
    return database


def select_studies(storage: str, name: str | None) -> list[StoredStudy]:
    """For commands that only read: every study, or those of one name."""
    database = existing_database(storage)
    studies = current_studies(database)
    if name is None:
        return studies
    lineage = database.study_attributes().get(name, {}).get("lineage", name)
    named = [s for s in studies if s.attributes["lineage"] == lineage]
    named = named or [s for s in studies if s.attributes["lineage"].startswith(f"{name}-")]
    if not named:
        raise InputError(
            f"{database.label}: no study '{name}'{did_you_mean(name, [s.name for s in studies])}"
        )
    return named


def optuna_choices(axes: Sequence[Axis]) -> dict[str, list[Value]]:
    return {axis.name: axis.offered for axis in axes}


def parameters_of(axes: Sequence[Axis]) -> tuple[set[str], set[str]]:
    """Those that every configuration has, and those that any has."""
    always = {name for axis in axes if axis.absent is None for name in axis.parameters}
    return always, {name for axis in axes for name in axis.parameters}


def axes_to_json(axes: Sequence[Axis]) -> list[dict[str, Any]]:
    return [{"name": axis.name, "parameters": axis.parameters, "values": axis.values} for axis in axes]


def axes_from_json(axes: Sequence[Mapping[str, Any]]) -> list[Axis]:
    return [Axis(axis["name"], tuple(axis["parameters"]), tuple(map(tuple, axis["values"]))) for axis in axes]


def space_to_json(space: Space) -> dict[str, Any]:
    return {
        "axes": axes_to_json(space.axes),
        "constraints": [constraint.text for constraint in space.constraints],
        "skips": [constraint.text for constraint in space.constraints if isinstance(constraint, Skip)],
        "context": space.context,
    }
