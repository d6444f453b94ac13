"""The final rounds. A lowest time is partly luck, and clocks drift, so only interleaved times compare."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tuner.measure import timing
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.records.winner import Timed, Winner

MAX_ROUNDS = 150
RESOLUTION = 0.002
"""Gaps below this are ties however steady they are: they follow from where code and data happen to lie."""
_Z_99 = 2.58

Contestant = Configuration | None
"""None is the baseline."""


class Rounds(Protocol):
    """Keeps several contestants loaded, to be timed in turn. Its methods raise Failure."""

    flags: tuple[str, ...]
    """What disturbed the timings; set when the rounds end."""
    patience_s: float
    """After this long, a close race is decided on the rounds so far."""
    at_a_time: int
    """How many rounds are held before each look at the outcome."""

    def enter(self, contestant: Contestant, /) -> Callable[[], Any]:
        """Checks a configuration, or with None the baseline, and returns what takes one sample of it.

        A sample is a time in ms, or a `Consumption` where the objective is not time.
        """


class Disqualified(Exception):
    """A contestant failed in the final rounds, which must then be held again without it."""

    def __init__(self, contestant: Contestant, failure: Failure) -> None:
        self.contestant = contestant
        self.failure = failure


def confirm(
    rounds: Rounds,
    finalists: Sequence[Configuration],
    default: Contestant,
    baseline: bool,
    *,
    default_may_win: bool = False,
) -> Winner:
    """Raises Disqualified for a contestant that fails.

    Only a finalist can win, or if it may, the default. That wins a tie, so that noise changes nothing.
    """
    contestants: list[Contestant] = [None] if baseline else []
    contestants += dict.fromkeys([*finalists, default] if default else finalists)
    timers = {}
    for contestant in contestants:
        with blaming(contestant):
            timers[contestant] = rounds.enter(contestant)
    samples = _rounds(timers, finalists, rounds)
    first = _fastest(samples, finalists)
    if default and default_may_win and _gap(samples[default], samples[first])[0] <= 1 + RESOLUTION:
        first = default
    time_ms = statistics.median(samples[first])

    def relative_ms(contestant: Contestant) -> float:
        # A ratio within each round cancels the drift between rounds.
        return time_ms * statistics.median(_ratios(samples[contestant], samples[first]))

    tied = [f for f in finalists if f != first and _gap(samples[f], samples[first])[0] <= 1 + RESOLUTION]
    return Winner(
        first,
        time_ms,
        timing.spread(samples[first]),
        confirmed=True,
        rounds=len(samples[first]),
        ties=tuple(
            Timed(tie, relative_ms(tie), timing.spread(samples[tie])) for tie in sorted(tied, key=relative_ms)
        ),
        default_ms=relative_ms(default) if default else None,
        baseline_ms=relative_ms(None) if baseline else None,
    )


def _rounds(
    timers: Mapping[Contestant, Callable[[], float]], finalists: Sequence[Configuration], rounds: Rounds
) -> dict[Contestant, list[float]]:
    samples: dict[Contestant, list[float]] = {contestant: [] for contestant in timers}
    order = list(timers)
    shuffler = random.Random(0)
    started = time.monotonic()
    for done in range(1, MAX_ROUNDS + 1):
        shuffler.shuffle(order)  # Nobody always runs first, or always after the same neighbour.
        for contestant in order:
            with blaming(contestant):
                samples[contestant].append(timers[contestant]())
        if done % rounds.at_a_time == 0:
            best = samples[_fastest(samples, finalists)]
            gaps = [_gap(times, best) for times in samples.values()]
            settled = all(high - low < 2 * RESOLUTION or low > 1.1 for low, high in gaps)
            if settled or time.monotonic() - started > rounds.patience_s:
                break
    return samples


def _fastest(samples: Mapping[Contestant, list[float]], finalists: Sequence[Configuration]) -> Configuration:
    pace = [statistics.median(times) for times in zip(*(samples[f] for f in finalists), strict=True)]
    return min(finalists, key=lambda finalist: statistics.median(_ratios(samples[finalist], pace)))


def _ratios(times: Sequence[float], others: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(times, others, strict=True)]


def _gap(times: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    return timing.median_interval(_ratios(times, others), _Z_99)


@contextmanager
def blaming(contestant: Contestant) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Disqualified(contestant, failure) from failure
