"""GPUs and compilers that take as long as recorded ones did. Everything between them is the tuner's own.

A binary carries its configuration's recorded times, so no worker needs the tables.
"""

import json
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

from tuner.backends.base import Backend
from tuner.backends.runtime import Launcher, Rotation, Timer
from tuner.measure import worker
from tuner.records.buffers import Buffer, Errors, Finding
from tuner.records.build import Build, Program
from tuner.records.candidate import Candidate
from tuner.records.hardware import Hardware
from tuner.records.values import in_order
from tuner.replay.formats import read_table
from tuner.system.process import Deadline

LOAD_AND_CHECK_MS = 5
"""What a measurement is taken to cost beside its launches: the module, two graphs and two checks."""
BINARY_BYTES = 1 << 16


class Recorded:
    """Tables of one space. Workload N replays table N modulo their number."""

    def __init__(self, paths: Sequence[Path]) -> None:
        tables = [{row.params: row for row in read_table(path) if row.ok} for path in paths]
        shared = [params for params in tables[0] if all(params in table for table in tables)]
        self.parameters = {name: in_order(params[name] for params in shared) for name in shared[0]}
        self._rows = {tuple(map(str, p.values())): [table[p] for table in tables] for p in shared}

    def spec(self, folder: Path) -> dict[str, Any]:
        (source := folder / "recorded.cu").write_text(f"void recorded(SIZE, {', '.join(self.parameters)});")
        return {
            "kernel": {"source": str(source), "name": "recorded", "language": "cuda"},
            "parameters": self.parameters,
            "workloads": [{"N": 1}],
            "defines": {"SIZE": "N"},  # So that every workload has its own builds.
            "arguments": [{"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"}],
            "launch": {"grid": 1, "block": 1},
        }

    def build(self, program: Program, speed: float) -> Build:
        macros = dict(program.macros)
        if not (rows := self._rows.get(tuple(macros.get(name, "") for name in self.parameters))):
            return Build(error="it is not recorded") if macros else Build()  # The tuner's own helpers.
        time.sleep((compile_ms := rows[0].compile_ms or 0) / 1e3 / speed)
        image = json.dumps([[row.time_ms for row in rows], speed, macros]).encode()
        return Build(image.ljust(BINARY_BYTES), compile_ms=compile_ms)


@contextmanager
def simulating(recorded: Recorded, speed: float) -> Iterator[None]:
    """At `speed` 1 in real time; at infinity nothing waits."""
    replaced = {
        "tuner.run.session.driver_is_absent": lambda: False,
        "tuner.measure.measurer.WORKER": "benchmarks.simulated:MeasuringWorker",
        "tuner.build.pool.BuildPool._compile": lambda _, program, arch: recorded.build(program, speed),
    }
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(mock.patch(name, value))
        yield


@contextmanager
def simulated_ray(recorded: Recorded, speed: float, gpus: int) -> Iterator[None]:
    """A real Ray node on this machine, which claims to have GPUs."""
    import ray

    from tuner.cluster.connection import on_loopback, plain_driver

    def build(bundle: object, program: Program, *_: str) -> Build:
        return recorded.build(program, speed)

    with on_loopback(), mock.patch("tuner.cluster.node.build", build):
        with plain_driver():
            ray.init("local", num_gpus=gpus, include_dashboard=False, log_to_driver=False)
        try:
            yield
        finally:
            ray.shutdown()


class MeasuringWorker(worker.MeasuringWorker):
    """The real instructions decide how often a configuration is launched."""

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        super().__init__(scratch, deadline)
        self._runtime = self._gpu = _Gpu()

    def describe_gpu(self, index: int) -> Hardware:
        return Hardware("a simulated GPU", 90, 132, uuid=f"simulated-{os.getpid()}")

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        pass

    def measure(self, candidate: Candidate, instructions: worker.Instructions) -> worker.Report:
        with self._gpu.working():
            return super().measure(candidate, instructions)

    def vet(self, candidate: Candidate, instructions: worker.Instructions) -> worker.Report:
        with self._gpu.working():
            return super().vet(candidate, instructions)

    def hold(self, contestant: Candidate | worker.Baseline, instructions: worker.Instructions) -> int:
        with self._gpu.working():
            return super().hold(contestant, instructions)

    def sample(self, number: int) -> float:
        with self._gpu.working():
            return super().sample(number)


class _Gpu:
    """A `Runtime`. It adds up its launches and sleeps once, since a short sleep takes too long."""

    @contextmanager
    def working(self) -> Iterator[None]:
        self._busy_ms, started = 0.0, time.monotonic()
        yield
        time.sleep(max(started + self._busy_ms / 1e3 / self._speed - time.monotonic(), 0))

    def load(self, buffers: Sequence[Buffer]) -> None:
        self._workload = buffers[0].shape[0]

    @contextmanager
    def bind(self, candidate: Candidate) -> Iterator[Launcher]:
        times_ms, self._speed, _ = json.loads(candidate.build.image.rstrip())
        self._busy_ms += LOAD_AND_CHECK_MS
        yield lambda: times_ms[self._workload % len(times_ms)]

    def use(self, buffers: Sequence[Buffer]) -> None:
        pass

    def reshaped(self, buffers: Sequence[Buffer]) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, launch: Any, *, keep_scratch: bool = False) -> None:
        self._busy_ms += launch()

    @contextmanager
    def timer(self, launch: Any, batch: int, cold: bool) -> Iterator[Timer]:
        def sample() -> float:
            self._busy_ms += (batch + (batch > 1)) * launch()
            return launch()

        yield sample

    def rotating_timer(self, launch: Any, batch: int, rotation: Rotation) -> AbstractContextManager[Timer]:
        return self.timer(launch, batch, cold=False)

    def inspect(self) -> tuple[dict[str, Finding], dict[str, Errors]]:
        return defaultdict(lambda: Finding(0)), {}

    def read(self, name: str) -> Any:
        raise AssertionError("nothing is suspect")

    def digest(self, name: str) -> bytes:
        raise AssertionError("there is no check of its own")

    def baseline_arguments(self) -> dict[str, Any]:
        return {}

    def disturbances(self) -> tuple[str, ...]:
        return ()
