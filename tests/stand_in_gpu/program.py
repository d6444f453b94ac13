"""Gives a PyTorch program the stand-in for a GPU. Its tensors are on the CPU."""

import ctypes
import os
import pickle
import weakref
from dataclasses import replace
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from stand_in_gpu import kernels
from stand_in_gpu.driver import Driver
from tuner.measure.shared import gpu
from tuner.measure.shared.layout import Span
from tuner.records.hardware import typical_hardware
from tuner.triton_autotune import workers
from tuner.triton_autotune.packing import pack
from tuner.triton_autotune.pool import CallBuildPool

HARDWARE = replace(typical_hardware("sm_90"), name="stand-in", uuid=f"stand-in-{os.getpid()}", l2_bytes=1024)
DRIVER = Driver()
_ON_THE_HOST = []


def install(setattr):
    """`setattr` may be that of pytest's `monkeypatch`."""
    DRIVER.install(setattr)
    setattr(triton.runtime.driver, "_active", _TritonsDriver())
    setattr(workers, "MEASURER", "stand_in_gpu.worker:SharedMemoryWorker")
    setattr(workers, "driver_is_absent", lambda: False)
    setattr(CallBuildPool, "_compile", _noting_sources(CallBuildPool._compile))
    replacements = {
        "current_index": lambda: 0,
        "current_hardware": lambda: HARDWARE,
        "holds": lambda tensor: not any(tensor is other for other in _ON_THE_HOST),
        "is_capturing": lambda: False,
        "synchronize": lambda: None,
        "free_bytes": lambda: 1 << 40,
        "allocations": lambda: [gpu.allocation_at(address) for address in DRIVER.allocations],
        "bytes_at": lambda span: torch.frombuffer(_memory(span), dtype=torch.uint8),
        "allocate": _allocate,
        "time_on_gpu": lambda work: (work(), 1.0)[1],
    }
    for name, function in replacements.items():
        setattr(gpu, name, function)


def on_gpu(tensor):
    """A copy in memory that the driver knows."""
    if not tensor.numel():
        return tensor
    return _allocate(tensor.nbytes).view(tensor.dtype).view(tensor.shape).copy_(tensor)


def pinned(tensor):
    _ON_THE_HOST.append(tensor)
    return tensor


def _memory(span):
    return (ctypes.c_char * len(span)).from_address(span.start)


def _allocate(nbytes):
    _, address = DRIVER.cuMemAlloc(nbytes)
    memory = _memory(Span(address, address + nbytes))
    weakref.finalize(memory, DRIVER.cuMemFree, address).atexit = False
    return torch.frombuffer(memory, dtype=torch.uint8)


def _noting_sources(compile):
    def noting(pool, program, arch):
        build = compile(pool, program, arch)
        if hasattr(program, "captured") and not build.error:
            kernels.note_source(build.image, program.captured.source, build.metadata["num_warps"])
        return build

    return noting


class _TritonsDriver:
    def __init__(self):
        self._latest_grid = (1,)
        self.utils = SimpleNamespace(
            load_binary=lambda *_: (1, 1, 32, 0, 1024),
            unload_module=lambda _: None,
            get_device_properties=lambda _: {"max_shared_mem": HARDWARE.max_shared_bytes},
        )

    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", HARDWARE.arch, 32)

    def get_benchmarker(self):
        def bench(launch, quantiles):
            launch()
            launch()
            return [kernels.made_up_ms(self._latest_grid)] * len(quantiles)

        return bench

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, *rest):
            self._latest_grid = max(x, 1), y, z
            own = pickle.loads(pack(source))  # The interpreter adds to a kernel's globals.
            kernels.interpret(own, metadata.num_warps, (x, y, z), rest[len(rest) - len(source.signature) :])

        return launch
