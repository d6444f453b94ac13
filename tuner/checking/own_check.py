"""The user's own test of a result: `check` in a spec, or `check=` in the API and the drop-in."""

import inspect
import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tuner.checking.calling import asked_for, call_by_name
from tuner.checking.given import Check
from tuner.checking.oracle import Observed, Oracle
from tuner.problem.functions import users_code
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.system.errors import InputError

_REASON_LENGTH = 300
_LOG_LENGTH = 4000


class OwnCheck(Oracle):
    """Calls the user's function on each result. It runs in the main process, where a lambda can.

    Args:
        load: Returns the function. A spec's file is run only when a result is at hand.
        where: Starts the message if the function itself fails.
        written: The arrays that a launch may write.
        values_of: Gives what else it may ask for: parameters, scalars and workload variables.
        shapes_of: Gives the shapes of the arrays that change with the configuration.
    """

    def __init__(
        self,
        load: Callable[[], Check],
        where: str,
        written: Sequence[str],
        values_of: Callable[[Configuration], Mapping[str, Any]],
        shapes_of: Callable[[Configuration], Mapping[str, tuple[int, ...]]] = lambda _: {},
    ) -> None:
        self._load = load
        self._where = where
        self._written = written
        self._values_of = values_of
        self._shapes_of = shapes_of
        self._accepted: dict[Hashable, set[bytes]] = {}

    @cached_property
    def _function(self) -> Check:
        return self._load()

    @cached_property
    def _asked(self) -> set[str] | None:
        return asked_for(self._function)

    @property
    def wanted(self) -> tuple[str, ...]:
        return tuple(name for name in self._written if self._asked is None or name in self._asked)

    def accepted(self, configuration: Configuration) -> set[bytes]:
        """Configurations that the function cannot tell apart share one set."""
        values = self._values_of(configuration)
        told = [repr(value) for name, value in values.items() if self._asked is None or name in self._asked]
        return self._accepted.setdefault((*told, *self._shapes_of(configuration).items()), set())

    def judge(self, configuration: Configuration, observed: Observed) -> None:
        before = {f"{name}_before": values for name, values in observed.before.items()}
        given = {**self._values_of(configuration), **observed.values}
        with users_code(self._where):
            try:
                answer = call_by_name(self._function, before, given)
                message = _objection_in(answer)
            except AssertionError as error:
                message = str(error).strip() or "an assertion does not hold"
        if message is None and answer is None and sys.flags.optimize and _may_assert(self._function):
            raise InputError(f"{self._where}: Python skips its assertions; run without -O and PYTHONOPTIMIZE")
        if message:
            line = " ".join(message.split())[:_REASON_LENGTH]
            details = "" if message == line else message[:_LOG_LENGTH]
            log = f"{details}\n{observed.about}".strip()
            raise Failure("wrong_result", f"the check fails: {line}", log=log)
        if observed.key:
            self.accepted(configuration).add(observed.key)


def _objection_in(answer: Any) -> str | None:
    """None is what a function of assertions returns. Text beside a False in a tuple is its reason."""
    parts = list(answer) if isinstance(answer, tuple | list) else [answer]
    reasons = [part for part in parts if isinstance(part, str)]
    verdicts = [_is_true(part) for part in parts if not isinstance(part, str)]
    if reasons and not verdicts:
        raise TypeError("it returned text, which is neither true nor false; raise AssertionError with it")
    return None if all(verdicts) else " ".join(reasons).strip() or "it returned False"


def _is_true(answer: Any) -> bool:
    """An array must be true throughout."""
    if answer is None:
        return True
    if isinstance(answer, tuple | list):
        return _objection_in(answer) is None
    is_true = answer == 1
    is_either = is_true | (answer == 0)
    if not (is_either.all() if hasattr(is_either, "all") else is_either):
        raise TypeError(f"it returned {answer!r:.60}, which is neither true nor false")
    return bool(is_true.all() if hasattr(is_true, "all") else is_true)


def _may_assert(function: Check) -> bool:
    """Not if its own source has other ways to object, and no `assert`."""
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        return True
    return bool(re.search(r"\bassert\b", source)) or not re.search(r"\braise\b|\bassert_\w+", source)
