"""An Optuna database, in a file or on a server. Optuna creates it, and its rows are read here."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import sqlalchemy
from sqlalchemy import Connection, text

from tuner.study.postgres import PostgreSQL
from tuner.study.sqlite import SQLite
from tuner.system.errors import InputError

SCHEMA_VERSION = 12
SCHEMA_REVISION = "v3.2.0.a"
"""The revision of Optuna's tables that rows.py writes. Optuna revises them without a new version."""
_T = TypeVar("_T")


class Storage(Protocol):
    """SQLite or PostgreSQL: where the tables lie, and how they are locked."""

    label: str
    """For messages. It never holds a password."""
    place: str
    """The same for two spellings of one database, as far as can be told."""

    def exists(self) -> bool: ...

    def create(self) -> None: ...

    def optuna_storage(self) -> Any: ...

    def lock(self, wanted: Mapping[str, str]) -> AbstractContextManager[None]:
        """Waits for the lock of each name, and says for what. They are freed when their holder dies."""

    def keep_locks(self) -> None:
        """Takes them again, if a restart of the server has freed them."""

    def transact(self, work: Callable[[Connection], _T], in_doubt: Callable[[Connection], _T]) -> _T: ...


def _backend(storage: str) -> Storage:
    if re.match(r"postgres(ql)?(\+\w+)?://", storage, re.IGNORECASE):
        return PostgreSQL(storage)
    # Never quoted, and never made a file's name: it may hold a password.
    if not storage.startswith("sqlite:///") and re.search(r"://|^postgres\S*:|\bpassword ?=", storage, re.I):
        raise InputError("--storage: expected a path, sqlite:///PATH or postgresql://USER@HOST/NAME")
    return SQLite(storage)


class Database:
    """The studies at one `--storage`. It need not exist yet."""

    def __init__(self, storage: str) -> None:
        backend = _backend(storage)
        self._backend = backend
        self.label = backend.label
        self.place = backend.place
        self.keep_locks = backend.keep_locks
        self.optuna_storage = backend.optuna_storage
        self._is_writable = False
        if self.exists:
            self.transact(self._check_schema)

    @property
    def exists(self) -> bool:
        return self._backend.exists()

    def lock(self, name: str, what: str) -> AbstractContextManager[None]:
        return self._backend.lock({name: what})

    def lock_studies(self, lineages: Iterable[str]) -> AbstractContextManager[None]:
        return self._backend.lock({name: f"the study {name}" for name in lineages})

    def prepare_to_write(self) -> None:
        """Comes before every write: makes the tables, or refuses those of another revision."""
        if not self.exists:
            self._make_tables()
        if not self._is_writable:
            self.transact(self._check_revision)
            self._is_writable = True

    def _make_tables(self) -> None:
        # The package itself: two threads that enter it by different modules break its circular imports.
        import optuna  # noqa: F401

        with self.lock("", self.label):
            if not self.exists:
                self._backend.create()

    def transact(
        self, work: Callable[[Connection], _T], in_doubt: Callable[[Connection], _T] | None = None
    ) -> _T:
        """Runs `work` in one transaction, again and again for as long as the database is locked or away.

        If the connection breaks during the commit, which may or may not have happened, `in_doubt` runs next.
        """
        return self._backend.transact(work, in_doubt or work)

    def _check_schema(self, connection: Connection) -> None:
        if not sqlalchemy.inspect(connection).has_table("version_info"):
            raise InputError(f"{self.label}: this is not an Optuna database; choose another --storage")
        version = connection.scalar(text("SELECT schema_version FROM version_info"))
        if version != SCHEMA_VERSION:
            raise InputError(
                f"{self.label}: Optuna's schema {version} is not supported, only {SCHEMA_VERSION}"
            )

    def _check_revision(self, connection: Connection) -> None:
        has_revision = sqlalchemy.inspect(connection).has_table("alembic_version")
        revision = (
            connection.scalar(text("SELECT version_num FROM alembic_version")) if has_revision else None
        )
        if revision != SCHEMA_REVISION:
            raise InputError(
                f"{self.label}: Optuna's tables have the revision {revision or 'none'}, and this "
                f"tuner writes only {SCHEMA_REVISION}; `tuner merge` copies its studies into a new database"
            )

    def study_names(self) -> set[str]:
        return {name for (name,) in self._select("SELECT study_name FROM studies")}

    def has_study(self, name: str) -> bool:
        return bool(self._select("SELECT 1 FROM studies WHERE study_name = :name", name=name))

    def study_attributes(self, prefix: str = "") -> dict[str, dict[str, Any]]:
        """The user attributes of every study whose name or lineage starts so, oldest study first."""
        query = """SELECT study_name, key, value_json FROM studies
                   LEFT JOIN study_user_attributes USING (study_id)
                   WHERE substr(study_name, 1, :length) = :prefix OR EXISTS (
                       SELECT 1 FROM study_user_attributes AS own
                       WHERE own.study_id = studies.study_id AND own.key = 'lineage'
                       AND substr(own.value_json, 1, :json_length) = :json)
                   ORDER BY study_id"""
        as_json = json.dumps(prefix).removesuffix('"')
        values = {"prefix": prefix, "length": len(prefix), "json": as_json, "json_length": len(as_json)}
        studies: dict[str, dict[str, Any]] = {}
        for name, key, value in self._select(query, **values):
            studies.setdefault(name, {}).update({key: self._decoded(value, name, key)} if key else {})
        return studies

    def system_attributes(self, study: str, keys: Iterable[str]) -> dict[str, Any]:
        """Those of `keys` that the study has."""
        query = """SELECT value_json FROM studies JOIN study_system_attributes USING (study_id)
                   WHERE study_name = :study AND key = :key"""
        found = {}
        for key in keys:
            for (value,) in self._select(query, study=study, key=key):
                found[key] = self._decoded(value, study, key)
        return found

    def trial_attribute(self, study: str, key: str) -> list[tuple[int, Any]]:
        """The number and one user attribute of each COMPLETE or PRUNED trial that has it."""
        query = """SELECT number, value_json FROM studies JOIN trials USING (study_id)
                   JOIN trial_user_attributes USING (trial_id)
                   WHERE study_name = :study AND key = :key AND state IN ('COMPLETE', 'PRUNED')
                   ORDER BY number"""
        found = self._select(query, study=study, key=key)
        return [(number, self._decoded(value, study, f"trial {number}")) for number, value in found]

    def damaged(self, study: str, part: str) -> InputError:
        return InputError(
            f"{self.label}: the study {study} is damaged ({part} cannot be read); "
            "restore the database from a copy, or choose another --storage"
        )

    def _decoded(self, stored: Any, study: str, part: str) -> Any:
        try:
            return json.loads(stored)
        except (ValueError, TypeError, RecursionError) as error:
            raise self.damaged(study, part) from error

    def count_trials(self, study: str) -> int:
        query = "SELECT count(*) FROM studies JOIN trials USING (study_id) WHERE study_name = :study"
        return self._select(query, study=study)[0][0]

    def _select(self, query: str, **values: object) -> Sequence[Any]:
        return (
            self.transact(lambda connection: connection.execute(text(query), values).all())
            if self.exists
            else []
        )
