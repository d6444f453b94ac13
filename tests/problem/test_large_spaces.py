"""Spaces with far more combinations than can be tried, and specs that are far larger than their files."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from support import cli, write_kernel

from tuner.problem.expressions import Expression
from tuner.problem.expressions.quantities import Quantity
from tuner.problem.space import Axis, Space
from tuner.problem.space import legal_set as space_module


def space_of(domains, *constraints):
    axes = [Axis(name, (name,), tuple((value,) for value in values)) for name, values in domains.items()]
    return Space(axes, [Expression(text, "here", domains) for text in constraints])


def test_seven_parameters_whose_sum_is_at_most_eight():
    parameters = {name: [*range(1, 17)] for name in "ABCDEFG"}
    body = "EACH(i) y[i] = 2 * x[i] + 0 * (D + E + F + G);"
    spec = write_kernel(body, parameters=parameters, constraints=[" + ".join(parameters) + " <= 8"])
    assert "8 configurations" in cli("plan", spec).out


@pytest.mark.parametrize(
    ("constraints", "size"),
    [
        (["A * B * C * D * E * F * G * H <= 3"], 17),
        (["not (A + B + C + D + E + F + G + H < 127)"], 9),
        (["A + B + C + D + E + F + G + H == 10"], 36),
        (["max(A, B, C, D, E, F, G) < H", "H == 3"], 128),
        ([f"{name} == H" for name in "ABCDEFG"], 16),
        (["A == B and B == C and C == D and D == E and E == F and F == G and G % 16 == H % 16"], 16),
    ],
)
def test_few_legal_among_billions_are_listed_in_the_order_of_the_grid(constraints, size):
    space = space_of(dict.fromkeys("ABCDEFGH", range(1, 17)), *constraints)
    rows = space.listed.tolist()
    assert len(rows) == size and rows == sorted(rows) == space.legal(space.listed).tolist()


def test_a_tight_sum_is_sampled_where_it_cannot_be_listed(monkeypatch):
    monkeypatch.setattr(space_module, "MAX_LISTED", 1000)
    space = space_of(dict.fromkeys("ABCDEFGHIJKL", range(1, 17)), " + ".join("ABCDEFGHIJKL") + " <= 20")
    assert space.listed is None and len(space.legal(space.sample(np.random.default_rng(0), 50))) == 50


def test_looking_ahead_never_drops_a_legal_configuration(monkeypatch):
    monkeypatch.setattr(space_module, "_FEW", 0)
    domains = {
        "A": [-3, 0, 2],
        "B": [0.1, 1, 2.5],
        "C": [1, 4, None],
        "D": [-1, 2, 2**60 + 1],
        "T": ["x", "7"],
    }
    forms = [f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "<", ">=", "==", "!=", "and", "or")]
    forms += ["({} // (abs({}) + 1))", "({} / (B + 0 * {} + 1))", "ceil_div({}, 2 + abs({}))"]
    forms += ["min({}, {})", "max({}, -{})", "({} if T == '7' else {})", "(not {} > {})"]
    dice = random.Random(0)

    def formula(depth):
        return dice.choice(forms).format(*map(formula, [depth - 1] * 2)) if depth else dice.choice("AABBCD02")

    for _ in range(120):
        space = space_of(domains, formula(dice.choice([1, 2, 3])))
        everything = space.array(itertools.product(*(range(len(v)) for v in domains.values())))
        assert space.listed.tolist() == space.legal(everything).tolist(), space.constraints[0].text


@pytest.mark.parametrize("form", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_nested_aliases_are_refused_at_the_limit(form):
    levels = [f"a{level + 1}: &a{level + 1} {form.format(f'*a{level}')}" for level in range(40)]
    Path("spec.yaml").write_text("\n".join(["a0: &a0 {x: 1}", *levels]))
    ran = cli("plan", "spec.yaml")
    assert ran.status == 2 and "aliases" in ran.err and "1 MiB" in ran.err


def test_an_alias_works_unless_it_is_inside_its_own_anchor():
    spec = Path(write_kernel(parameters=dict.fromkeys("AB", (1, 2, 3))))
    assert "*id001" in spec.read_text() and "9 configurations" in cli("plan", spec).out
    spec.write_text(spec.read_text() + "constraints: &loop [*loop]\n")
    assert "aliases" in cli("plan", spec).err


def test_a_large_space_judges_rows_alike_before_and_after_it_is_listed():
    space = space_of({name: range(1, 21) for name in "ABCD"}, "(A + B * C) % 5 > 0", "2 < A + D < 40")
    rows = space.array([(0,) * 4, (19,) * 4, *np.random.default_rng(0).integers(0, 20, (500, 4))])
    before = space.legal(rows)
    assert space.size > 100_000 and 300 < len(before) < 500
    np.testing.assert_array_equal(space.legal(rows), before)
    total = Quantity([Expression("A + 100 * C", "here", "ABCD")])
    np.testing.assert_array_equal(space.evaluate(total, space.grid()), (space.grid() + 1) @ [1, 0, 100, 0])
