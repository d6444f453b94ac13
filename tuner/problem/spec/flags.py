"""Compiler flags that name a parameter, a workload variable or a formula: `--maxrregcount={REGS}`."""

import re
from collections.abc import Collection, Mapping, Sequence

from tuner.problem.expressions import Expression
from tuner.problem.spec.document import Key
from tuner.problem.spec.scope import Scope, applies
from tuner.records.values import IDENTIFIER, Value, show
from tuner.system.errors import did_you_mean

_PLACEHOLDER = re.compile(rf"\{{({IDENTIFIER})\}}")
_NAMES_HEADERS = ("-I", "-isystem", "-include", "--include-path", "--pre-include")
_DEFINES = ("-D", "--define-macro")


class Flags:
    """A kernel's compiler flags, in which each configuration fills the placeholders such as `{REGS}`."""

    def __init__(self, flags: Sequence[str], known: Collection[str], scope: Scope, *keys: Key) -> None:
        self._flags = flags
        self._placeholders: dict[str, Expression] = {}
        for index, flag in enumerate(flags):
            for name in _PLACEHOLDER.findall(flag):
                if name in known and flag.startswith(_NAMES_HEADERS):
                    message = f"all configurations read the same headers, so this cannot use {name}"
                    raise scope.document.error(message, *keys, index)
                if name in known:
                    self._placeholders[name] = scope.read(name, *keys, index)
                elif not flag.startswith(_DEFINES):  # In a macro's text, braces may be C++.
                    message = f"unknown name '{name}'{did_you_mean(name, known)}"
                    raise scope.document.error(message, *keys, index)
        self.names = {name for expression in self._placeholders.values() for name in expression.names}

    def filled(self, values: Mapping[str, Value]) -> tuple[str, ...]:
        """The flags of one configuration.

        A flag is left out if it comes out empty, or names a parameter that the configuration lacks.
        """
        texts = {
            name: show(expression(values))
            for name, expression in self._placeholders.items()
            if applies(expression, values)
        }
        lacking = self._placeholders.keys() - texts.keys()
        kept = [flag for flag in self._flags if lacking.isdisjoint(_PLACEHOLDER.findall(flag))]
        filled = [_PLACEHOLDER.sub(lambda match: texts.get(match[1], match[0]), flag) for flag in kept]
        return tuple(flag for flag in filled if flag)
