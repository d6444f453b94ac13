"""A program makes its own data. Where its kernels are watched, the default's results are the right ones."""

import logging
import time

from tuner.backends.command.watched import Watched
from tuner.checking.copied_back import RightResults, steady_part
from tuner.checking.default_results import NoReference
from tuner.measure.arguments import Arguments, Runner
from tuner.measure.program.worker import Expected, Recording
from tuner.measure.supervision import FIRST_PROGRAM_S
from tuner.problem.spec.problem import ProgramProblem
from tuner.problem.spec.schema import Tolerance
from tuner.records.checked_against import DEFAULTS_RESULTS, EXIT_STATUS
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.system.errors import TunerError

log = logging.getLogger(__name__)

WORTH_SPARING_S = 0.5
"""A program that goes on for so long after its last copy, as for a check on the CPU, is ended there."""
USUAL_RTOLS = 1e-6, 1e-4, 1e-2

_IF_IT_CHECKS = (
    "so a wrong configuration could win. If the program checks its own results, and ends with a status other "
    "than 0 where they are wrong, say `checks_itself: true` under `command`"
)


class ProgramsOwn(Arguments):
    """Gives the worker the results to compare with, if there are any."""

    def __init__(self, problem: ProgramProblem, timeout_s: float | None) -> None:
        self._problem = problem
        self._section = problem.command.section
        self._timeout_s = timeout_s or FIRST_PROGRAM_S
        self.expected = Expected() if self._section.kernels is None else None
        """None until the default has run."""
        self.whole_run_s = 0.0

    @property
    def checked_against(self) -> str | None:
        if self.expected is None:
            return None
        return DEFAULTS_RESULTS if self.expected.right else EXIT_STATUS

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        if self.expected is None:
            self.expected = self._from_default(runner)
        if not runner.measurer.holds(self):
            runner.measurer.hold(self, [self.expected])

    def _from_default(self, runner: Runner) -> Expected:
        first = self._record(runner, 0)
        self.whole_run_s = first.seconds
        # Only winners run to the end, and for several workloads a compromise may be shipped.
        may_end = first.spare_s >= WORTH_SPARING_S and not self._problem.workload
        enough_bytes = first.watched.copied_bytes if may_end else 0
        time.sleep(1 - time.time() % 1)  # Programs seed their data with the clock's second.
        right = self._right_results(first.watched, self._record(runner, enough_bytes).watched)
        if self.warnings or not enough_bytes:
            return Expected(right)
        log.info(
            "runs end at their last copy, which saves %.1f s each; the winner runs to its end", first.spare_s
        )
        return Expected(right, enough_bytes)

    def _record(self, runner: Runner, enough_bytes: int) -> Recording:
        default = self._problem.first
        try:
            candidate = runner.candidate(default)
            runner.measurer.open()
            arguments = candidate, self._problem.command.shared, enough_bytes, self._timeout_s
            return runner.measurer.call("record", *arguments, timeout_s=self._timeout_s)
        except Failure as failure:
            message = f"the program fails as it is ({failure.status}), so there is nothing to compare with"
            raise NoReference(Measurement(default, "ok").failed(failure), message) from failure

    def _right_results(self, first: Watched, second: Watched) -> list[RightResults]:
        """Leaves a warning wherever they are not all that the program computes."""
        right = steady_part(first.results, second.results, self._problem.kernel.spec.tolerance) or []
        unsteady = sum(len(results.unsteady) for results in right)
        copies = sum(len(copied.copies) for copied in first.results)
        if not first.results:
            self._doubt("the program copies nothing back from the GPU")
        elif unsteady and not self._section.checks_itself and (rtol := _settling_rtol(first, second)):
            raise TunerError(
                "the program's results differ a little from run to run, as atomic sums of floats do. "
                f"Its two runs agree if the spec says `tolerance: {{rtol: {rtol:.1e}}}`"
            )
        elif not right or unsteady == copies:
            self._doubt("the program's results differ from run to run, as when the clock seeds its data")
            return []
        elif unsteady:
            self._doubt(
                f"{unsteady:,} of the program's {copies:,} copies from the GPU differ from run to run"
            )
        elif first.has_managed_memory:
            self.warnings = ("results that the program reads from managed memory are not compared",)
        return right

    def _doubt(self, cause: str) -> None:
        if not self._section.checks_itself:
            raise TunerError(f"{cause}, {_IF_IT_CHECKS}")
        self.warnings = (f"{cause}, so the winner rests on the program's own check",)


def _settling_rtol(first: Watched, second: Watched) -> float | None:
    """The first of a few usual tolerances under which two runs have the same results."""
    for rtol in USUAL_RTOLS:
        right = steady_part(first.results, second.results, Tolerance(rtol=rtol))
        if right and not any(results.unsteady for results in right):
            return rtol
    return None
