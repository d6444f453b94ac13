"""C++ arithmetic as a spec's formula."""

import ast
from types import SimpleNamespace

import pytest

from tuner.init.survey.arithmetic import translate
from tuner.init.survey.tokens import tokens_of
from tuner.problem.expressions import Expression

RESOLVER = SimpleNamespace(
    variable=lambda _: ast.Name("N"), marked_macro=lambda _: None, is_floating=lambda _: False
)


@pytest.mark.parametrize(
    ("text", "value"), [("ceil(n * 0.01)", 3), ("ceilf(n / 100.0)", 3), ("floor(n * 0.01)", 2)]
)
def test_rounding_keeps_its_direction(text, value):
    formula = ast.unparse(translate(tokens_of(text), RESOLVER))
    assert Expression(formula, "grid", ["N"])({"N": 250}) == value
