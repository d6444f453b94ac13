"""Runs configurations at other sizes than they were built for, and finds how far each is right."""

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
        failed: list[tuple[Sizes, Failure]] = []
        free: list[str] = []
        for long, sizes in awkward.together():
            outcome = self._outcome(tuned, awkward.own, sizes, best_ms)
            if isinstance(outcome, Failure):
                failed.append((sizes, outcome))
                free = []
                break
            if long and outcome is None and sizes[long] != awkward.own[long]:
                free.append(long)
        unchecked = []
        if not (failed and len(awkward.own) == 1):
            unchecked = self._try_alone(tuned, awkward, free, failed, best_ms)
        for sizes, _ in failed:  # Some faults need several variables to differ.
            differing = [name for name, size in sizes.items() if size != awkward.own[name]]
            if set(differing) <= set(free):
                free.remove(differing[-1])
        names = [name for name in sizes_of(spec_problem(tuned.home).kernel) if name not in awkward.own]
        reach = Reach(tuned.params, (*(n for n in awkward.own if n in free), *names), _why(failed, unchecked))
        if not reach.reason:
            self._unlimited[tuned.key] = reach
        return reach

    def _try_alone(
        self,
        tuned: Tuned,
        awkward: AwkwardSizes,
        free: list[str],
        failed: list[tuple[Sizes, Failure]],
        best_ms: float,
    ) -> list[str]:
        """Adds to `free` and `failed`. Returns the variables of which no other value could be checked."""
        unchecked = []
        base = awkward.own
        for name in [name for name in awkward.own if name not in free]:
            choices = list(awkward.alone(name, base))
            passed = []
            for roundings in choices:
                tried = islice(roundings, ROUNDINGS_TRIED)
                outcomes = ((sizes, self._outcome(tuned, awkward.own, sizes, best_ms)) for sizes in tried)
                sizes, outcome = next((o for o in outcomes if o[1] is not Unchecked.SIZE), ({}, None))
                if isinstance(outcome, Failure):
                    failed.append((sizes, outcome))
                    break
                passed += [sizes] if sizes else []
            else:
                if passed:
                    free.append(name)
                    base = passed[0]  # It is small there, which makes the next variable's checks cheap.
                elif any(choices):
                    unchecked.append(name)
        return unchecked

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


def _why(failed: list[tuple[Sizes, Failure]], unchecked: list[str]) -> str:
    if failed:
        sizes, failure = failed[-1]
        return f"at {show_all(sizes)}, {failure.reason}"
    return f"its data or reference cannot be made for another {' or '.join(unchecked)}" if unchecked else ""
