"""Runs configurations at other sizes than they were built for, and finds how far each is right."""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice

from tuner.checking.default_results import NoReference
from tuner.measure.live import LiveDevice
from tuner.measure.measurer import MeasurerLost
from tuner.problem.spec.awkward_sizes import AwkwardSizes, Sizes
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.reuse import Reuse, reuse_of, sizes_of
from tuner.records.build import Build
from tuner.records.measurement import Failure
from tuner.records.reach import Reach
from tuner.records.values import Configuration, show_all
from tuner.system.errors import TunerError

ROUNDINGS_TRIED = 8
_DEVICES_KEPT = 32


class Unchecked(Enum):
    """The outcome at a size for which there are no data, no right results or no launch."""

    SIZE = "size"


Outcome = Failure | Unchecked | None


@dataclass(frozen=True)
class Tuned:
    """A configuration as it was built for one workload, which is what an export runs at any size."""

    home: LiveDevice
    params: Configuration
    build: Build
    reuse: Reuse

    @classmethod
    def of(cls, home: LiveDevice, params: Configuration) -> "Tuned":
        problem = spec_problem(home)
        build = home.build(params).result() if problem.kernel.steps else Build()
        return cls(home, params, build, reuse_of(problem, params, build))

    @property
    def key(self) -> tuple[object, ...]:
        return self.params, self.reuse.key

    def build_on(self, device: LiveDevice) -> Future[Build] | None:
        """A function or a whole program builds for each size by itself."""
        return None if spec_problem(self.home).kernel.steps else device.build(self.params)

    def build_for(self, device: LiveDevice) -> Build:
        own = self.build_on(device)
        return own.result() if own else self.build


def spec_problem(device: LiveDevice) -> SpecProblem:
    assert isinstance(device.problem, SpecProblem)
    return device.problem


@dataclass
class _Findings:
    """What the checks of one configuration have shown so far."""

    free: list[str] = field(default_factory=list)
    failed: list[tuple[Sizes, Failure]] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """The variables of which no other value could be checked."""
    multiples: dict[str, int] = field(default_factory=dict)

    @property
    def reason(self) -> str:
        if self.failed:
            sizes, failure = self.failed[-1]
            return f"at {show_all(sizes)}, {failure.reason}"
        if self.unchecked:
            return f"its data or right results cannot be made for another {' or '.join(self.unchecked)}"
        return ""


@dataclass
class SizeChecker:
    """Checks the configurations of one device model. `largest` has each variable's largest tuned value."""

    largest: Mapping[str, int]
    lost_workers: int = 0
    """How many checks have ended the worker, whose successor takes time to start."""
    _devices: dict[str, LiveDevice | None] = field(default_factory=dict)
    _unlimited: dict[tuple[object, ...], Reach] = field(default_factory=dict)
    _outcomes: dict[tuple[object, ...], Outcome] = field(default_factory=dict)

    def known(self, tuned: Tuned) -> Reach | None:
        """Another workload's outcome for the same build, if nothing failed."""
        return self._unlimited.get(tuned.key)

    def build_ahead(self, tuned: Tuned) -> None:
        """For the sizes that it will be checked at, and those that others have been."""
        planned = [self._device(tuned, sizes) for _, sizes in self._awkward(tuned).together()]
        for device in filter(None, [*planned, *self._devices.values()]):
            problem = spec_problem(device)
            if tuned.reuse.allows(problem.workload) and tuned.build_on(device):
                device.build(problem.first)

    def reach(self, tuned: Tuned, best_ms: float) -> Reach:
        """Small workloads in which all sizes differ usually settle it. Else each variable is tried alone."""
        known = self.known(tuned)
        if known:
            return known
        awkward = self._awkward(tuned)
        found = _Findings()
        for long, sizes in awkward.together():
            outcome = self._outcome(tuned, awkward.own, sizes, best_ms)
            if isinstance(outcome, Failure):
                found = _Findings(failed=[(sizes, outcome)])
                break
            if long and outcome is None and sizes[long] != awkward.own[long]:
                found.free.append(long)
        if not (found.failed and len(awkward.own) == 1):
            self._try_alone(tuned, awkward, found, best_ms)
        for sizes, _ in found.failed:  # Some faults need several variables to differ.
            differing = [name for name, size in sizes.items() if size != awkward.own[name]]
            if set(differing) <= set(found.free):
                found.free.remove(differing[-1])
        numbers = sizes_of(spec_problem(tuned.home).kernel)
        free = tuple(name for name in numbers if name in found.free or name not in awkward.own)
        reach = Reach(tuned.params, free, found.reason, multiples=found.multiples)
        if not (reach.reason or reach.multiples):
            self._unlimited[tuned.key] = reach
        return reach

    def _try_alone(self, tuned: Tuned, awkward: AwkwardSizes, found: _Findings, best_ms: float) -> None:
        base = awkward.own
        for name in [name for name in awkward.own if name not in found.free]:
            passed = []
            has_passed_over = False
            for roundings in awkward.alone(name, base):
                outcome: Outcome = None
                for sizes in islice(roundings, ROUNDINGS_TRIED):
                    outcome = self._outcome(tuned, awkward.own, sizes, best_ms)
                    if outcome is None:
                        passed.append(sizes)
                    if outcome is not Unchecked.SIZE:
                        break
                    has_passed_over = True
                if isinstance(outcome, Failure):
                    found.failed.append((sizes, outcome))
                    break
            else:
                step = math.gcd(awkward.own[name], *(sizes[name] for sizes in passed))
                if passed:
                    found.free.append(name)
                    base = passed[0]  # It is small there, which makes the next variable's checks cheap.
                elif has_passed_over:
                    found.unchecked.append(name)
                if passed and has_passed_over and step > 1:
                    found.multiples[name] = step

    def _awkward(self, tuned: Tuned) -> AwkwardSizes:
        return AwkwardSizes(spec_problem(tuned.home), tuned.params, tuned.reuse, self.largest)

    def _outcome(self, tuned: Tuned, own: Sizes, sizes: Sizes, best_ms: float) -> Outcome:
        if sizes == own:
            return None
        key = tuned.key, _name(tuned, sizes)
        if key not in self._outcomes:
            retirements = tuned.home.measurer.retirements
            self._outcomes[key] = self._check(tuned, sizes, best_ms)
            self.lost_workers += tuned.home.measurer.retirements - retirements
        return self._outcomes[key]

    def _check(self, tuned: Tuned, sizes: Sizes, best_ms: float) -> Outcome:
        device = self._device(tuned, sizes)
        if not device:
            return Unchecked.SIZE
        try:
            device.check(tuned.params, tuned.build_for(device), best_ms)
        except Failure as failure:
            return failure
        except NoReference as error:
            default = error.measurement
            return Failure(default.status, f"the default, which gives the results, fails: {default.reason}")
        except MeasurerLost:
            raise
        except TunerError:
            return Unchecked.SIZE
        return None

    def _device(self, tuned: Tuned, sizes: Sizes) -> LiveDevice | None:
        key = _name(tuned, sizes)
        if key not in self._devices:
            if len(self._devices) >= _DEVICES_KEPT:
                del self._devices[next(iter(self._devices))]
            try:
                self._devices[key] = _resized(tuned, sizes)
            except TunerError:
                self._devices[key] = None
        device = self._devices[key]
        if device:
            device.measurer = tuned.home.measurer
        return device


def _resized(tuned: Tuned, sizes: Sizes) -> LiveDevice:
    device = tuned.home.resized(sizes, tuned.params)
    if tuned.home.arguments.has_only_timed_data:  # The harder data then comes here, where it is cheap.
        device.arguments.lighten()
    return device


def _name(tuned: Tuned, sizes: Sizes) -> str:
    return show_all(spec_problem(tuned.home).variables | sizes)
