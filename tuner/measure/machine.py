"""This machine's build pool and measurers, which all workloads of a run share."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Self

from tuner.backends.gpu.driver import driver_is_absent
from tuner.backends.host.runtime import this_cpu
from tuner.backends.registry import backend_of
from tuner.build.cache import Cache
from tuner.build.choice import choose_compiler, first_toolchain
from tuner.build.pool import BuildPool
from tuner.measure import measurer
from tuner.measure.device_pool import DevicePool, pools_by_model
from tuner.measure.gpu_lock import reserved
from tuner.measure.measurer import Processor, ask_driver
from tuner.measure.options import DeviceChoice, MeasureOptions
from tuner.problem.spec.kernel import Kernel
from tuner.records.hardware import Hardware
from tuner.records.values import Workload
from tuner.system.background import in_background
from tuner.system.errors import InputError
from tuner.system.process import Worker

GPU_COUNTER = "tuner.backends.gpu.driver:GpuCounter"


def local_pools(stack: ExitStack, kernel: Kernel, options: MeasureOptions) -> list[DevicePool]:
    backend = backend_of(kernel)
    gpus = chosen_gpus(uses_gpu(kernel, options.device), options.device)[: options.workers]
    if backend.may_use_gpu and len(gpus) > 1:
        raise InputError(f"--device {options.device}: a whole program's runs take turns; choose one GPU")
    if gpus:
        require_named_gpus(options)
    start = partial(Worker, backend.worker or measurer.WORKER)
    workers = [stack.enter_context(closing(start())) for _ in gpus or range(options.workers or 1)]
    asked = [
        in_background(partial(ask_driver, worker, "describe_gpu", gpu))
        for gpu, worker in zip(gpus, workers, strict=False)
    ]
    try:
        toolchain = first_toolchain(kernel, options.backend)
        guard = kernel.source.require_unchanged
        # Each model's pool names its own target.
        pool = stack.enter_context(BuildPool(toolchain, "", Cache(options.cache_dir), options.jobs, guard))
        choose_compiler(pool, kernel, options.backend)
    finally:  # A missing driver is the more basic fault, so its error wins.
        processors = [
            Processor(f"GPU {gpu}", hardware.result(), gpu, worker, start)
            for gpu, hardware, worker in zip(gpus, asked, workers, strict=False)
        ] or [Processor("the CPU", this_cpu(), None, worker, start) for worker in workers]
    if gpus:
        reserve_all(stack, processors)
    return pools_by_model(stack, processors, backend, pool, remote=False)


def require_named_gpus(options: MeasureOptions) -> None:
    if options.workers and options.device is None:
        raise InputError("--workers: say which GPUs with --device all or --device 0,1")


def reserve_all(stack: ExitStack, processors: Sequence[Processor]) -> None:
    """In one order, so that two runs never wait for each other. The measurers close before the locks do."""
    for processor in sorted(processors, key=lambda processor: processor.hardware.uuid):
        stack.enter_context(reserved(processor.hardware, processor.name))


class Machine(DevicePool):
    """One GPU or core of this machine, for the commands that use no more."""

    def __init__(self, kernel: Kernel, options: MeasureOptions, first: Workload | None = None) -> None:
        """`first` is the workload that it is wanted for, by default the spec's."""
        gpu_index(uses_gpu(kernel, options.device), options.device)
        with ExitStack() as stack:
            if kernel.language.is_function:
                from tuner.measure.function.code_of import code_of
                from tuner.measure.function.pools import function_pools

                (devices,) = function_pools(stack, kernel, code_of(kernel, {}), first or {}, options, 0)
            else:
                (devices,) = local_pools(stack, kernel, options)
            super().__init__(**vars(devices))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def describe_gpu(index: int) -> Hardware:
    with closing(Worker(measurer.WORKER)) as worker:
        return ask_driver(worker, "describe_gpu", index)


def count_gpus() -> int:
    with closing(Worker(GPU_COUNTER)) as worker:
        return ask_driver(worker, "count")


def uses_gpu(kernel: Kernel, device: DeviceChoice | None) -> bool:
    """A program or a function may use the machine's GPU, if there is one, unless `--device cpu` denies it."""
    if not backend_of(kernel).may_use_gpu:
        return kernel.language.on_gpu
    return str(device).lower() not in ("cpu", "host") and (device is not None or not driver_is_absent())


def chosen_gpus(on_gpu: bool, device: DeviceChoice | None) -> list[int]:
    """They are numbered by the driver, and so within CUDA_VISIBLE_DEVICES. A host kernel has none."""
    text = ",".join(map(str, device)) if isinstance(device, list | tuple) else str(device)
    names = [name.strip().removeprefix("cuda:") for name in text.lower().split(",")]
    default = device is None or device == ""
    if not on_gpu:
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


def gpu_index(on_gpu: bool, device: DeviceChoice | None) -> int | None:
    gpus = chosen_gpus(on_gpu, device)
    if len(gpus) > 1:
        raise InputError(f"--device {device}: only `optimize` uses several GPUs; choose one")
    return gpus[0] if gpus else None
