"""Tunes one call with the engine: its problem, its shared arguments and its oracles make a live device."""

import inspect
import logging
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np

from tuner.checking.oracle import AllOf, Oracle
from tuner.checking.own_check import OwnCheck
from tuner.checking.vote.vote import Vote
from tuner.measure.device_pool import DevicePool
from tuner.measure.final_rounds import Contestant
from tuner.measure.gpu_lock import reserved_within_any_run
from tuner.measure.live import LiveDevice
from tuner.measure.measurer import PROCESS_ENDED, Measurer
from tuner.measure.shared.arguments import SharedArguments
from tuner.measure.shared.oracles import CheckOnPoison, TensorReference
from tuner.measure.shared.results import SharedResults
from tuner.measure.timing import Policy
from tuner.problem.subject import Subject
from tuner.records.build import Build
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.run.job import Job
from tuner.run.options import Options
from tuner.run.session import OpenStudies
from tuner.run.tuning import Watcher, tune
from tuner.search.choose import budget_of
from tuner.search.options import SearchOptions
from tuner.study.identity import workload_prefix
from tuner.system.background import finished
from tuner.system.errors import InputError, did_you_mean
from tuner.system.progress import terminal_bar
from tuner.triton_autotune.addresses import addresses_in, reaches_beyond_copies
from tuner.triton_autotune.call import Invocation
from tuner.triton_autotune.extras import LAUNCH_OPTIONS
from tuner.triton_autotune.launch import CannotIsolate
from tuner.triton_autotune.outcomes import CallOutcome
from tuner.triton_autotune.problem import CallProblem
from tuner.triton_autotune.store import Store

POLICY = Policy(warmup=1, cold_l2=True, patience_s=0.002, rounds_patience_s=0.02)
"""A cold L2, as Triton times. The program waits meanwhile, so a close race gets little time."""
CRASHES_BEFORE_DOUBT = 3
"""After this many crashes, and nothing else, it may be the copies that are at fault."""

_T = TypeVar("_T")


class CallDevice(LiveDevice):
    """A live device that works in the caller's thread, where the user's hooks and timer must run."""

    problem: CallProblem
    arguments: SharedArguments

    def __init__(
        self, devices: DevicePool, subject: Subject, call: Invocation, problem: CallProblem, options: Options
    ) -> None:
        extras = call.extras
        arguments = SharedArguments(problem, not problem.is_short_of_memory, extras.rtol, extras.atol)
        oracle = _oracle_of(call, problem, self, arguments)
        super().__init__(devices, subject, problem, arguments, oracle, options)
        self._invocation = call
        self._hook_ms = cache(problem.hook_ms)
        self._has_looked_for_addresses = False
        self._statuses: list[str] = []

    def start(self, measurer: Measurer, work: Callable[[Self], _T]) -> Future[_T]:
        return finished(work(self))

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        self._require_no_addresses(build)
        measurement = super().measure(configuration, build, best_ms, twins)
        if measurement.reason.startswith(f"{PROCESS_ENDED} exit status"):  # No GPU kernel can do that.
            last_line = measurement.log.rpartition("\n")[2]
            raise CannotIsolate(f"the measuring worker failed ({last_line})")
        self._statuses.append(measurement.status)
        if self._statuses.count("crash") == CRASHES_BEFORE_DOUBT:
            self.require_faithful_copies()
        if measurement.time_ms is None:
            return measurement
        if not self.problem.has_own_timer:
            return replace(measurement, time_ms=measurement.time_ms + self._hook_ms(configuration))
        # By now it has run safely in the worker.
        time_ms = float(np.ravel(self.problem.own_time_ms(configuration))[0])
        if not math.isfinite(time_ms):
            return measurement.failed(Failure("launch_error", f"do_bench gives {time_ms}"))
        return replace(measurement, time_ms=max(time_ms, 1e-9), spread_ms=0.0, samples=1)

    def rounds(self, best_ms: float) -> Any:
        return None if self.problem.has_own_timer else super().rounds(best_ms)

    def require_faithful_copies(self) -> None:
        """Raises CannotIsolate if all that ran has crashed, perhaps only for running on copies."""
        ran = set(self._statuses) - {"compile_error", "launch_error"}
        if ran == {"crash"} and (self._has_looked_for_addresses or reaches_beyond_copies(self._invocation)):
            raise CannotIsolate("it crashes on copies of its tensors, and may reach memory beyond them")

    def _sample(self, contestant: Contestant, number: int, best_ms: float) -> Any:
        assert contestant is not None
        return super()._sample(contestant, number, best_ms) + self._hook_ms(contestant)

    def _require_no_addresses(self, build: Build) -> None:
        access = getattr(build, "access", None)
        if access and access.follows_addresses and not self._has_looked_for_addresses:
            self._has_looked_for_addresses = True
            for name in addresses_in(self._invocation):
                raise CannotIsolate(f"{name} holds the address of another tensor")


def _oracle_of(
    call: Invocation, problem: CallProblem, device: CallDevice, arguments: SharedArguments
) -> Oracle:
    """The vote holds for whatever the user's own functions leave open."""
    extras = call.extras
    arguments.checks_on_poison = not (extras.reference or extras.check)
    results = SharedResults(device, arguments, problem)
    reference = None
    if extras.reference:
        where = f"{call.kernel}: reference="
        _require_known_names(extras.reference, list(call.arguments), where)
        reference = TensorReference(extras.reference, where, device, arguments, results)

    def is_voted_on(name: str) -> bool:
        return not extras.check or bool(reference and reference.covers(name))

    vote = Vote(
        results, arguments.may_vary, is_voted_on, lambda name: reference.trusted[name] if reference else ()
    )
    oracles: list[Oracle] = [vote, reference] if reference else [vote]
    function = extras.check
    if function:
        where = f"{call.kernel}: check="
        _require_known_names(function, [*call.autotuner.arg_names, *LAUNCH_OPTIONS], where)
        check = OwnCheck(lambda: function, where, (), lambda c: problem.config(c).all_kwargs())
        oracles = [check, CheckOnPoison(check, arguments, results), *oracles]
    return AllOf(oracles)


def _require_known_names(function: Callable[..., Any], known: Sequence[str], where: str) -> None:
    for parameter in inspect.signature(function).parameters.values():
        is_needed = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
        if is_needed and parameter.name not in known:
            raise InputError(f"{where} asks for '{parameter.name}'{did_you_mean(parameter.name, known)}")


def tune_call(
    call: Invocation,
    problem: CallProblem,
    subject: Subject,
    store: Store,
    devices: DevicePool,
    search: SearchOptions,
) -> CallOutcome:
    """Raises CannotIsolate, MachineError, or torch's OutOfMemoryError."""
    options = Options(
        **vars(search),
        policy=POLICY,
        vets_all_finalists=False,
        # A key does not fix every size, and a vote's verdict is of the set that voted.
        measures_anew=True,
    )
    device = CallDevice(devices, subject, call, problem, options)
    with ExitStack() as stack:
        stack.enter_context(_without_announcements())
        stack.enter_context(reserved_within_any_run(subject.hardware, subject.hardware.name))
        stack.callback(device.arguments.close, device.measurer)
        (job,) = OpenStudies(stack, store.database, options, workload_prefix(subject)).open([device], [1.0])
        tune([job], options, stack.enter_context(_progress_of(call)))
        job.record.note({"cut_short": len(job.current) < budget_of(options, subject.space)})
    if not job.winner:
        device.require_faithful_copies()
    return CallOutcome(call.kernel, call.workload, job.winner, list(job.current.values()))


@contextmanager
def _progress_of(call: Invocation) -> Iterator[Watcher]:
    """Only a terminal gets any: a log has the closing table."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    title = f"tuner: {CallOutcome(call.kernel, call.workload).title}"
    with terminal_bar(title) as show:
        yield lambda progress: show(progress.done, progress.total, title)


@contextmanager
def _without_announcements() -> Iterator[None]:
    """The loop announces failures without their kernel. They are told together, at the end."""

    def is_no_failure(record: logging.LogRecord) -> bool:
        return not hasattr(record, "cause")

    logger = logging.getLogger(Job.__module__)
    logger.addFilter(is_no_failure)
    try:
        yield
    finally:
        logger.removeFilter(is_no_failure)
