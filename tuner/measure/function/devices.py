"""The live device of a function. Its worker judges each call, so the oracle here is silent."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from tuner.backends.function.backend import PythonFunctions
from tuner.backends.function.code import CHECK, REFERENCE, FunctionCode
from tuner.checking.default_results import NoReference
from tuner.checking.oracle import AllOf
from tuner.measure.arguments import Arguments, Runner
from tuner.measure.device_pool import DevicePool
from tuner.measure.final_rounds import Contestant
from tuner.measure.function.caller import FunctionDataset
from tuner.measure.function.compilers import FunctionPool
from tuner.measure.live import LiveDevice
from tuner.measure.options import MeasureOptions
from tuner.measure.supervision import FunctionSupervisor
from tuner.measure.worker import Baseline
from tuner.problem.spec.problem import FunctionProblem
from tuner.problem.subject import Subject
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.system.errors import InputError


class FunctionArguments(Arguments):
    """Inputs that the user's code makes in the worker, where their right results are kept too."""

    def __init__(self, problem: FunctionProblem, code: FunctionCode) -> None:
        kernel = problem.kernel
        tolerance = kernel.spec.tolerance
        self._dataset = FunctionDataset(
            [],
            variables=problem.variables,
            parameters=tuple(kernel.parameters),
            default=problem.first,
            rtol=tolerance.rtol,
            atol=tolerance.atol,
        )
        self._code = code
        self._steps = ["expect", "learn", "start_decoy"]
        if code.parcel and code.parcel.storages:
            self._steps.insert(0, "find_old_results")

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        while not runner.measurer.holds(self):
            runner.measurer.hold(self, [self._dataset])
            for step in self._steps.copy():
                if not self._succeeds(step, runner):
                    break

    def _succeeds(self, step: str, runner: Runner) -> bool:
        """The default may crash the worker. Only the right results cannot be done without."""
        default = self._dataset.default
        try:
            runner.call(step, default)
        except InputError:
            runner.measurer.let_go()
            raise
        except Failure as failure:
            runner.measurer.let_go()
            if step != "expect":
                self._steps = [other for other in self._steps if other != step]
                return False
            if REFERENCE in self._code.roles:
                raise InputError(f"{self._code.where(REFERENCE)}: {failure.reason}") from failure
            raise NoReference(Measurement(default, "ok").failed(failure)) from failure
        return True


class FunctionDevice(LiveDevice):
    """A live device that times nothing while its compilers use the GPU or the cores."""

    def __init__(
        self,
        devices: DevicePool,
        subject: Subject,
        problem: FunctionProblem,
        arguments: FunctionArguments,
        options: MeasureOptions,
        baseline: Baseline | None,
    ) -> None:
        super().__init__(devices, subject, problem, arguments, AllOf([]), options, baseline)
        self.jobs += self.jobs // 4  # Many calls find all compiled, and leave their core at once.
        self._supervisor = FunctionSupervisor()
        pool = devices.pool
        self._turn = pool.turns.timing if isinstance(pool, FunctionPool) else nullcontext

    def _call(self, *arguments: Any, **keywords: Any) -> Any:
        with self._turn():
            return super()._call(*arguments, **keywords)

    def _sample(self, contestant: Contestant, number: int, best_ms: float) -> Any:
        self.arguments.load(self, contestant)  # It may wait for a compiler, so not within the turn.
        with self._turn():
            return super()._sample(contestant, number, best_ms)


def function_device(
    devices: DevicePool, subject: Subject, problem: FunctionProblem, options: MeasureOptions
) -> FunctionDevice:
    """`subject` is what the spec alone says of the study."""
    backend = devices.backend
    assert isinstance(backend, PythonFunctions) and backend.code
    code = backend.code
    timing = subject.fingerprint["timing"]
    if devices.hardware.arch:
        timing += ", in a CUDA graph where one can hold the call"
    subject = replace(
        subject,
        fingerprint={**subject.fingerprint, "timing": timing, **code.identity},
        has_reference=not code.roles.isdisjoint({REFERENCE, CHECK}),
        invocation={} if code.identity else subject.invocation,
    )
    baseline = Baseline(problem.kernel.baseline, {}) if problem.kernel.baseline else None
    return FunctionDevice(devices, subject, problem, FunctionArguments(problem, code), options, baseline)
