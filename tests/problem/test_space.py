import itertools

import numpy as np
import pytest

from tuner import InputError
from tuner.problem.expressions import Expression
from tuner.problem.space import Axis, Space


def space_of(names, size, *constraints):
    axes = [Axis(name, (name,), tuple((value,) for value in range(size))) for name in names]
    return Space(axes, [Expression(text, "here", [*names, "N"]) for text in constraints], {"N": 6})


def test_the_listed_rows_are_exactly_those_that_meet_the_constraints_in_order():
    space = space_of("ABC", 7, "B != 0 and N % B == 0", "A + C < N")
    expected = [
        [a, b, c] for a, b, c in itertools.product(range(7), repeat=3) if b and 6 % b == 0 and a + c < 6
    ]
    assert space.listed.tolist() == expected
    assert {"A": 1, "B": 2, "C": 3} in space
    assert {"A": 1, "B": 4, "C": 3} not in space and {"A": 1, "B": 2} not in space


def test_a_million_combinations_are_counted():
    assert space_of("ABCDEF", 10, "(A + B + C + D + E + F) % 10 == 0").size == 10**5


def test_a_trillion_combinations_are_sampled_and_their_grid_is_refused_with_the_count():
    space = space_of("ABCDEFGHIJKL", 10, "A == B", "C + D + E < 3", "K * L == 12")
    rows = space.sample(np.random.default_rng(0), 100)
    assert len({tuple(row) for row in space.legal(rows).tolist()}) == 100
    with pytest.raises(InputError, match="1,000,000,000,000 combinations"):
        space.grid()


def test_neighbours_are_legal_and_differ_on_one_axis():
    assert space_of("AB", 3, "A + B < 3").neighbours([(1, 1)]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("guard", ["B != 0", "B + C > C"])
def test_a_later_constraint_may_guard_a_division(guard):
    space = space_of("ABC", 4, "A % B == 0", guard)
    assert space.listed.tolist() == space_of("ABC", 4, "B != 0 and A % B == 0").listed.tolist()
    assert {"A": 1, "B": 0, "C": 1} not in space


def test_a_division_by_zero_that_nothing_guards_names_its_values():
    with pytest.raises(InputError, match=r"'A % B == 0'.* for A=2, B=0"):
        space_of("AB", 4, "A % B == 0", "A > 1").grid()
