"""Compiler flags that name a parameter, a workload variable or a formula: `--maxrregcount={REGS}`."""

import re
from collections.abc import Collection, Mapping, Sequence

from tuner.problem.spec.document import Key
from tuner.problem.spec.scope import Scope, applies
from tuner.records.values import IDENTIFIER, Value, show
from tuner.system.errors import did_you_mean

_PLACE = re.compile(rf"\{{({IDENTIFIER})\}}")
_NAMES_HEADERS = ("-I", "-isystem", "-include", "--include-path", "--pre-include")
_DEFINES = ("-D", "--define-macro")


class Flags:
    def __init__(self, flags: Sequence[str], known: Collection[str], scope: Scope, *keys: Key) -> None:
        self._flags, self._places = flags, {}
        for index, flag in enumerate(flags):
            for name in _PLACE.findall(flag):
                if name in known and flag.startswith(_NAMES_HEADERS):
                    message = f"all configurations read the same headers, so this cannot use {name}"
                    raise scope.document.error(message, *keys, index)
                if name in known:
                    self._places[name] = scope.read(name, *keys, index)
                elif not flag.startswith(_DEFINES):  # In a macro's text, braces may be C++.
                    message = f"unknown name '{name}'{did_you_mean(name, known)}"
                    raise scope.document.error(message, *keys, index)
        self.names = {name for place in self._places.values() for name in place.names}

    def filled(self, values: Mapping[str, Value]) -> tuple[str, ...]:
        """A flag is left out if it comes out empty, or names a parameter that the configuration lacks."""
        texts = {name: show(place(values)) for name, place in self._places.items() if applies(place, values)}
        lacking = self._places.keys() - texts.keys()
        kept = [flag for flag in self._flags if lacking.isdisjoint(_PLACE.findall(flag))]
        return tuple(filter(None, (_PLACE.sub(lambda name: texts.get(name[1], name[0]), f) for f in kept)))
