"""What a worker tells PyTorch and CuPy, if the function has loaded them. None is imported here."""

import ctypes
import importlib
import os
import random
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

import numpy as np

from tuner.backends.function.arrays import Place
from tuner.backends.function.memory import POISON
from tuner.system.imports import when_imported

GPU_LIBRARIES = frozenset({"torch", "cupy", "triton", "tilelang", "jax", "numba", "warp", "cutlass", "cuda"})
_PERTURB = -6
"""glibc's M_PERTURB: malloc fills what it hands out with the complement of this setting's last byte."""
_STEADY_HEAP = {-3: 32 << 20, -1: 1 << 30}
"""glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD."""
_libc = ctypes.CDLL(None)


def show_only(gpu: int | None) -> None:
    """Makes that GPU number 0, which is what `"cuda"` means to a function. It comes before any CUDA call."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    own = "" if gpu is None else visible.split(",")[gpu] if visible else str(gpu)
    os.environ["CUDA_VISIBLE_DEVICES"] = own


def import_slow_ones(names: Collection[str]) -> None:
    """None of them starts CUDA by being imported."""
    with ThreadPoolExecutor() as threads, suppress(ImportError):
        if "triton" in names:
            importlib.import_module("triton")
            threads.submit(hash_triton)
        if "torch" in names:
            importlib.import_module("torch")


def hash_triton() -> None:
    """Its first build would, and that takes most of a second."""
    with suppress(ImportError):
        from tuner.backends.triton import internals

        internals.installation_key()


def compile_for_each_call() -> None:
    """After a few configurations, torch.compile would make one general kernel of them, and then give up."""

    def configure(dynamo: ModuleType) -> None:
        dynamo.config.automatic_dynamic_shapes = False
        dynamo.config.cache_size_limit = 1 << 20
        dynamo.config.accumulated_cache_size_limit = 1 << 20

    when_imported("torch._dynamo", configure)


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        torch.default_generator.manual_seed(0)
        torch.cuda.manual_seed(0)


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


@contextmanager
def on_stream(stream: int) -> Iterator[None]:
    """Both keep freed memory apart for each stream, so what a graph has used goes to no other call."""
    with ExitStack() as stack:
        torch = _torch_on_gpu()
        if torch:
            stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))
        if "cupy" in sys.modules:
            stack.enter_context(sys.modules["cupy"].cuda.ExternalStream(stream))
        yield


def forget_errors() -> None:
    """CUDA's runtime keeps the error of a failed capture, and would report it at the next launch."""
    torch = _torch_on_gpu()
    if torch:
        with suppress(RuntimeError):
            torch.zeros(1, device="cuda")


def free_places() -> list[Place]:
    """The GPU memory that PyTorch's next tensors will get. It still holds the last call's results."""
    torch = _torch_on_gpu()
    if not torch or torch.cuda.get_allocator_backend() != "native":
        return []
    places = []
    for segment in torch.cuda.memory_snapshot():
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "inactive":
                places.append(Place(address, block["size"], True, None))
            address += block["size"]
    return places


@contextmanager
def poisoning_cupy(poison: Callable[[Place], None]) -> Iterator[None]:
    """CuPy does not tell what is free, so each array is poisoned as it is made."""
    if "cupy" not in sys.modules:
        yield
        return
    cuda = sys.modules["cupy"].cuda
    usual = cuda.get_allocator()

    def allocate(nbytes: int) -> Any:
        pointer = usual(nbytes)
        if nbytes:
            poison(Place(pointer.ptr, nbytes, True, None))
            cuda.runtime.deviceSynchronize()  # The function may go on in any stream.
        return pointer

    with cuda.using_allocator(allocate):
        yield


def steady_malloc() -> None:
    """Whether an array gets fresh pages, which are slow, would else depend on what was freed before."""
    if hasattr(_libc, "gnu_get_libc_version"):
        for setting, value in _STEADY_HEAP.items():
            _libc.mallopt(setting, value)


@contextmanager
def poisoning_malloc() -> Iterator[None]:
    """Where the C library is not glibc, the host's new memory stays as it is."""
    if not hasattr(_libc, "gnu_get_libc_version"):
        yield
        return
    # NumPy keeps a few freed blocks of each small size, and hands those out without malloc.
    for nbytes in range(4, 1024, 4):
        _ = [np.full(nbytes, POISON, np.uint8) for _ in range(8)]
    del _
    _libc.mallopt(_PERTURB, 0x100 | (POISON ^ 0xFF))
    try:
        yield
    finally:
        _libc.mallopt(_PERTURB, 0)


def gpu_bytes() -> int:
    """What their arrays take."""
    torch = _torch_on_gpu()
    nbytes = torch.cuda.memory_allocated() if torch else 0
    if "cupy" in sys.modules:
        nbytes += sys.modules["cupy"].get_default_memory_pool().used_bytes()
    return nbytes


def release_memory() -> None:
    """Gives the driver what the libraries have kept of freed arrays. No graph may be in use."""
    torch = _torch_on_gpu()
    if torch:
        torch.cuda.empty_cache()
    if "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
