"""What the outputs must hold for some inputs, and how far a right result may be from that."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np

from tuner.checking import patterns, probing, tolerance
from tuner.checking.data import Data, random_for
from tuner.checking.oracle import Arrays
from tuner.checking.rows import likely_shape
from tuner.checking.tolerance import Arithmetic, Scale, widened
from tuner.records.buffers import Expected
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.system.errors import InputError

log = logging.getLogger(__name__)

MANY = 4096
LONG_FOR_16_BITS = 256

RightOutputs = Callable[[Arrays], Arrays]
"""Gives the right outputs: the reference, or the configuration that stands in for it."""
Scales = dict[str, Scale]


class Expectations:
    """`returned` is the oracle's answer for the data that is timed, and `outputs` and `scales` are of that.

    `is_cheap` says that more calls of the oracle cost little.
    """

    def __init__(self, data: Data, oracle: RightOutputs, returned: Arrays, is_cheap: bool) -> None:
        self._data = data
        self._oracle = oracle
        self._is_cheap = is_cheap
        arrays = data.problem.arrays
        self.types = {name: arrays[name].dtype for name in data.compared if name in returned}
        self.floats = [name for name, dtype in self.types.items() if not is_exact(dtype)]
        self.inputs = [
            name
            for name in data.initial
            if arrays[name].argument.role in ("input", "inout") and not is_exact(arrays[name].dtype)
        ]
        self.shapes = {name: likely_shape(arrays[name], data.problem) for name in data.initial}
        self._widens_inputs = False
        self.outputs = self._widened(returned)
        terms = self._terms()
        self._most_terms = terms
        if data.has_reference and terms >= LONG_FOR_16_BITS:
            self._mend_rough_reference(returned)
        self.arithmetic = self._arithmetic(terms)
        self._updated = [name for name in self.floats if self._is_updated(name)]
        self.scales = self.scales_of(data.initial, self.outputs)
        self._given = {name: self._as_given(name) for name in self.types}
        self.is_default = not any(self._given[name] for name in self.floats)

    def answer(self, initial: Arrays) -> Arrays:
        with np.errstate(all="ignore"):
            given = self._in_32_bits(initial) if self._widens_inputs else initial
            return self._widened(self._oracle(given) if self.types else {})

    def ask(self, initial: Arrays) -> Arrays | None:
        """None where the oracle fails, or leaves out an output that it gave for the timed data."""
        try:
            return self.answer(initial)
        except (InputError, Failure, KeyError):
            return None

    def overflows(self, outputs: Arrays) -> bool:
        def does(name: str, values: np.ndarray) -> bool:
            roomy = float(ml_dtypes.finfo(self.types[name]).max) / 4
            if -roomy < values.min() and values.max() < roomy:
                return False
            return bool((~(np.abs(values) < roomy) & (np.abs(self.outputs[name]) < roomy)).any())

        return any(does(name, outputs[name]) for name in self.floats)

    def scales_of(
        self, initial: Arrays, outputs: Arrays, *, may_cancel: bool = False, keeps_ties: bool = False
    ) -> Scales:
        """With `keeps_ties`, equal inputs stay equal, so that a jump at a tie widens no tolerance."""
        # Many wide results from random data show their own scale, which spares a slow reference a call.
        generated = self._data.generated
        is_plain = all(
            name in generated and not generated[name].argument.range for name in self.inputs
        ) and all(
            len(outputs[name]) >= MANY and self.arithmetic.rounding(self.types[name]) < 2**-12
            for name in self.floats
        )
        nudged = initial
        found = None
        if self.inputs and self.floats and (self._is_cheap or may_cancel or not is_plain):
            nudge = probing.nudged_by_value if keeps_ties else self._nudged
            nudged = initial | {name: nudge(name, initial[name]) for name in self.inputs}
            found = self.ask(nudged)

        def scale(name: str) -> Scale:
            with np.errstate(all="ignore"):
                made = self._made(name, initial, outputs)
                response = (self._made(name, nudged, found) - made) / patterns.NUDGE if found else None
            return tolerance.scale_of(made, self._data.problem.arrays[name].shape, response)

        return {name: scale(name) for name in self.floats}

    def of(
        self, initial: Arrays, outputs: Arrays, scales: Scales, *, has_long_sums: bool = False
    ) -> dict[str, Expected]:
        arithmetic = self._with_long_sums() if has_long_sums else self.arithmetic

        def expected(name: str, values: np.ndarray) -> Expected:
            given = self._given[name]
            if given is None:
                dtype = self.types[name]
                is_update = name in self._updated
                return tolerance.by_rounding(
                    values, dtype, arithmetic, scales[name], self.scales[name], is_update
                )
            if name in self.floats and outputs is not self.outputs:
                return tolerance.carried_over(given, values, scales[name], self.scales[name])
            return replace(given, values=values)

        return {name: expected(name, values) for name, values in outputs.items()} | self._with_ties(
            initial, outputs
        )

    def _with_long_sums(self) -> Arithmetic:
        """Where terms share a sign or a value, a plain FP32 sum's errors add up, and do not cancel."""
        terms = max(self._most_terms, self.arithmetic.terms)
        has_singles = any(array.dtype.itemsize < 8 for array in self.arithmetic.inputs)
        return replace(self.arithmetic, terms=terms, coarsest=terms * 2.0**-24 / 48 * has_singles)

    def of_exact(self, outputs: Arrays) -> dict[str, Expected]:
        """A sum that is exact in any order gets no allowance for its length."""

        def expected(name: str, values: np.ndarray) -> Expected:
            scale = tolerance.scale_of(values, self._data.problem.arrays[name].shape, None)
            return tolerance.by_rounding(
                values, self.types[name], Arithmetic((), 1), scale, self.scales[name]
            )

        return {name: expected(name, values) for name, values in outputs.items()}

    def _widened(self, outputs: Arrays) -> Arrays:
        return {name: widened(outputs[name], dtype) for name, dtype in self.types.items()}

    def _in_32_bits(self, initial: Arrays) -> Arrays:
        return initial | {n: initial[n].astype(np.float32) for n in self.inputs if initial[n].itemsize < 4}

    def _nudged(self, name: str, values: np.ndarray) -> np.ndarray:
        return patterns.nudged(random_for(name), values.reshape(self.shapes[name])).reshape(values.shape)

    def _made(self, name: str, initial: Arrays, outputs: Arrays) -> np.ndarray:
        """What the kernel works out: of an array that it only updates, the change."""
        return (
            outputs[name] - widened(initial[name], self.types[name])
            if name in self._updated
            else outputs[name]
        )

    def _is_updated(self, name: str) -> bool:
        return name in self.inputs and probing.is_near(
            widened(self._data.initial[name], self.types[name]), self.outputs[name], 1 / 8
        )

    def _ask_with(self, initial: Arrays, changed: Arrays) -> Arrays | None:
        return self.ask(initial | changed)

    def _terms(self) -> int:
        shaped = [values.reshape(self.shapes[name]) for name, values in self._data.initial.items()]
        return tolerance.terms_of([len(values) for values in self.outputs.values()] or [1], shaped)

    def _mend_rough_reference(self, returned: Arrays) -> None:
        """NumPy may add 16-bit arrays in 16 bits, which is far rougher than any right kernel."""
        short = [name for name in self.floats if returned[name].itemsize == 2]
        finer = self.ask(self._in_32_bits(self._data.initial)) if short else None
        if finer and any(probing.is_rough(self.outputs[n], finer[n], returned[n].dtype) for n in short):
            log.info("the reference loses digits in 16 bits, so it is given its inputs in FP32")
            self.outputs = finer
            self._widens_inputs = True

    def _arithmetic(self, terms: int) -> Arithmetic:
        inputs = {name: self._data.initial[name] for name in self.inputs}
        floats = {name: self.outputs[name] for name in self.floats}
        ask = partial(self._ask_with, self._data.initial)
        sizes = [len(v) for v in self.outputs.values()]
        flat = {
            name: values
            for name, values in inputs.items()
            if values.ndim == 1
            and values.size > max(terms, MANY)
            and (len(self.shapes[name]) == 1 or values.size in sizes)
        }
        if flat and floats and probing.runs_through(flat, floats, ask):
            terms = max(values.size for values in flat.values())
        if inputs and floats and terms > probing.FEW_TERMS and (self._is_cheap or flat):
            terms = probing.terms_that_count(inputs, floats, ask, terms)
        short = {name: values for name, values in inputs.items() if values.dtype.itemsize == 2}
        wide = {name: values for name, values in floats.items() if self.types[name].itemsize > 2}
        is_product = bool(short and wide and probing.is_product(short, wide, ask))
        return Arithmetic([*inputs.values()], terms, is_product)

    def _with_ties(self, initial: Arrays, outputs: Arrays) -> dict[str, Expected]:
        """Integers that are made from floats, as by quantising, may fall either way where those are tied."""
        strict = {
            n: outputs[n] for n, e in self._given.items() if e and not (n in self.floats or e.rtol or e.atol)
        }
        if not (strict and self.inputs):
            return {}
        # A configuration that stands in for a reference takes only its own types.
        given = self._in_32_bits(initial) if self._data.has_reference else initial
        room = probing.ties(
            {name: given[name] for name in self.inputs}, strict, partial(self._ask_with, given)
        )
        return {name: Expected(outputs[name], 0.0, 0.0, each, np.ones(1)) for name, each in room.items()}

    def _as_given(self, name: str) -> Expected | None:
        """None for a float that the spec has no tolerance for."""
        problem = self._data.problem
        dtype = self.types[name]
        values = self.outputs[name]
        general = problem.kernel.spec.tolerance
        own = problem.arrays[name].argument.tolerance or general
        rtol = general.rtol if own.rtol is None else own.rtol
        atol = general.atol if own.atol is None else own.atol
        if is_exact(dtype):
            return tolerance.plain(values, rtol or 0.0, atol or 0.0)
        if rtol is None and atol is None:
            return None
        return tolerance.as_given(values, dtype, self.arithmetic, rtol, atol)
