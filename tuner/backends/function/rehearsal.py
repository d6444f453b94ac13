"""What lets a process call a function only to have it compile: a stream that runs nothing, and stand-ins for
large arrays that take next to no memory."""

from functools import cache

from cuda.bindings import driver

from tuner.backends.function import libraries
from tuner.backends.gpu.binding import failures
from tuner.backends.gpu.calls import ok
from tuner.backends.runtime import Launcher
from tuner.records.measurement import Failure

_PAGE_BYTES = 32 << 20
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


def has_context() -> bool:
    """Whether anything in this process has used the GPU."""
    status, *state = driver.cuDevicePrimaryCtxGetState(0)
    return not status and bool(state[1])


def total_bytes() -> int:
    """It needs no context."""
    return ok(driver.cuDeviceTotalMem(ok(driver.cuDeviceGet(0))))


def free_bytes() -> int:
    return ok(driver.cuMemGetInfo())


@cache
def _stream() -> driver.CUstream:
    return ok(driver.cuStreamCreate(0))


def without_running(call: Launcher) -> bool:
    """Captures the call in a graph, which is thrown away. False if it must run after all. Raises Failure."""
    stream = _stream()
    failure = None
    with libraries.on_stream(int(stream)):
        ok(driver.cuStreamBeginCapture(stream, _RELAXED))
        try:
            call()
        except Failure as raised:
            failure = raised
        finally:
            status, graph = driver.cuStreamEndCapture(stream)
    if status:
        libraries.forget_errors()
        return False
    driver.cuGraphDestroy(graph)
    # PyTorch refuses some things in a capture by itself, and says so only in words.
    if failure and "captur" not in failure.log.lower():
        raise failure
    return not failure


def run(call: Launcher) -> None:
    """Raises Failure."""
    try:
        call()
    finally:
        with failures():
            ok(driver.cuCtxSynchronize())


def spare_memory() -> None:
    """Many processes each keep what their calls have freed, and the measuring worker needs it more."""
    if free_bytes() < total_bytes() / 3:
        libraries.release_memory()


def hollow(nbytes: int) -> int:
    """The address of that many bytes, whose pages are all one and the same, and hold zeros at first."""
    return _hollow(max(1 << (nbytes - 1).bit_length(), _PAGE_BYTES))


@cache
def _hollow(nbytes: int) -> int:
    page, location = _page()
    address = int(ok(driver.cuMemAddressReserve(nbytes, 0, 0, 0)))
    for offset in range(0, nbytes, _PAGE_BYTES):
        ok(driver.cuMemMap(address + offset, _PAGE_BYTES, 0, page, 0))
    access = driver.CUmemAccessDesc()
    access.location = location
    access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    ok(driver.cuMemSetAccess(address, nbytes, [access], 1))
    ok(driver.cuMemsetD8(address, 0, _PAGE_BYTES))
    return address


@cache
def _page() -> tuple[driver.CUmemGenericAllocationHandle, driver.CUmemLocation]:
    location = driver.CUmemLocation()
    location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = 0
    kind = driver.CUmemAllocationProp()
    kind.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    kind.location = location
    return ok(driver.cuMemCreate(_PAGE_BYTES, kind, 0)), location
