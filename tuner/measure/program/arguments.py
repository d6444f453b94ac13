"""A program makes its own data. Where its kernels are watched, the default's results are the right ones."""

from tuner.checking.copied_back import RightResults, steady_part
from tuner.checking.default_results import NoReference
from tuner.measure.arguments import Arguments, Runner
from tuner.measure.supervision import FIRST_PROGRAM_S
from tuner.problem.spec.problem import ProgramProblem
from tuner.records.checked_against import DEFAULTS_RESULTS, EXIT_STATUS
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.system.errors import TunerError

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
        self._right: list[RightResults] | None = [] if self._section.kernels is None else None

    @property
    def checked_against(self) -> str | None:
        """None until the default has run."""
        if self._right is None:
            return None
        return DEFAULTS_RESULTS if self._right else EXIT_STATUS

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        if self._right is None:
            self._right = self._from_default(runner)
        if not runner.measurer.holds(self):
            runner.measurer.hold(self, self._right)

    def _from_default(self, runner: Runner) -> list[RightResults]:
        default = self._problem.first
        try:
            candidate = runner.candidate(default)
            runner.measurer.open()
            arguments = candidate, self._problem.command.shared, self._timeout_s
            first, second = runner.measurer.call("record_twice", *arguments, timeout_s=self._timeout_s)
        except Failure as failure:
            message = f"the program fails as it is ({failure.status}), so there is nothing to compare with"
            raise NoReference(Measurement(default, "ok").failed(failure), message) from failure
        right = steady_part(first.results, second.results) or []
        unsteady = sum(len(results.unsteady) for results in right)
        copies = sum(len(copied.copies) for copied in first.results)
        if not first.results:
            self._doubt("the program copies nothing back from the GPU")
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
