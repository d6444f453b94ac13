"""`tuner verify` for a range: each interval is run at a size that is drawn anew, and the widest are timed."""

import random
from collections.abc import Iterator, Sequence

from tuner.export.checks import Check, speed_check
from tuner.export.manifest import ManifestEntry
from tuner.measure.live import LiveDevice
from tuner.measure.other_sizes import Tuned
from tuner.measure.race import race
from tuner.records.values import Configuration, show_all
from tuner.system.errors import MachineError, TunerError

_DRAWS = 16


def interval_checks(
    device: LiveDevice, entries: Sequence[ManifestEntry], max_regression: float
) -> Iterator[Check]:
    """`entries` are the intervals of one build, and `device` has the workload that it was built for."""
    tuned = Tuned.of(device, Configuration(entries[0].params))
    intervals = [entry.interval for entry in entries if entry.interval]
    widest = max(intervals, key=lambda interval: interval.last / interval.first)
    for interval in intervals:
        sizes = range(interval.first, interval.last + 1, interval.multiple_of)
        drawn = [random.choice(sizes) for _ in range(_DRAWS)]
        drawn.sort(key=lambda size: size in interval.measured)
        allowed = (size for size in drawn if tuned.reuse.allows({interval.variable: size}))
        size = next(allowed, None)
        if size:
            yield _at(tuned, interval.variable, size, None, max_regression)
    size = max(widest.measured)
    if widest.measured[size] and size <= widest.last:
        yield _at(tuned, widest.variable, size, widest.measured[size], max_regression)


def _at(tuned: Tuned, variable: str, size: int, before: float | None, max_regression: float) -> Check:
    subject = tuned.home.subject
    label = show_all({**subject.workload, variable: size})
    try:
        outcome = race(tuned.home, {variable: size}, [tuned], float("inf"), must_check=True)
    except MachineError:
        raise
    except TunerError as error:
        return Check(label, None, f"not checked: {error}")
    for failure in outcome.failures.values():
        return Check(label, False, f"{failure.status}: {failure.reason}")
    if not (before and outcome.other_ms):
        return Check(label, True, "right at this size, which was drawn at random")
    ratio = outcome.other_ms / outcome.times_ms[0]
    return speed_check(label, subject.baseline or "the default", ratio, before, max_regression)
