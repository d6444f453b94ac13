"""Compile, check and time as an objective for a study of the caller's own."""

import math
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Literal, Self

import optuna

from tuner.checking.given import Check, Reference
from tuner.measure.machine import gpu_index, uses_gpu
from tuner.problem.spec.lookup import DEFAULT_KERNEL, KernelSource
from tuner.problem.spec.workloads import WorkloadSource
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Value, show_all
from tuner.run.api import PathLike
from tuner.run.arguments import tuned_of
from tuner.run.options import Options
from tuner.run.session import open_devices
from tuner.study.stored import optuna_choices
from tuner.system.errors import InputError


class Objective:
    """Suggests a value of each parameter and returns the time in ms. A bad configuration is PRUNED.

    >>> with tuner.Objective("matmul", workload="512x512x512") as objective:
    ...     study = optuna.create_study()
    ...     study.optimize(objective, n_trials=20)

    The arguments are those of `tuner.optimize`, which also compiles ahead, never repeats a configuration,
    and confirms its winner.
    """

    def __init__(
        self,
        kernel: KernelSource = DEFAULT_KERNEL,
        *,
        conf: PathLike | None = None,
        workload: WorkloadSource | None = None,
        inputs: Mapping[str, Any] | None = None,
        reference: Reference | None = None,
        check: Check | None = None,
        replay: PathLike | None = None,
        device: int | str | None = None,
        backend: str | None = None,
        cache_dir: PathLike | None = None,
        validate: bool = False,
        warmup: int = 5,
        iters: int | None = None,
        l2: Literal["warm", "cold", "rotate"] = "warm",
        timeout_s: float | None = None,
    ) -> None:
        options = Options.of(locals())
        tuned = tuned_of(kernel, {}, workload or (), inputs, reference, check, None, options.conf)
        assert tuned.kernel
        if not replay:
            gpu_index(uses_gpu(tuned.kernel, device), device)  # It refuses several.
        first = tuned.workloads[0].workload
        with ExitStack() as stack:
            (self._device,) = open_devices(stack, tuned.kernel, [first], options, tuned.given, tuned.passed)
            self._stack = stack.pop_all()
        self._space = self._device.subject.space
        self._twins: dict[str, Measurement] = {}
        self._best_ms = math.inf
        self._turn = threading.Lock()  # study.optimize(n_jobs=...) calls from several threads.

    @property
    def search_space(self) -> dict[str, list[Value]]:
        """The choices of each parameter or group, as `optuna.samplers.GridSampler` takes them."""
        return optuna_choices(self._space.axes)

    def measure(self, params: Mapping[str, Value]) -> Measurement:
        """Measures one legal configuration, given under the kernel's own names."""
        configuration = Configuration(params)
        with self._turn:
            if configuration not in self._space:
                raise InputError(f"{show_all(params)} is not in the space")
            building = self._device.build(configuration)
        build = building.result()
        with self._turn:
            measurement = self._device.measure(configuration, build, self._best_ms, self._twins)
            self._twins[measurement.binary] = measurement
            self._best_ms = min(self._best_ms, measurement.cost)
        return measurement

    def __call__(self, trial: optuna.trial.BaseTrial) -> float:
        configuration = self._space.configuration(self._space.suggested(trial.suggest_categorical))
        source = self._device.subject.replayed_from
        if source:
            trial.set_user_attr("replayed_from", source)
        with self._turn:
            legal = configuration in self._space
        if not legal:
            trial.set_user_attr("reason", "not in the legal set")
            raise optuna.TrialPruned("not in the legal set")
        measurement = self.measure(configuration)
        trial.set_user_attr("status", measurement.status)
        if measurement.time_ms is None:
            trial.set_user_attr("reason", measurement.reason)
            raise optuna.TrialPruned(f"{measurement.status}: {measurement.reason}")
        return measurement.time_ms

    def close(self) -> None:
        """Stops the workers and frees the GPU for other runs."""
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
