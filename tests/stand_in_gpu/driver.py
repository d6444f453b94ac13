"""The calls of the CUDA driver that the measuring worker makes, on the host's memory."""

import ctypes
import mmap
import os
import sys
from functools import partial
from types import SimpleNamespace

from cuda.bindings import driver as real

from stand_in_gpu import kernels

OK = real.CUresult.CUDA_SUCCESS


class Driver:
    """Takes the place of `cuda.bindings.driver`."""

    def __init__(self):
        self.allocations = {}
        self._functions = []
        self._graph = None
        self._now_ms = 0.0

    def __getattr__(self, name):
        if name.startswith("CU"):
            return getattr(real, name)
        return lambda *_: (OK, 1)

    def install(self, setattr):
        import tuner.backends.gpu.shared  # noqa: F401
        from tuner.backends.gpu import launching

        for name, module in sys.modules.copy().items():
            if name.startswith("tuner.") and vars(module).get("driver") is real:
                setattr(module, "driver", self)
        setattr(launching, "library", lambda: None)
        setattr(launching, "kernel_launch", self._kernel_launch)
        setattr(launching, "tensor_map", lambda pointer, *_: (bytes(pointer).ljust(128, b"\0"), None))

    def cuGetErrorString(self, status):
        return OK, b"made up"

    def cuMemAlloc(self, nbytes):
        file = os.memfd_create("gpu")
        os.ftruncate(file, nbytes)
        return OK, self._map(file)

    def _map(self, file):
        memory = mmap.mmap(file, 0)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.allocations[address] = memory, file
        return address

    def cuMemFree(self, address):
        os.close(self.allocations.pop(address)[1])
        return (OK,)

    cuIpcCloseMemHandle = cuMemFree

    def cuMemGetAddressRange(self, address):
        for start, (memory, _) in self.allocations.items():
            if start <= address < start + len(memory):
                return OK, start, len(memory)
        return real.CUresult.CUDA_ERROR_NOT_FOUND, 0, 0

    def cuIpcGetMemHandle(self, address):
        if address not in self.allocations:
            return real.CUresult.CUDA_ERROR_INVALID_VALUE, None
        file = self.allocations[address][1]
        handle = real.CUipcMemHandle()
        text = f"/proc/{os.getpid()}/fd/{file} {os.fstat(file).st_ino}".encode()
        ctypes.memmove(handle.getPtr(), text.ljust(64, b"\0"), 64)
        return OK, handle

    def cuIpcOpenMemHandle(self, handle, _):
        return OK, self._map(os.open(ctypes.string_at(handle.getPtr()).split()[0], os.O_RDWR))

    def _queue(self, work):
        if self._graph is None:
            work()
        else:
            self._graph.append(work)
        return (OK,)

    def cuMemsetD8(self, address, value, nbytes, _=None):
        return self._queue(partial(ctypes.memset, address, value, nbytes))

    def cuMemcpyHtoD(self, target, source, nbytes, _=None):
        return self._queue(partial(ctypes.memmove, target, source, nbytes))

    cuMemsetD8Async = cuMemsetD8
    cuMemcpyDtoH = cuMemcpyDtoDAsync = cuMemcpyHtoD

    def cuModuleLoadData(self, image):
        return OK, image

    def cuModuleGetFunction(self, image, name):
        self._functions.append(kernels.function_in(image, name.decode()))
        return OK, len(self._functions)

    def _kernel_launch(self, function, sizes, overlap, values, cooperative):
        run = partial(self._functions[function.value - 1], sizes[0], [value.raw[:-1] for value in values])

        def take_time():
            self._now_ms += kernels.made_up_ms(sizes[0])

        def launch(_):
            # A graph is launched only for its time, and the interpreter is slow.
            self._queue(run if self._graph is None else take_time)

        return launch

    def cuStreamBeginCapture(self, *_):
        self._graph = []
        return (OK,)

    def cuStreamEndCapture(self, _):
        graph = self._graph
        self._graph = None
        return OK, graph

    def cuGraphInstantiate(self, graph, _):
        return OK, graph

    def cuGraphLaunch(self, graph, _):
        for work in graph:
            work()
        return (OK,)

    def cuEventCreate(self, _):
        return OK, SimpleNamespace()

    def cuEventRecordWithFlags(self, event, *_):
        return self._queue(lambda: setattr(event, "ms", self._now_ms))

    def cuEventElapsedTime(self, start, stop):
        return OK, stop.ms - start.ms
