"""The rows of an array that a spec gives as flat, as C code usually does."""

import math
import re
from itertools import combinations_with_replacement

import numpy as np

from tuner.problem.spec.arguments import Array
from tuner.problem.spec.problem import SpecProblem

_MOST_NUMBERS = 24


def likely_shape(array: Array, problem: SpecProblem) -> tuple[int, ...]:
    """A flat array of `rows * cols` is (rows, cols), unless some number of the workload is its whole size."""
    if len(array.shape) > 1 or array.varies:
        return array.shape
    written = re.findall(r"\w+", str(array.argument.shape))
    given = [*map(problem.variables.get, written), *problem.scalars(problem.first).values()]
    numbers = [*dict.fromkeys(int(n) for n in given if isinstance(n, int | np.integer) and n > 1)]
    divisors = [number for number in numbers if array.shape[0] % number == 0][:_MOST_NUMBERS]
    shapes = (shape for rank in (1, 2, 3, 4) for shape in combinations_with_replacement(divisors, rank))
    return next((shape for shape in shapes if math.prod(shape) == array.shape[0]), array.shape)
