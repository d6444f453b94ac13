"""The warning for a `__constant__` variable that a kernel would read as zeros."""

import logging
import re
from collections.abc import Sequence

from tuner.problem.language import Source
from tuner.problem.spec.members import Member
from tuner.records.build import Build

log = logging.getLogger(__name__)


class UnsetConstants:
    def __init__(self, source: Source, symbols: Sequence[Member]) -> None:
        self._source, self._given = source, tuple(f"::{member.symbol}" for member in symbols)
        self._seen: set[str] = set()

    def warn_of(self, build: Build) -> None:
        """Once for each variable."""
        for name in sorted(
            {name for function in build.functions for name in function.constants} - self._seen
        ):
            self._seen.add(name)
            if not f"::{name}".endswith(self._given) and self._is_used(name):
                log.warning(
                    "the __constant__ variable '%s' is all zeros when the kernel runs; "
                    "give it data under 'symbols' in the spec",
                    name,
                )

    def _is_used(self, name: str) -> bool:
        """A binary does not tell which variable an index reaches, but one that is only declared is not it."""
        word = re.compile(rb"\b%s\b" % re.escape(name.rpartition("::")[2].encode()))
        return sum(len(word.findall(data)) for data in self._source.files.values()) > 1
