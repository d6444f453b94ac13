"""Decides which configurations of a call give right results: by `reference=` and `check=`, else by a vote."""

import inspect
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.system.errors import InputError, did_you_mean
from tuner.triton_autotune.call import Call
from tuner.triton_autotune.comparison import (
    RTOL,
    Tolerance,
    count_written,
    difference,
    drift,
    is_regrouped,
    rtol_of,
    same_bytes,
)
from tuner.triton_autotune.copies import Output, part
from tuner.triton_autotune.isolated import Isolated
from tuner.triton_autotune.voting import Ballot

log = logging.getLogger(__name__)

_FILLED = 0.9
"""A filled output has at least this share changed: some results equal what was there before."""


class Judge:
    def __init__(self, isolated: Isolated) -> None:
        self._isolated, self._copies, self._call = isolated, isolated.copies, isolated.call
        self._extras = self._call.extras
        self._tensors = {
            name: leaf for name, leaf in self._call.leaves.items() if isinstance(leaf, torch.Tensor)
        }
        self._rounding = 0.0
        """The tolerance of the coarsest arithmetic in any configuration so far."""
        self.uncompared: set[str] = set()
        """Outputs on which no result prevails, or of which only the total can be compared."""
        self._start()

    def _start(self) -> None:
        is_told = self._extras.reference or self._extras.check
        self._ballots = {
            output: Ballot() for output in self._copies.outputs if output.is_margin or not is_told
        }
        self._referenced: list[str] | None = None
        self._overruns: dict[Configuration, str | None] = {}
        """Of each that has been examined."""

    def examine(self, configuration: Configuration) -> None:
        """Launches it, and raises Failure if that shows it wrong. A vote is only counted in `conclude`."""
        self._isolated.load(configuration)
        build: Any = self._isolated.plan(configuration).build.result()
        self._rounding = max(self._rounding, RTOL[build.rounding])
        if self._extras.reference and self._referenced is None:
            self._referenced = self._take_reference(configuration, self._extras.reference)
        with self._isolated.launched(configuration) as (call, written):
            self._overruns[configuration] = self._copies.overrun()
            self._hold_to_reference()
            self._hold_to_check(call, configuration)
            for output, ballot in self._ballots.items():
                if ballot.awaits(configuration):
                    ballot.cast(configuration, partial(self._hold, output), partial(self._compare, output))
        if not (written or self._isolated.overwritten) and self._find_stale_outputs(configuration):
            self._start()
            self.examine(configuration)

    def _find_stale_outputs(self, configuration: Configuration) -> bool:
        """An output may hold the right result from before, which would vouch for a kernel that skips work."""
        stale = []
        for output in self._copies.outputs:
            if rtol_of(output.dtype) and not output.is_margin:  # Made-up indices could crash.
                self._isolated.overwritten = [output]
                try:
                    with self._isolated.launched(configuration) as (_, written):
                        stale += [output] * (output in written)
                finally:
                    self._isolated.overwritten = []
        self._isolated.overwritten = stale
        return bool(stale)

    def conclude(self, valid: Collection[Configuration]) -> dict[Configuration, Failure]:
        """Which of those that have passed so far are refused."""
        refused: dict[Configuration, Failure] = {}
        voters = dict.fromkeys(valid)
        while True:
            for voter in list(voters):
                if voter not in self._overruns or any(b.awaits(voter) for b in self._ballots.values()):
                    try:
                        self.examine(voter)
                    except Failure as failure:
                        refused[voter] = failure
                        del voters[voter]
            if any(voter not in self._overruns for voter in voters):
                continue
            for output, ballot in list(self._ballots.items()):
                if not ballot.start_pass(voters):
                    self._count(output, self._ballots.pop(output), voters, refused)
            if not self._ballots:
                return self._overrunners(voters) | refused

    def _count(
        self, output: Output, ballot: Ballot, voters: Collection[Configuration], refused: dict[Any, Failure]
    ) -> None:
        if not voters:
            return
        if (dissenters := ballot.dissenters(voters)) is None and output.is_dense:
            with suppress(Failure):
                dissenters = self._skippers(output, voters)
        if dissenters is None:
            self.uncompared.add(output.name)
        for voter, how in (dissenters or {}).items():
            refused.setdefault(voter, Failure("wrong_result", f"{output.name} {how}"))

    def _skippers(self, output: Output, voters: Collection[Configuration]) -> dict[Configuration, str] | None:
        """Those that write only part of what one that fills the output writes. None if they differ otherwise.

        Blocks that do not cover the data give a result for each size, so the right one has no majority.
        """
        found, expected, before = (raw.view(output.dtype) for raw in self._parts(output))
        written, tolerance, skippers = {}, self._tolerance(output.dtype), {}
        for voter in voters:
            with self._isolated.launched(voter):
                written[voter] = count_written(found, before)
        fullest = max(written, key=written.__getitem__)
        if written[fullest] < _FILLED * len(found):
            return None
        with self._isolated.launched(fullest):
            self._hold(output)
        for voter in voters:
            with self._isolated.launched(voter):
                if difference(found, expected, before, tolerance, where_written=True):
                    return None
                if how := difference(found, expected, before, tolerance):
                    skippers[voter] = f"is left unwritten where another configuration writes it: {how}"
        return skippers

    def _overrunners(self, voters: Collection[Configuration]) -> dict[Configuration, Failure]:
        places = {voter: place for voter in voters if (place := self._overruns[voter])}
        if places and len(places) == len(voters):
            log.warning("%s: every configuration writes %s", self._call.kernel, next(iter(places.values())))
            return {}
        return {voter: Failure("wrong_result", f"it writes {place}") for voter, place in places.items()}

    def _tolerance(self, dtype: torch.dtype) -> Tolerance:
        own = rtol_of(dtype) and max(rtol_of(dtype), self._rounding)
        return Tolerance(own if self._extras.rtol is None else self._extras.rtol, self._extras.atol)

    def _parts(self, output: Output) -> list[torch.Tensor]:
        """Its bytes after the launch, as they should be, and before the launch."""
        return [part(copy, output) for copy in (self._copies.work, self._copies.expected, self._copies.start)]

    def _hold(self, output: Output) -> None:
        found, expected, _ = self._parts(output)
        expected.copy_(found)

    def _compare(self, output: Output) -> str | None:
        found, expected, before = self._parts(output)
        if same_bytes(found, expected):
            return None
        found, expected, before = (raw.view(output.dtype) for raw in (found, expected, before))
        how = difference(found, expected, before, tolerance := self._tolerance(output.dtype))
        if how and is_regrouped(found, expected, before, tolerance.rtol):
            self.uncompared.add(output.name)
            return None
        if how or not tolerance.rtol or (self._extras.rtol, self._extras.atol) != (None, None):
            return how
        return drift(found, expected, before, tolerance.rtol)

    def _take_reference(self, configuration: Configuration, reference: Callable[..., Any]) -> list[str]:
        """Puts its results into the third copy, and returns their names."""
        where = f"{self._call.kernel}: reference="
        with self._isolated.prepared(configuration) as call:
            results = _call_by_name(reference, call.arguments, where)
            if not (isinstance(results, Mapping) and results):
                raise InputError(
                    f"{where} must return a dict of tensors by argument name, such as {{'out': …}}"
                )
            for name, result in results.items():
                if name not in self._tensors:
                    raise InputError(
                        f"{where} returns '{name}', no tensor{did_you_mean(name, self._tensors)}"
                    )
                tensor, result = self._tensors[name], torch.as_tensor(result)
                if result.numel() != tensor.numel() or (
                    result.dim() == tensor.dim() and result.shape != tensor.shape
                ):
                    raise InputError(
                        f"{where} gives {name} the shape {[*result.shape]}, not {[*tensor.shape]}"
                    )
                self._copies.twin(tensor, self._copies.expected).copy_(result.reshape(tensor.shape))
        return list(results)

    def _hold_to_reference(self) -> None:
        copies = self._copies
        for name in self._referenced or ():
            tensor = self._tensors[name]
            found, expected, before = (
                copies.twin(tensor, c) for c in (copies.work, copies.expected, copies.start)
            )
            if how := difference(found, expected, before, self._tolerance(tensor.dtype)):
                raise Failure("wrong_result", f"{name} differs from the reference: {how}")

    def _hold_to_check(self, call: Call, configuration: Configuration) -> None:
        if self._extras.check:
            known = call.arguments | self._isolated.candidates.config(configuration).all_kwargs()
            try:
                verdict = _call_by_name(self._extras.check, known, f"{call.kernel}: check=")
            except AssertionError as error:
                reason = str(error).strip().partition("\n")[0] or "an assertion does not hold"
                raise Failure("wrong_result", f"the check fails: {reason}", log=str(error)) from error
            if verdict is not None and not verdict:
                raise Failure("wrong_result", "the check returns False")


def _call_by_name(function: Callable[..., Any], known: Mapping[str, Any], where: str) -> Any:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function(**known)
    for parameter in parameters:
        if parameter.name not in known and parameter.default is parameter.empty:
            raise InputError(f"{where} asks for '{parameter.name}'{did_you_mean(parameter.name, known)}")
    return function(**{p.name: known[p.name] for p in parameters if p.name in known})
