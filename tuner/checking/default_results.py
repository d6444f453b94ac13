"""Without a reference, a configuration's own outputs stand in for one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tuner.checking.comparison import border_reason, is_border
from tuner.checking.data import Data
from tuner.checking.datasets import buffers_of
from tuner.checking.oracle import Arrays, Oracle, RunOn
from tuner.records.buffers import Buffer
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.system.errors import TunerError

MOST_TRIED = 8


class NoReference(TunerError):
    """The spec has no reference, and the configuration that should stand in for it fails."""

    def __init__(self, measurement: Measurement, message: str = "") -> None:
        super().__init__(
            message
            or "the spec has no reference, and the default that stands in for it fails "
            f"({measurement.status}); give a `default` that works, or a `reference`"
        )
        self.measurement = measurement


class DefaultResults(Oracle):
    """The default's outputs. If it leaves part of one unwritten, the next configuration's that does not."""

    needs_device = True

    def __init__(self, data: Data) -> None:
        self._data = data
        self._stand_in: Configuration | None = None

    @property
    def stand_in(self) -> Configuration | None:
        return self._stand_in

    def expected(self, inputs: Arrays, run: RunOn | None) -> Arrays:
        assert run
        buffers = buffers_of(self._data, inputs, {})
        if self._stand_in is not None and inputs is not self._data.initial:
            return run(self._stand_in, buffers)
        first = self._data.problem.first
        unwritten = None
        for configuration in _in_turn(self._data):
            try:
                outputs = run(configuration, buffers)
                reason = _unwritten(outputs, buffers, partial(run, configuration))
            except Failure as failure:
                if configuration == first:
                    raise NoReference(Measurement(configuration, "ok").failed(failure)) from failure
                continue
            if not reason:
                self._stand_in = configuration
                return outputs
            unwritten = unwritten or reason
        log = "If every configuration is meant to leave those, give the array an `init`."
        raise NoReference(Measurement(first, "wrong_result", reason=str(unwritten), log=log))


def _in_turn(data: Data) -> Iterator[Configuration]:
    space = data.problem.space
    first = data.problem.first
    yield first
    others = map(space.configuration, space.sample(np.random.default_rng(0), MOST_TRIED))
    yield from (other for other in others if other != first)


def _unwritten(outputs: Arrays, buffers: list[Buffer], run: Callable[[list[Buffer]], Arrays]) -> str | None:
    for buffer in buffers:
        values = outputs.get(buffer.name)
        if values is None:
            continue
        if not is_exact(values.dtype) and (values != values).all():
            return f"{buffer.name} is not written, or all NaN"
        left = _holds(values, buffer.poison) & (buffer.initial is None)
        if left.any() and is_exact(values.dtype):
            # An integer may equal the poison by right, but not two different ones.
            zeroed = replace(buffer, initial=np.zeros_like(values))
            left &= _holds(run([zeroed if other is buffer else other for other in buffers])[buffer.name], 0)
        if is_border(left.reshape(buffer.shape)):
            return border_reason(buffer.name)
        if left.any():
            return (
                f"{buffer.name} is not written: {np.count_nonzero(left):,} of {left.size:,} values are left"
            )
    return None


def _holds(values: np.ndarray, byte: int) -> np.ndarray:
    return (values.reshape(-1, 1).view(np.uint8) == byte).all(axis=1)
