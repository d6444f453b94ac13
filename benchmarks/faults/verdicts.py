"""Runs an operation's variants past the tuner and its peers."""

import inspect
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tuner
from benchmarks.faults import peers
from benchmarks.faults.operation import DTYPES, Case, Operation
from benchmarks.faults.operations import OPERATIONS

TUNER = "tuner"


@dataclass(frozen=True)
class Verdict:
    case: Case
    misjudged: bool
    """A fault that was not found wrong, or a right variant that was not accepted."""
    won: bool
    """Whether it won the study of all variants of its operation and type."""
    reason: str = ""
    only_as_finalist: bool = False
    """Whether it passed among faster variants, and was refused once it was the one to win."""


@dataclass(frozen=True)
class Trial:
    """Variants of one operation, on this machine's device for `language`."""

    operation: Operation
    cases: Sequence[Case]
    language: str
    scratch: Path

    def of_tuner(self) -> tuple[str, list[Verdict]]:
        """The device's name, and the verdicts with a reference and no tolerance."""
        spec, reference = self.operation.spec, self.operation.reference
        result = self._optimize("together", spec(self.language, self.cases), reference=reference)
        together = _measurements(result, self.cases)
        winners = {(s.workload["DTYPE"], s.best.params["VARIANT"]) for s in result.results if s.best}
        won = [case for case in self.cases if (case.dtype, case.number) in winners]
        # Only finalists get the costly checks, and a fault's speed is an accident. So each that passed
        # and did not win gets a study of its own, where it must win or be refused.
        last = dict(together)
        if losers := [case for case in self.cases if case.is_fault and together[case].ok and case not in won]:
            alone = self._optimize("alone", spec(self.language, losers, alone=True), reference=reference)
            last |= _measurements(alone, losers)
        verdicts = [
            Verdict(
                case,
                misjudged=found.status != ("wrong_result" if case.is_fault else "ok"),
                won=case in won,
                reason=_reason(found),
                only_as_finalist=together[case].ok and not found.ok,
            )
            for case, found in last.items()
        ]
        return result.results[0].attributes["device"]["name"], verdicts

    def of_peers(self) -> dict[str, list[Verdict]]:
        """The tuner only launches and times here. A peer's winner is the fastest variant that it accepts."""
        reference = self.operation.reference
        accepting: dict[tuple[str, int], set[str]] = {}

        spec = self.operation.spec(self.language, self.cases)
        roles = {argument["name"]: argument.get("role") for argument in spec["arguments"]}
        taken = {
            name: name + "_before" * (roles.get(name) == "inout")
            for name in inspect.signature(reference).parameters
        }

        def first_launch(DTYPE: str, VARIANT: int, **arrays: Any) -> None:
            if (DTYPE, VARIANT) not in accepting:
                right = reference(**{name: arrays[given] for name, given in taken.items()})
                by_output = (peers.accepted_by(arrays[name], values) for name, values in right.items())
                accepting[DTYPE, VARIANT] = set.intersection(*by_output)
            assert accepting[DTYPE, VARIANT], "no peer would time it"

        # A check gets what its signature names.
        results = [name for name, role in roles.items() if role in ("output", "inout")]
        names = [*results, "DTYPE", "VARIANT", *taken.values()]
        signature = inspect.Signature([inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names])
        first_launch.__signature__ = signature  # type: ignore[attr-defined]

        for argument in spec["arguments"]:
            if argument.get("role") in ("output", "scratch"):
                argument["init"] = "zeros"
            elif (
                "shape" in argument
                and argument["dtype"] in ("DTYPE", *DTYPES)
                and not {"range", "init"} & {*argument}
            ):
                argument["init"] = f"{peers.__file__}:standard_normal"
        measured = _measurements(self._optimize("peers", spec, check=first_launch), self.cases)
        verdicts = {}
        for peer in peers.PEERS:
            passed = [case for case in self.cases if peer in accepting[case.dtype, case.number]]
            slowest_first = sorted(passed, key=lambda case: -measured[case].cost)
            winners = {case.dtype: case for case in slowest_first}.values()
            verdicts[peer] = [Verdict(c, (c in passed) == c.is_fault, c in winners) for c in self.cases]
        return verdicts

    def _optimize(self, name: str, spec: Mapping[str, Any], **checking: Any) -> tuner.Result:
        result = tuner.optimize(
            spec,
            sampler="grid",
            storage=self.scratch / f"{name}.db",
            cache_dir=self.scratch / "cache",
            jobs=1,
            warmup=1,
            iters=3,
            timeout_s=30,  # Other operations run beside this one.
            **checking,
        )
        for measurement in (m for study in result.results for m in study.measurements):
            if measurement.status == "compile_error":
                raise RuntimeError(f"{self.operation.source.name} does not compile:\n{measurement.log}")
        return result


def log_only_errors() -> None:
    logging.getLogger("tuner").setLevel(logging.ERROR)


def judge(cases: Sequence[Case], language: str) -> tuple[str, dict[str, list[Verdict]]]:
    """The device's name, and each checker's verdicts on cases of one operation."""
    # Runs that share a temporary folder take turns on a GPU, for exact times. Verdicts do not need that.
    with tempfile.TemporaryDirectory() as scratch, patch.object(tempfile, "tempdir", scratch):
        trial = Trial(OPERATIONS[cases[0].operation], cases, language, Path(scratch))
        device, own = trial.of_tuner()
        return device, {TUNER: own, **trial.of_peers()}


def _measurements(result: tuner.Result, cases: Sequence[Case]) -> dict[Case, tuner.Measurement]:
    found = {(s.workload["DTYPE"], m.params["VARIANT"]): m for s in result.results for m in s.measurements}
    return {case: found[case.dtype, case.number] for case in cases}


def _reason(measurement: tuner.Measurement) -> str:
    if measurement.ok:
        return f"ok: largest error {measurement.max_error:.3g}, norm-wise {measurement.norm_error:.3g}"
    return " ".join([f"{measurement.status}: {measurement.reason}.", *measurement.log.splitlines()])
