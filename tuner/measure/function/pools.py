"""This machine's compilers and measurers for a function. Only loading it shows which device it uses."""

from contextlib import ExitStack, closing, suppress
from functools import partial

from tuner.backends.function.backend import PythonFunctions
from tuner.backends.function.code import FunctionCode
from tuner.backends.host.runtime import this_cpu
from tuner.build.cache import Cache
from tuner.measure.device_pool import DevicePool, pools_by_model, target_of
from tuner.measure.function.compiler import Rehearsal
from tuner.measure.function.compilers import FunctionPool
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.measure.machine import chosen_gpus, require_named_gpus, reserve_all, uses_gpu
from tuner.measure.measurer import Processor, ask_driver
from tuner.measure.options import MeasureOptions
from tuner.problem.spec.kernel import Kernel
from tuner.records.hardware import Hardware, typical_hardware
from tuner.records.values import Workload
from tuner.system.background import in_background
from tuner.system.cores import available_cores
from tuner.system.errors import TunerError
from tuner.system.process import Worker, WorkerDied, WorkerTimedOut


def function_pools(
    stack: ExitStack,
    kernel: Kernel,
    code: FunctionCode,
    first: Workload,
    options: MeasureOptions,
    most_calls: int,
) -> list[DevicePool]:
    """`first` is a workload to look at. No more compilers start than the run can have `most_calls` for."""
    gpus = chosen_gpus(uses_gpu(kernel, options.device), options.device)[: options.workers]
    places: list[int | None] = [*gpus] or [None]
    start = partial(Worker, PythonFunctions.worker)
    workers = [stack.enter_context(closing(start())) for _ in places]
    loading = [
        in_background(partial(_load_ahead, worker, gpu, code.lightened()))
        for worker, gpu in zip(workers, places, strict=True)
    ]
    jobs = min(options.jobs or available_cores(), most_calls)
    toolchain = PythonFunctions().find_toolchain("nvrtc")
    pool = FunctionPool(toolchain, Cache(options.cache_dir), code, places[0], jobs, options.timeout_s)
    stack.enter_context(pool)
    variables = kernel.variables | dict(first)
    default = kernel.completed({}, variables | typical_hardware("sm_90").variables)
    try:
        on_gpu = pool.look(Rehearsal(variables, default, tuple(kernel.parameters)))
    finally:  # A broken driver is the more basic fault, so its error wins.
        cards = [future.result() for future in loading]
    if on_gpu:
        require_named_gpus(options)
        processors = [
            Processor(f"GPU {gpu}", card, gpu, worker, start)
            for gpu, card, worker in zip(gpus, cards, workers, strict=True)
        ]
        reserve_all(stack, processors)
    else:
        for unused in workers[1:]:
            unused.close()
        others = [stack.enter_context(closing(start())) for _ in range((options.workers or 1) - 1)]
        processors = [
            Processor("the CPU", this_cpu(), None, worker, start) for worker in [workers[0], *others]
        ]
    pool.target = target_of(processors[0].hardware)
    backend = PythonFunctions(
        code, on_gpu, pool.compilers + 2
    )  # The maker of inputs and the caller count too.
    return pools_by_model(stack, processors, backend, pool, remote=False)


def _load_ahead(worker: Worker, gpu: int | None, code: FunctionCode) -> Hardware:
    hardware = this_cpu() if gpu is None else ask_driver(worker, "describe_gpu", gpu)
    with suppress(WorkerDied, WorkerTimedOut, TunerError):  # The pool meets the same fault, and reports it.
        worker.call("preload", code, timeout_s=HOUSEKEEPING_S)
    return hardware
