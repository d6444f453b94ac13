"""One of a function's right results, and how far another may be from it. No spec describes it, so its type,
its shape and the arithmetic behind it are all observed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tuner.checking import probing, tolerance
from tuner.checking.patterns import NUDGE
from tuner.checking.tolerance import Arithmetic, Shaped, sample_of, widened
from tuner.records.buffers import Expected
from tuner.records.dtypes import epsilon, is_exact

FINE_NUDGE = 2.0**-16
"""Far below the rounding of TF32 and of 16 bits, and far above that of FP32."""
_ROUNDINGS = {15: 2.0**-8, 3: 2.0**-10}
"""Where values are rounded to q inside, a nudge of d moves the results sqrt(q / d) times as far."""


@dataclass
class RightValues:
    """`values` have the result's shape. `before` is what the array held, if it is one of the inputs."""

    values: np.ndarray
    before: np.ndarray | None
    inputs: Sequence[Shaped]
    rtol: float | None
    atol: float | None
    dtype: np.dtype | None = None
    """The type whose rounding is allowed for: the default's, else that of the first result that is judged."""
    _response: np.ndarray | None = None
    _coarsest: float = 0.0
    _expected: dict[np.dtype, Expected] = field(default_factory=dict)

    def expected(self, found: np.dtype) -> Expected:
        dtype = found if self.dtype is None or is_exact(self.dtype) else self.dtype
        if is_exact(dtype) and not is_exact(self.values.dtype) and not self._is_whole:
            dtype = self.values.dtype
        if dtype not in self._expected:
            self._expected[dtype] = self._allowed(dtype)
        return self._expected[dtype]

    @cached_property
    def _is_whole(self) -> bool:
        """Whether its floats are all integers that their type holds exactly."""
        values = tolerance.components(self.values).astype(np.float64)
        return bool((np.abs(values) <= 1 / epsilon(self.values.dtype)).all() and not (values % 1).any())

    def is_fine(self) -> bool:
        """Whether its types leave open that the function computes more coarsely inside."""
        dtype = self.dtype or self.values.dtype
        return not is_exact(dtype) and self._arithmetic().rounding(dtype) < 2.0**-10

    def note_response(self, nudged: np.ndarray) -> None:
        """The right values for inputs that are changed by NUDGE. They show where sums cancel."""
        if nudged.shape == self.values.shape and not is_exact(self.values.dtype):
            self._response = _change(nudged, self.values) / NUDGE
            self._expected.clear()

    def note_rounding(self, plain: np.ndarray, nudged: np.ndarray, finely_nudged: np.ndarray) -> None:
        """The default's results for three inputs. They show whether it rounds to TF32 or 16 bits inside."""
        if plain.shape == nudged.shape == finely_nudged.shape:
            usual = _size(_change(nudged, plain)) / NUDGE
            fine = _size(_change(finely_nudged, plain)) / FINE_NUDGE
            self._coarsest = next((q for ratio, q in _ROUNDINGS.items() if fine > ratio * usual > 0), 0.0)
            self._expected.clear()

    def _arithmetic(self) -> Arithmetic:
        floats = [array for array in self.inputs if not is_exact(array.dtype)]
        return Arithmetic(
            floats, tolerance.terms_of([self.values.size], self.inputs), coarsest=self._coarsest
        )

    def _allowed(self, dtype: np.dtype) -> Expected:
        if is_exact(dtype):
            return tolerance.plain(tolerance.components(self.values), self.rtol or 0.0, self.atol or 0.0)
        values = widened(self.values, dtype)
        made = values
        response = self._response
        before = None if self.before is None else widened(self.before, dtype)
        is_update = before is not None and probing.is_near(before, values, 1 / 8)
        if before is not None and is_update:
            made = values - before
            response = None
        scale = tolerance.scale_of(made, self.values.shape or (1,), response)
        usual = tolerance.by_rounding(values, dtype, self._arithmetic(), scale, scale, is_update)
        return tolerance.overridden(usual, scale, self.rtol, self.atol)


def _change(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return widened(after, after.dtype) - widened(before, before.dtype)


def _size(change: np.ndarray) -> float:
    """A few values may jump, as where a maximum moves. They say nothing of rounding."""
    return float(np.quantile(np.nan_to_num(np.abs(sample_of(change))), 0.9))
