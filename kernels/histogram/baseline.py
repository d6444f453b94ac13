"""The same histograms by cub::DeviceHistogram. CUB is all templates, so nvcc builds it at first use."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import driver
from platformdirs import user_cache_path

SOURCE = Path(__file__).with_suffix(".cu")


def build(dtype: str, channels: int, level: str, arch: int) -> Path:
    """The library for one type of pixel, from the cache if it is there."""
    if not (nvcc := pathfinder.find_nvidia_binary_utility("nvcc")):
        raise RuntimeError("CUB needs nvcc, which the cu13 extra brings")
    flags = ["-O3", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-cudadevrt=none", f"-arch=sm_{arch}"]
    flags += [f"-DSAMPLE={dtype}_t", f"-DCHANNELS={channels}", f"-DLEVEL={level}"]
    version = subprocess.check_output([nvcc, "--version"], text=True)
    key = hashlib.sha256(f"{version}{flags}{SOURCE.read_text()}".encode()).hexdigest()[:32]
    library = Path(os.environ.get("TUNER_CACHE_DIR") or user_cache_path("tuner")) / f"cub_{key}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            built = Path(scratch) / library.name
            command = [nvcc, *flags, str(SOURCE), "-o", str(built)]
            if (ran := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
                raise RuntimeError(f"nvcc cannot build {SOURCE.name}: {ran.stderr[:500]}")
            built.replace(library)
    return library


def _ok(returned: tuple[Any, ...]) -> Any:
    if returned[0]:
        raise RuntimeError(f"CUB could not be set up: {returned[0].name}")
    return returned[1]


@cache
def _function(dtype: str, channels: int, level: str) -> Callable[..., int]:
    device, attribute = _ok(driver.cuCtxGetDevice()), driver.CUdevice_attribute
    major = _ok(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = _ok(driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cudart").abs_path, os.RTLD_GLOBAL)
    function = ctypes.CDLL(str(build(dtype, channels, level, 10 * major + minor))).cub_histogram
    function.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_longlong, ctypes.c_int, ctypes.c_void_p]
    return function


@cache
def _scratch(nbytes: int) -> int:
    return int(_ok(driver.cuMemAlloc(max(nbytes, 1))))


def CUB(
    stream: int, counts: int, queue: int, samples: int, pixels: int, DTYPE: str, CHANNELS: int, BINS: int
) -> Callable[[], None]:
    # Integer levels cost CUB a division for each 16-bit sample. Floats do not, and are exact for such bins.
    level = "float" if DTYPE == "uint16" and BINS.bit_count() == 1 else "int"
    function, scratch_bytes = _function(DTYPE, CHANNELS, level), ctypes.c_size_t()

    def call(scratch: int | None) -> None:
        if error := function(scratch, ctypes.byref(scratch_bytes), counts, samples, pixels, BINS, stream):
            raise RuntimeError(f"cub::DeviceHistogram returned the CUDA error {error}")

    call(None)  # This only asks how much scratch memory it needs.
    scratch = _scratch(scratch_bytes.value)
    return lambda: call(scratch)
