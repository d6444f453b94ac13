"""Reads the expressions of one spec, in which the name of one of its `formulas` stands for that formula."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from tuner.problem.expressions import Expression
from tuner.problem.spec.conf import Rule
from tuner.problem.spec.document import Document, Key
from tuner.problem.spec.schema import Formula
from tuner.records.values import IDENTIFIER, Value

_WORD = re.compile(rf""""[^"]*"|'[^']*'|(?<![\w.]){IDENTIFIER}""")


class Skip(Expression):
    """A conf's `skip` line as a constraint, which holds where the line does not.

    It only saves measurements, and says nothing of which configurations are right.
    """


class Scope:
    """The names and formulas that a spec's expressions may use.

    Formulas are written out in place, so that studies and exports need to know nothing of them.
    """

    def __init__(self, document: Document, known: Collection[str], formulas: Mapping[str, Formula]) -> None:
        self.document = document
        self._known = known
        self._formulas: dict[str, str] = {}
        self.formulas: list[Expression] = []
        for name, formula in formulas.items():
            if name in known:
                raise document.error(f"{name} is a parameter or a workload variable too", "formulas", name)
            self.formulas.append(self.read(formula, "formulas", name))
            self._formulas[name] = f"({self.formulas[-1].text})"

    def read(self, formula: Value, *keys: Key, known: Collection[str] | None = None) -> Expression:
        """The expression at `keys` of the spec. `known` replaces the names that it may use."""
        if isinstance(formula, str):
            formula = _WORD.sub(lambda word: self._formulas.get(word[0], word[0]), formula)
        return Expression(formula, self.document.where(*keys), self._known if known is None else known)

    def read_rule(self, rule: Rule) -> Expression:
        """The constraint for a conf's `require` or `skip` line, in which names may have any letter case."""
        formulas = {name.casefold(): formula for name, formula in self._formulas.items()}
        text = _WORD.sub(
            lambda word: word[0] if word[0] in self._known else formulas.get(word[0].casefold(), word[0]),
            rule.text,
        )
        given = Expression(text, rule.where, self._known, any_case=True)
        return Skip(f"not ({given.text})", rule.where, self._known, any_case=True) if rule.skips else given


def applies(expression: Expression, values: Mapping[str, Any]) -> bool:
    """Whether `values` has all of the expression's names. A configuration may lack a parameter."""
    return expression.names <= values.keys()
