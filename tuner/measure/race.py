"""Times builds of several workloads against each other at a size that none of them was searched at."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tuner.measure.live import LiveDevice
from tuner.measure.other_sizes import Tuned, spec_problem
from tuner.records.measurement import Failure
from tuner.records.values import Configuration, Workload

FIRST_ROUNDS = 2
ROUNDS = 7
BEHIND = 1.12
"""An entrant that is this far behind after the first rounds gets no more."""


@dataclass(frozen=True)
class Other:
    """What the entrants are compared with: the default, or with no `params` the baseline."""

    params: Configuration | None


@dataclass
class Race:
    """Its outcome. The keys are positions among the entrants."""

    times_ms: dict[int, float] = field(default_factory=dict)
    failures: dict[int, Failure] = field(default_factory=dict)
    other_ms: float | None = None


def race(
    home: LiveDevice, sizes: Workload, entrants: Sequence[Tuned], best_ms: float, *, must_check: bool = False
) -> Race:
    """At `home`'s workload but for `sizes`. Raises TunerError if that size has no data.

    Large arrays take seconds to make and check. Unless it `must_check`, it then times on a part of `home`'s.
    """
    device = home.resized(sizes, entrants[0].params)
    device.measurer = home.measurer
    if not must_check:
        device.borrow_data_of(home)
    problem = spec_problem(device)
    others = [Other(None)] if device.subject.baseline else [Other(problem.default)] if problem.default else []
    for tuned in entrants:
        tuned.build_on(device)
    racing: dict[int, Tuned | Other] = dict(enumerate([*entrants, *others]))
    outcome = Race()
    while True:
        failed = _hold_and_time(device, racing, best_ms, outcome)
        if failed is None:
            break
        del racing[failed]
    outcome.other_ms = outcome.times_ms.pop(len(entrants), None)
    outcome.failures.pop(len(entrants), None)
    return outcome


def _hold_and_time(
    device: LiveDevice, racing: dict[int, Tuned | Other], best_ms: float, outcome: Race
) -> int | None:
    """Returns the entrant that has failed, if one has. The others must then start again."""
    position = -1
    samples: dict[int, list[float]] = {position: [] for position in racing}
    try:
        with device.rounds(best_ms) as rounds:
            timers: dict[int, Callable[[], float]] = {}
            for position, entrant in racing.items():
                build = entrant.build_for(device) if isinstance(entrant, Tuned) else None
                timers[position] = rounds.enter_built(entrant.params, build)
            for done in range(ROUNDS):
                if done == FIRST_ROUNDS:
                    lead = min((min(samples[p]) for p in timers if isinstance(racing[p], Tuned)), default=0)
                    timers = {
                        p: timer
                        for p, timer in timers.items()
                        if isinstance(racing[p], Other) or min(samples[p]) <= BEHIND * lead
                    }
                for position in list(timers)[:: -1 if done % 2 else 1]:
                    samples[position].append(timers[position]())
    except Failure as failure:
        outcome.failures[position] = failure
        return position
    outcome.times_ms = {position: statistics.median_low(times) for position, times in samples.items()}
    return None
