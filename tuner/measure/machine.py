"""This machine's build pool and measurers, which all workloads of a run share."""

import tempfile
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Self

from tuner.background import in_background
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.build.toolchain import find_toolchain
from tuner.errors import InputError
from tuner.locks import exclusive
from tuner.measure import measurer
from tuner.measure.crew import Crew, form_crews, target_of
from tuner.measure.host import this_cpu
from tuner.measure.measurer import Seat, ask_driver
from tuner.options import DeviceChoice, Options
from tuner.problem.hardware import Hardware
from tuner.problem.kernel import Kernel
from tuner.process import Worker

CENSUS = "tuner.measure.driver:Census"


def local_crews(stack: ExitStack, kernel: Kernel, options: Options) -> list[Crew]:
    language = kernel.spec.kernel.language
    gpus = chosen_gpus(language, options.device)[: options.workers]
    if gpus and options.workers and options.device is None:
        raise InputError("--workers: say which GPUs with --device all or --device 0,1")
    start = partial(Worker, measurer.BENCH)
    workers = [stack.enter_context(closing(start())) for _ in gpus or range(options.workers or 1)]
    try:
        toolchain = find_toolchain(language, options.backend)
    finally:  # A missing driver is the more basic fault, so its error wins.
        asked = [
            in_background(partial(ask_driver, worker, "describe_gpu", gpu))
            for gpu, worker in zip(gpus, workers, strict=False)
        ]
        seats = [
            Seat(f"GPU {gpu}", hardware.result(), gpu, worker, start)
            for gpu, hardware, worker in zip(gpus, asked, workers, strict=False)
        ] or [Seat("the CPU", this_cpu(), None, worker, start) for worker in workers]
    cache, guard = Cache(options.cache_dir), kernel.source.require_unchanged
    pool = stack.enter_context(BuildPool(toolchain, target_of(seats[0].hardware), cache, options.jobs, guard))
    # In one order, so that two runs never wait for each other. The measurers close before the locks do.
    for seat in sorted(seats, key=lambda seat: seat.hardware.uuid) if gpus else ():
        stack.enter_context(reserved(seat.hardware, seat.name))
    return form_crews(stack, seats, pool, remote=False)


class Machine(Crew):
    """One GPU or core of this machine, for the commands that use no more."""

    def __init__(self, kernel: Kernel, options: Options) -> None:
        gpu_index(kernel.spec.kernel.language, options.device)
        with ExitStack() as stack:
            (crew,) = local_crews(stack, kernel, options)
            super().__init__(**vars(crew))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def reserved(gpu: Hardware, name: str) -> AbstractContextManager[None]:
    return exclusive(Path(tempfile.gettempdir()) / f"tuner-{gpu.uuid}.lock", name)


def describe_gpu(index: int) -> Hardware:
    with closing(Worker(measurer.BENCH)) as worker:
        return ask_driver(worker, "describe_gpu", index)


def count_gpus() -> int:
    with closing(Worker(CENSUS)) as worker:
        return ask_driver(worker, "count")


def chosen_gpus(language: str, device: DeviceChoice | None) -> list[int]:
    """They are numbered by the driver, and so within CUDA_VISIBLE_DEVICES. A host kernel has none."""
    text = ",".join(map(str, device)) if isinstance(device, list | tuple) else str(device)
    names = [name.strip().removeprefix("cuda:") for name in text.lower().split(",")]
    default = device is None or device == ""
    if language == "host":
        if not default and names not in (["cpu"], ["host"]):
            raise InputError(f"--device {text}: a host kernel runs on the CPU")
        return []
    if default:
        return [0]
    if names == ["all"]:
        return list(range(count_gpus()))
    if not all(name.isdecimal() for name in names):
        raise InputError(f"--device {text}: expected the number of a GPU, such as 0, or 0,1, or all")
    return list(dict.fromkeys(map(int, names)))


def gpu_index(language: str, device: DeviceChoice | None) -> int | None:
    if len(gpus := chosen_gpus(language, device)) > 1:
        raise InputError(f"--device {device}: only `optimize` uses several GPUs; choose one")
    return gpus[0] if gpus else None
