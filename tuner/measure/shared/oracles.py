"""The user's reference and check, on tensors in shared memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch

from tuner.checking.calling import call_by_name
from tuner.checking.oracle import Observed, Oracle
from tuner.checking.vote import differences
from tuner.checking.vote.differences import Written
from tuner.checking.vote.voters import LaunchFailed
from tuner.measure.arguments import Runner
from tuner.measure.shared import gpu
from tuner.measure.shared.arguments import SharedArguments
from tuner.measure.shared.results import SharedResults
from tuner.problem.functions import users_code
from tuner.records.changes import Agreement
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.records.verdict import Verdict
from tuner.system.errors import InputError, did_you_mean


class TensorReference(Oracle):
    """The user's function that gives the right values of some tensors. It is called once.

    An element that is far from it refuses a configuration. The norm and the bias of the error may be the
    reference's own, so they count only against a configuration that also differs from a `trusted` one.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        where: str,
        runner: Runner,
        arguments: SharedArguments,
        results: SharedResults,
    ) -> None:
        self._function = function
        self._where = where
        self._runner = runner
        self._arguments = arguments
        self._results = results
        self._right: dict[str, torch.Tensor] | None = None
        self.trusted: dict[str, set[Configuration]] = defaultdict(set)
        """For each array, the configurations that are close to the reference."""

    def covers(self, name: str) -> bool:
        return any(tensor in (self._right or ()) for tensor in self._arguments.stretches[name].tensors)

    def judge(self, configuration: Configuration, observed: Observed) -> None:
        if self._right is None:
            with self._arguments.launching(self._runner, configuration):
                self._right = self._called()
            self._arguments.note_outputs(self._right)
        with self._compared(configuration, with_response=False) as agreements:
            floats = [name for name in agreements if not is_exact(self._arguments.stretches[name].dtype)]
        if any(agreements[name] != Agreement.CLOSE for name in floats):
            with self._compared(configuration, with_response=True) as agreements:
                pass
        for name, agreement in agreements.items():
            if agreement == Agreement.FAR and not self._differs_in_ties(configuration, name):
                with self._compared(configuration, with_response=True):
                    rounding = self._results.rounding(configuration)
                    raise Failure(
                        "wrong_result", self._results.ask("explain", name, rounding, "the reference")
                    )
            if agreement != Agreement.ROUGH:
                self.trusted[name].add(configuration)

    def _called(self) -> dict[str, torch.Tensor]:
        tensors = self._arguments.tensors
        named = self._arguments.named
        with users_code(self._where):
            returned = call_by_name(self._function, {}, named)
        if not (isinstance(returned, Mapping) and returned):
            raise InputError(
                f"{self._where} must return a dict of tensors by argument name, such as {{'out': …}}"
            )
        right = {}
        for name, values in returned.items():
            if name not in tensors:
                if isinstance(named.get(name), torch.Tensor):  # It is empty.
                    continue
                raise InputError(f"{self._where} returns '{name}', no tensor{did_you_mean(name, tensors)}")
            tensor = tensors[name]
            with users_code(self._where):
                values = torch.as_tensor(values)
            is_transposed = values.dim() == tensor.dim() and values.shape != tensor.shape
            if values.numel() != tensor.numel() or is_transposed:
                raise InputError(
                    f"{self._where} gives {name} the shape {[*values.shape]}, not {[*tensor.shape]}"
                )
            right[name] = values.reshape(tensor.shape).to(tensor.device, tensor.dtype, copy=True)
        return right

    def _write_right_values(self) -> None:
        """Over a launch's results, so that whatever else an array holds is compared with itself."""
        for name, values in (self._right or {}).items():
            tensor = self._arguments.tensors.get(name)
            if tensor is None or tensor.shape != values.shape:
                raise Failure("wrong_result", f"{name} has another shape than the reference gives it")
            tensor.copy_(values)
        gpu.synchronize()

    @contextmanager
    def _compared(self, configuration: Configuration, with_response: bool) -> Iterator[dict[str, Agreement]]:
        results = self._results
        results.ask("forget_response")
        if with_response:
            with results.launched(configuration, poison=False):
                results.keep_other()
            with suppress(Failure):
                results.note_response(configuration, poison=False)
        with results.launched(configuration, poison=False):
            self._write_right_values()
            results.keep_other()
            results.launch_again(configuration)
            agreements = results.ask("agreements", results.rounding(configuration))
            stretches = self._arguments.stretches
            yield {n: a for n, a in agreements.items() if stretches[n].elements and self.covers(n)}

    def _differs_in_ties(self, configuration: Configuration, name: str) -> bool:
        found = self._results.read(configuration, name, poison=False)
        with self._results.launched(configuration, poison=False):
            self._write_right_values()
            values = self._arguments.read(name)
        right = Written(
            Written.between(values, values, found.rtol).values, found.mask, found.shape, found.rtol
        )
        access = self._arguments.note_access(configuration)
        is_rounded = access.quantises and access.atomics.isdisjoint(self._arguments.stretches[name].tensors)
        nudged = self._results.slightly_nudged(configuration, name, poison=False)
        return differences.are_ties(found, right, is_rounded, nudged)


class CheckOnPoison(Oracle):
    """Asks the user's check again where an old result in an output may have vouched for a configuration."""

    def __init__(self, check: Oracle, arguments: SharedArguments, results: SharedResults) -> None:
        self._check = check
        self._arguments = arguments
        self._results = results

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        refused = {}
        voters = []
        for configuration in valid:
            try:
                voters.append(self._results.voter(configuration))
            except LaunchFailed as error:
                refused[configuration] = error.args[1]
        filled = {
            name
            for voter in voters
            for name, change in voter.changes.items()
            if change.was_poisoned and change.written >= self._results.elements(name)
        }
        for voter in voters:
            if any(voter.written(name) < self._results.elements(name) for name in filled):
                try:
                    with self._results.launched(voter.configuration):
                        self._check.judge(voter.configuration, Observed(self._arguments.named))
                except Failure as failure:
                    refused[voter.configuration] = failure
        return Verdict(refused)
