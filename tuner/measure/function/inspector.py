"""The checks of a function inside the measuring worker: calls it, and looks at what it has left."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tuner.backends.function import libraries
from tuner.backends.function.arrays import Place, extent_of
from tuner.backends.function.calling import BoundCall, Signature
from tuner.backends.function.code import CHECK, FUNCTION, REFERENCE
from tuner.backends.function.memory import POISON
from tuner.checking.oracle import Observed
from tuner.checking.own_check import OwnCheck
from tuner.checking.patterns import NUDGE
from tuner.checking.right_values import FINE_NUDGE, RightValues
from tuner.measure.function.caller import Caller, unless_fatal
from tuner.measure.function.expectation import Expectation
from tuner.measure.function.inputs import Changes
from tuner.measure.function.old_results import Decoy
from tuner.measure.function.results import RESULT, Result
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence
from tuner.records.candidate import Candidate, FunctionCandidate
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.system.errors import InputError

VETTING_S = 0.05
LEAST_VETTING_CALLS = 4
"""A finalist is called for this long, and at least this often."""


class FunctionInspector:
    """Holds one workload's right results, and raises Failure for a call that leaves others."""

    has_arrays = True

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self._inputs = caller.inputs
        self._oracle = caller.default
        self._expectation: Expectation | None = None
        self._is_refined = False
        self._names_in_default: dict[str, str] = {}
        self._check: OwnCheck | None = None
        self._before: dict[str, Any] = {}
        if CHECK in caller.functions:
            self._prepare_check()
        self.decoy = Decoy(caller)
        self.written = Changes()
        self.results: dict[str, Result] = {}
        """What the latest call that was checked before its timing has changed, and left."""

    @contextmanager
    def bound(self, candidate: Candidate) -> Iterator[BoundCall]:
        assert isinstance(candidate, FunctionCandidate)
        self.decoy.run()
        with self.bound_role(FUNCTION, candidate.configuration, candidate.first_call_s) as call:
            yield call

    @contextmanager
    def bound_role(self, role: str, configuration: Configuration, first_call_s: float) -> Iterator[BoundCall]:
        call = self.caller.bind(role, configuration)
        call.first_call_s = first_call_s
        try:
            yield call
        finally:
            call.forget()

    def before_timing(self, launch: Any, evidence: Evidence) -> None:
        self.results = {}
        self.caller.call(launch, evidence.timeout_s)
        seconds = self.caller.latest_call_s
        self.written = self._inputs.changes()
        self.results = self._look(launch, self.written, evidence)
        self.decoy.offer(launch, seconds)

    def after_timing(self, launch: Any, evidence: Evidence) -> None:
        """Looks at what the last timed call has left. After a graph, that is what the graph computes."""
        evidence.validate = False
        if launch.is_in_graph:
            self._look(launch, self._inputs.changes(), evidence)
        else:
            self.before_timing(launch, evidence)

    def run_repeatedly(self, call: BoundCall, most_calls: int, evidence: Evidence) -> None:
        """Enough calls for a race to show. The inputs that it should leave alone are looked at last."""
        self.before_timing(call, evidence)
        evidence.validate = False
        started = time.monotonic()
        for done in range(1, most_calls - 1):
            if done >= LEAST_VETTING_CALLS and time.monotonic() - started > VETTING_S:
                break
            self.caller.call(call, evidence.timeout_s)
            self._look(call, self.written, evidence)
        self.before_timing(call, evidence)

    def passes(self, call: BoundCall, timeout_s: float) -> bool:
        with unless_fatal():
            self.before_timing(call, Evidence(timeout_s))
            return True
        return False

    def fresh_results(self, call: BoundCall) -> list[Place]:
        """The arrays that a capture of the call has made for its results."""
        earlier = [result.place for result in self.results.values()]
        places = [result.place for result in self.caller.results(call, Changes()).values() if result.is_array]
        return [p for p in places if p.on_gpu and p.nbytes and p not in earlier and not self._inputs.holds(p)]

    def _look(self, call: BoundCall, changes: Changes, evidence: Evidence) -> dict[str, Result]:
        found = self.caller.results(call, changes)
        expectation = self._expectation
        suspects = (
            expectation.suspects(expectation.counterparts(found, changes), evidence) if expectation else {}
        )
        if self._check:  # It may change the inputs too, so the next call looks at all of them.
            self._check.judge(call.configuration, self._observed(call))
        else:
            self.caller.restore(changes)
        if expectation:
            try:
                expectation.compare(suspects, evidence)
            except Failure:
                if self._is_refined:
                    raise
                self._refine(expectation)
                expectation.compare(suspects, evidence)
        return found

    def _prepare_check(self) -> None:
        function = self.caller.functions[CHECK]
        where = self.caller.code.where(CHECK)
        asked = Signature(function, where).names
        self._before = self._inputs.copies(name for name in self._inputs.values if f"{name}_before" in asked)
        dataset = self.caller.dataset
        others = {**dict.fromkeys(dataset.parameters), **dataset.variables}
        self._check = OwnCheck(lambda: function, where, (), lambda own: {**others, **own})

    def _observed(self, call: BoundCall) -> Observed:
        values = {**self._inputs.values, RESULT: call.returned}
        if isinstance(call.returned, Mapping):
            values = {name: value for name, value in call.returned.items() if isinstance(name, str)} | values
        return Observed(values, self._before)

    def expect(self, timeout_s: float) -> None:
        """Has the reference give the right results; without one or a check, the default. Raises Failure."""
        caller = self.caller
        if REFERENCE in caller.functions:
            self._oracle = caller.bind(REFERENCE, caller.dataset.default)
            outputs = caller.outputs(self._oracle, max(timeout_s, HOUSEKEEPING_S))
        elif self._check:
            return
        else:
            caller.call(caller.default, timeout_s)  # Only then has its library memory that can be poisoned.
            outputs = caller.outputs(caller.default, timeout_s)
            _require_written(outputs)
        if not outputs:
            raise InputError(
                f"{self._oracle.signature.where}: {self._oracle.name} returns no array or number, and "
                "changes no input, so there is nothing to compare; return its results, or give a `check`"
            )
        right = {name: self._right_values(name, values) for name, values in outputs.items()}
        if self._oracle is caller.default:
            self._expectation = Expectation(right, "the default", (), self._inputs, caller.runtime)
        else:
            free = self._inputs.values.keys() - self._oracle.arguments.keys()
            for name in self._beside_scratch(free) - right.keys():
                right[name] = self._unchanged(name)
            self._expectation = Expectation(right, "the reference", free, self._inputs, caller.runtime)
            libraries.release_memory()  # It may have taken far more than any configuration will.

    def _beside_scratch(self, free: Collection[str]) -> set[str]:
        """The reference's arrays that lie in one storage with a free one, and share no bytes with it."""
        found = set()
        for storage in self._inputs.storages:
            extents = {name: extent_of(array) for name, array in storage.arrays.items()}
            scratch = [extent for name, extent in extents.items() if self._inputs.owner_of[name] in free]
            for name, (start, end) in extents.items():
                if scratch and all(end <= first or last <= start for first, last in scratch):
                    found.add(name)
        return found

    def _unchanged(self, name: str) -> RightValues:
        return RightValues(self._read(name), None, (), rtol=0.0, atol=0.0)

    def _read(self, name: str) -> np.ndarray:
        result = Result.of(self._inputs.arrays[name])
        self.caller.runtime.wait()
        return result.read(self.caller.runtime)

    def _right_values(self, name: str, values: np.ndarray) -> RightValues:
        caller = self.caller
        is_input = name in self._inputs.arrays
        before = self._read(name) if is_input else None
        if before is not None and before.shape != values.shape:  # Another array has taken its place.
            before = None
        right = RightValues(values, before, self._inputs.shapes, caller.dataset.rtol, caller.dataset.atol)
        if is_input or self._oracle is caller.default:
            right.dtype = values.dtype
        return right

    def note_defaults_types(self, timeout_s: float) -> None:
        """A reference may be finer than the function is meant to be, and a configuration coarser."""
        caller = self.caller
        caller.call(caller.default, timeout_s)
        if self._expectation:
            changes = self._inputs.changes()
            pairs = self._expectation.counterparts(caller.results(caller.default, changes), changes)
            for name, (own, result) in pairs.items():
                self._expectation.right[name].dtype = result.dtype
                self._names_in_default[name] = own

    def _refine(self, expectation: Expectation) -> None:
        """Widens the tolerances by what further calls show. Most workloads never need it."""
        self._is_refined = True
        caller = self.caller
        rights = expectation.right
        with unless_fatal():
            for name, values in caller.outputs(self._oracle, HOUSEKEEPING_S, NUDGE, rights).items():
                if name in rights:
                    rights[name].note_response(values)
        fine = {own: rights[name] for name, own in self._names_in_default.items() if rights[name].is_fine()}
        if fine:
            with unless_fatal():
                runs = [
                    caller.outputs(caller.default, HOUSEKEEPING_S, n, fine) for n in (0, NUDGE, FINE_NUDGE)
                ]
                for own, right in fine.items():
                    if all(own in outputs for outputs in runs):
                        right.note_rounding(*(outputs[own] for outputs in runs))


def _require_written(outputs: Mapping[str, np.ndarray]) -> None:
    for name, values in outputs.items():
        if not is_exact(values.dtype) and values.size:
            left = np.count_nonzero((values.reshape(-1, 1).view(np.uint8) == POISON).all(axis=1))
            if left:
                raise Failure(
                    "wrong_result", f"{name} is not written: {left:,} of {values.size:,} values are left"
                )
