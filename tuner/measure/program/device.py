"""The live device of a whole program, which learns as it goes what its times depend on."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from tuner.backends.command.libraries import find_cupti
from tuner.backends.command.reads import changed
from tuner.backends.cxx.toolchains import find_host_compiler
from tuner.backends.gpu.driver import INSTALL_DRIVER, NO_DRIVER, driver_is_absent
from tuner.checking.oracle import AllOf
from tuner.measure.device_pool import DevicePool
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.measure.live import LiveDevice
from tuner.measure.options import MeasureOptions
from tuner.measure.program.arguments import ProgramsOwn
from tuner.measure.supervision import PROGRAM_MULTIPLE
from tuner.measure.timing import ProgramPolicy, WatchedPolicy
from tuner.problem.spec.problem import ProgramProblem
from tuner.problem.subject import READS, Subject
from tuner.records import checked_against
from tuner.records.build import Build
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.system.errors import InputError, MachineError

log = logging.getLogger(__name__)

WATCHED_FINALISTS = 3


def options_for(problem: ProgramProblem, options: MeasureOptions) -> MeasureOptions:
    kind = ProgramPolicy if problem.command.section.kernels is None else WatchedPolicy
    return replace(options, policy=kind(iters=options.policy.iters), vets_all_finalists=False)


def require_watching(on_gpu: bool) -> None:
    """Raises unless a program's kernels can be watched."""
    if driver_is_absent():
        raise MachineError(
            f"{NO_DRIVER}, so no kernel can be watched; {INSTALL_DRIVER} on a machine with a GPU"
        )
    if not on_gpu:
        raise InputError("command.kernels times kernels on a GPU; leave out --device cpu")
    find_cupti()


class ProgramDevice(LiveDevice):
    """A program is judged by its exit status and, where it is watched, by the default's results."""

    arguments: ProgramsOwn

    def __init__(
        self, devices: DevicePool, subject: Subject, problem: ProgramProblem, options: MeasureOptions
    ) -> None:
        section = problem.command.section
        subject = replace(
            subject,
            has_reference=False,
            changed_reads=partial(changed, folder=problem.kernel.document.folder),
            is_screened=bool(section.constants),
        )
        if section.kernels is not None:
            require_watching(bool(devices.hardware.arch))
            subject = replace(subject, most_finalists=WATCHED_FINALISTS)
        if not find_host_compiler() and problem.visitor is None:
            log.warning("without a C compiler, only the files that the spec names are watched for edits")
        super().__init__(
            devices, subject, problem, ProgramsOwn(problem, options.timeout_s), AllOf([]), options
        )
        self._default = problem.first
        self._reads: dict[str, str] = {}
        self._written: set[str] = set()
        self._notes: dict[str, Any] = {READS: {}}

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        for name, state in build.reads.items():
            if self._reads.setdefault(name, state) != state:
                raise InputError(f"{name} changed during the run; run the command again")
        measurement = super().measure(configuration, build, best_ms, twins)
        if self.measurer.holds(self.arguments):
            reads, written = self.measurer.call("files_used", timeout_s=HOUSEKEEPING_S)
            self._reads.update(reads | self._reads)
            self._written.update(written)
        self._notes[READS] = {name: state for name, state in self._reads.items() if name not in self._written}
        if self.arguments.checked_against:
            self._notes[checked_against.ATTRIBUTE] = self.arguments.checked_against
        return measurement

    def vet(self, configuration: Configuration, best_ms: float) -> None:
        """Where runs are ended at their last copy, it must pass the program's own check in a whole one."""
        self.arguments.load(self)
        expected = self.arguments.expected
        if expected and expected.enough_bytes and configuration != self._default:
            super().vet(configuration, best_ms)

    def run_once(self, configuration: Configuration, *, thorough: bool = False) -> Measurement:
        """A whole run is the most thorough check that there is."""
        return super().run_once(configuration)

    def _timeout_s(self, best_ms: float) -> float:
        usual_s = super()._timeout_s(best_ms)
        return self._options.timeout_s or max(usual_s, PROGRAM_MULTIPLE * self.arguments.whole_run_s)

    def notes(self) -> dict[str, Any]:
        return dict(self._notes)
