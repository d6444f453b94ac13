"""How many times a configuration is timed, and what is made of the samples."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import ClassVar

from tuner.system.errors import InputError

SAMPLE_MS = 0.2
"""Launches are batched until a sample lasts this long, so that the timer's own 2 µs count for 1%."""
MAX_BATCH = 128

LOSER = 1.15
HOPELESS = 3.0
"""Multiples of the best time beyond which three samples, or one, are enough."""
SPILLING_BYTES = 1024
TIGHT = 0.005
MIN_SAMPLES = 10
MAX_SAMPLES = 200
PROGRAM_RUNS = 3
ROTATING = "rotating"

OpenTimer = Callable[[float | None], AbstractContextManager[Callable[[], float]]]
"""Gives a timer of single launches or, when told how long one takes, of batches of them."""


@dataclass(frozen=True)
class Policy:
    """How a kernel is timed."""

    warmup: int = 5
    iters: int | None = None
    """A fixed number of samples, or None to follow the noise."""
    cold_l2: bool = False
    rotating: tuple[str, ...] | None = None
    """For `--l2 rotate`: the arrays that the spec names for it, if any."""
    patience_s: float = 0.05
    """After this long, a noisy time is taken from the samples so far."""
    rounds_patience_s: float = 0.5
    """The same for a close race in the final rounds."""
    rounds_at_a_time: ClassVar[int] = 15

    @classmethod
    def of(cls, warmup: int, iters: int | None, l2: str) -> "Policy":
        if l2 not in ("warm", "cold", "rotate"):
            raise InputError(f"--l2 is warm, cold or rotate, not '{l2}'")
        return cls(warmup, iters, l2 == "cold", () if l2 == "rotate" else None)

    @property
    def l2(self) -> str:
        if self.cold_l2:
            return "cold"
        return "warm" if self.rotating is None else "rotate"

    def take_samples(self, open_timer: OpenTimer, best_ms: float, spill_bytes: int) -> list[float]:
        with open_timer(None) as single:
            samples = [single()]
            if is_hopeless(samples[0], best_ms, spill_bytes):
                samples.append(single())  # One slow sample may be a hiccup.
            if is_hopeless(min(samples), best_ms, spill_bytes) and not self.iters:
                return [min(samples)]
            samples += [single() for _ in range(self.warmup - len(samples))]
        with open_timer(min(samples)) as batched:
            return collect(batched, self, best_ms)

    def __str__(self) -> str:
        # Part of the fingerprint: change "adaptive" to "adaptive 2" when the rules here change a time.
        samples = f"{self.iters} samples" if self.iters else "adaptive samples"
        l2 = f"{self.l2} L2"
        if self.rotating is not None:
            l2 = f"{ROTATING} {' '.join(self.rotating) or 'all arrays'}"
        return f"{self.warmup} warm-ups, {samples}, {l2}"


class ProgramPolicy(Policy):
    """How a whole program is timed. A run may take minutes, and does its own warming up."""

    def take_samples(self, open_timer: OpenTimer, best_ms: float, spill_bytes: int) -> list[float]:
        with open_timer(None) as run:
            samples = [run()]
            if self.iters or samples[0] <= HOPELESS * best_ms:
                samples += [run() for _ in range((self.iters or PROGRAM_RUNS) - 1)]
        return samples

    def __str__(self) -> str:
        return f"the median of {self.iters or PROGRAM_RUNS} runs"


class WatchedPolicy(Policy):
    """How a program's kernels are timed. Their times repeat within 0.3%, and a run may take seconds."""

    rounds_at_a_time = 3

    def take_samples(self, open_timer: OpenTimer, best_ms: float, spill_bytes: int) -> list[float]:
        with open_timer(None) as run:
            return [run() for _ in range(self.iters or 1)]

    def __str__(self) -> str:
        return f"the kernels' GPU time in {f'{self.iters} runs' if self.iters else 'one run'}"


def l2_of(timing: str) -> str:
    """The `--l2` of a policy's text."""
    if f", {ROTATING} " in timing:
        return "rotate"
    return "cold" if "cold" in timing else "warm"


def batch_for(time_ms: float) -> int:
    return min(math.ceil(SAMPLE_MS / max(time_ms, 1e-6)), MAX_BATCH)


def is_hopeless(time_ms: float, best_ms: float, spill_bytes: int) -> bool:
    """Whether one launch rules a configuration out. The margin allows for the timer's own cost."""
    return time_ms > (LOSER if spill_bytes >= SPILLING_BYTES else HOPELESS) * best_ms + 0.01


def collect(sample: Callable[[], float], policy: Policy, best_ms: float) -> list[float]:
    if policy.iters:
        return [sample() for _ in range(policy.iters)]
    started = time.monotonic()
    samples = [sample() for _ in range(3)]
    # Noise only adds time, so even the lowest sample of a loser is slow.
    while min(samples) <= LOSER * best_ms and len(samples) < MAX_SAMPLES:
        if len(samples) >= MIN_SAMPLES:
            low, high = median_interval(samples)
            if high - low <= 2 * TIGHT * low or time.monotonic() - started > policy.patience_s:
                break
        samples.append(sample())
    return samples


def median_interval(samples: Sequence[float], z: float = 1.96) -> tuple[float, float]:
    """A confidence interval of the median from order statistics, which assume no distribution."""
    ordered = sorted(samples)
    outside = max(int((len(ordered) - z * math.sqrt(len(ordered))) / 2), 0)
    return ordered[outside], ordered[-1 - outside]


def spread(samples: Sequence[float]) -> float:
    if len(samples) < 2:
        return 0.0
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / 2
