"""A call of a kernel as a `Device`, so that the run loop searches, confirms and records it like any other."""

import math
import statistics
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tuner.measure import timing
from tuner.measure.final_rounds import Rounds
from tuner.problem.subject import Subject
from tuner.records.build import Build
from tuner.records.measurement import Failure, Measurement
from tuner.records.values import Configuration
from tuner.system.digest import digest
from tuner.triton_autotune.isolated import Isolated
from tuner.triton_autotune.judge import Judge


class CallDevice:
    """It holds its own final rounds."""

    flags: tuple[str, ...] = ()
    patience_s = 0.1  # The program waits, and no compiler has work meanwhile.

    def __init__(self, subject: Subject, isolated: Isolated, judge: Judge) -> None:
        self.subject, self.jobs, self._isolated, self._judge = subject, isolated.jobs, isolated, judge
        self._has_own_timer = isolated.call.has_own_timer()
        self._hook_ms = cache(isolated.hook_ms)

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return self._isolated.plan(configuration).build

    def get_ready(self) -> None:
        pass

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        build = self.build(configuration).result()
        measurement = Measurement.of_build(configuration, build)
        if not measurement.ok:
            return measurement
        self._isolated.best_ms = best_ms
        try:
            uses: dict[str, Any] = self._isolated.load(configuration)
            measurement = replace(measurement, **uses)
            self._judge.examine(configuration)
            binary = self._binary(configuration, build)
            if twin := twins.get(binary):
                return replace(twin, params=configuration, compile_ms=build.compile_ms)
            samples = self._time(configuration)
        except Failure as failure:
            return measurement.failed(failure)
        time_ms, spread_ms = statistics.median(samples), timing.spread(samples)
        return replace(measurement, time_ms=time_ms, spread_ms=spread_ms, samples=len(samples), binary=binary)

    def _binary(self, configuration: Configuration, build: Build) -> str:
        launch = self._isolated.plan(configuration).launch
        is_alone = self._has_own_timer or self._isolated.candidates.config(configuration).pre_hook
        shared = self._isolated.load(configuration)["shared_bytes"]
        return digest(build.image, launch.grid, shared, repr(launch.arguments), is_alone and configuration)

    def _time(self, configuration: Configuration) -> list[float]:
        if not self._has_own_timer:
            return [sample + self._hook_ms(configuration) for sample in self._isolated.time(configuration)]
        # The user's timer runs only here, but by now the configuration has run safely elsewhere.
        call, config = self._isolated.on_copies(), self._isolated.candidates.config(configuration)
        times = call.in_progress()._bench(*call.positional, config=config, **call.keywords)
        if not math.isfinite(time_ms := float(np.ravel(times)[0])):
            raise Failure("launch_error", f"do_bench gives {time_ms}")
        return [max(time_ms, 1e-9)]

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        config = self._isolated.candidates.config(configuration)
        (x, y, z), blocks = self._isolated.plan(configuration).launch.grid, config.num_ctas or 1
        return [
            {
                "grid": [x * blocks, y, z],
                "block": [32 * (config.num_warps or 4), 1, 1],
                "shared_bytes": self._isolated.load(configuration)["shared_bytes"],
                "cluster": [blocks, 1, 1],
            }
        ]

    def rounds(self, best_ms: float) -> AbstractContextManager[Rounds] | None:
        self._isolated.best_ms = best_ms
        return None if self._has_own_timer else nullcontext(self)

    def enter(self, contestant: Configuration | None) -> Callable[[], float]:
        assert contestant
        hook_ms = self._hook_ms(contestant)
        with self._isolated.launched(contestant):
            pass
        return lambda: self._isolated.sample(contestant) + hook_ms
