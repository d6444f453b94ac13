"""The warning for a `__constant__` variable that a kernel would read as zeros."""

import logging
import re
from collections.abc import Sequence

from tuner.problem.language import Source
from tuner.problem.spec.members import Member
from tuner.records.build import Build

log = logging.getLogger(__name__)


class UnsetConstants:
    """A check of builds for `__constant__` variables that the spec's `symbols` give no data."""

    def __init__(self, source: Source, symbols: Sequence[Member]) -> None:
        self._source = source
        self._given = tuple(f"::{member.symbol}" for member in symbols)
        self._seen: set[str] = set()

    def warn_of(self, build: Build) -> None:
        """Logs a warning for each such variable in `build`, unless an earlier build had it too."""
        names = {name for function in build.functions for name in function.constants}
        for name in sorted(names - self._seen):
            self._seen.add(name)
            if not f"::{name}".endswith(self._given) and self._is_used(name):
                log.warning(
                    "the __constant__ variable '%s' is all zeros when the kernel runs; "
                    "give it data under 'symbols' in the spec",
                    name,
                )

    def _is_used(self, name: str) -> bool:
        """Whether the source names the variable anywhere but in its declaration.

        The binary cannot answer that, since it does not tell which variable an index reaches.
        """
        word = re.compile(rb"\b%s\b" % re.escape(name.rpartition("::")[2].encode()))
        return sum(len(word.findall(data)) for data in self._source.files.values()) > 1
