"""Spoils the arrays in which an earlier result could vouch for a call that writes too little."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tuner.backends.function.calling import BoundCall
from tuner.backends.function.code import FUNCTION
from tuner.checking.patterns import NUDGE
from tuner.checking.probing import is_near
from tuner.checking.tolerance import components
from tuner.measure.function.caller import Caller, unless_fatal
from tuner.measure.function.inputs import Changes, HeldStorage
from tuner.measure.function.results import Result

DECOY_NUDGE = 1 / 4


class Decoy:
    """A call on other data, which leaves wrong values in any buffer that the function keeps for itself.

    It is made with the quickest configuration that has passed.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._call = caller.default
        self._seconds = math.inf
        self._timeout_s: float | None = None

    def start(self, timeout_s: float) -> None:
        """Makes the first call, on which a function that cannot bear other data may crash."""
        if any(storage.float_type for storage in self._caller.inputs.storages):
            self._timeout_s = timeout_s
            self.run()

    def offer(self, call: BoundCall, seconds: float) -> None:
        if seconds < self._seconds and call.signature.where == self._call.signature.where:
            self._call = self._caller.bind(FUNCTION, call.configuration)
            self._seconds = seconds

    def run(self) -> None:
        if self._timeout_s:
            with unless_fatal():
                self._caller.call(self._call, self._timeout_s, DECOY_NUDGE)
            self._call.forget()


def poison_outputs_among_inputs(caller: Caller, timeout_s: float) -> None:
    """The user's own output may hold the right result already. One of zeros may be added to, and stays."""
    inputs = caller.inputs
    for storage in _written(caller, timeout_s):
        caller.make_ready()
        before = _values(caller, storage)
        caller.call_as_it_is(caller.default, timeout_s)
        after = _values(caller, storage)
        if not is_near(before, after, 1 / 8) or not after.any():
            continue
        caller.make_ready()
        earlier = inputs.start_from_poison(storage)
        is_output = False
        with unless_fatal():
            caller.call_as_it_is(caller.default, timeout_s)
            is_output = is_near(_values(caller, storage), after, 1 / 64)
        if not is_output:
            storage.saved = earlier
            storage.starts_poisoned = False


def _written(caller: Caller, timeout_s: float) -> Sequence[HeldStorage]:
    """A result that is there already shows as written only once the inputs differ."""
    storages = [storage for storage in caller.inputs.storages if not storage.starts_poisoned]

    def digests() -> list[int]:
        return [caller.runtime.memory_of(storage.place).digest(storage.place) for storage in storages]

    caller.make_ready()
    caller.inputs.nudge(NUDGE)
    for number, storage in enumerate(storages):
        caller.inputs.smudge(storage, number)
    before = digests()
    caller.call_as_it_is(caller.default, timeout_s)
    return [storage for storage, old, new in zip(storages, before, digests(), strict=True) if old != new]


def _values(caller: Caller, storage: HeldStorage) -> np.ndarray:
    results = [Result.of(array) for array in storage.arrays.values()]
    caller.runtime.wait()
    return np.concatenate([components(result.read(caller.runtime)).astype(np.float64) for result in results])


def poison_reused_results(caller: Caller, timeout_s: float, passes: Callable[[], bool]) -> None:
    """An array that two calls both return is a buffer of the function's own, or else a constant."""
    returned = []
    for _ in range(2):
        caller.call(caller.default, timeout_s)
        results = caller.results(caller.default, Changes()).values()
        returned.append([result.place for result in results if result.is_array])
    for place in returned[0]:
        if place in returned[1] and place.nbytes and place.is_writable and not caller.inputs.holds(place):
            memory = caller.runtime.memory_of(place)
            saved = memory.save(place)
            caller.reused.append(place)
            if not passes():
                memory.restore(saved)
                caller.reused.pop()
