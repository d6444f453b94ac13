"""A measuring worker whose clock is moved only by `spin_us`, so a busy machine changes no test's winner."""

import ctypes
import os
from types import SimpleNamespace

from tuner.backends.host import clock
from tuner.measure import worker


class MeasuringWorker(worker.MeasuringWorker):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        spun_ns, real_ns = ctypes.c_long(), clock.time.perf_counter_ns
        os.environ["SPUN_NS_AT"] = str(ctypes.addressof(spun_ns))
        # Kernels that never spin are timed as usual.
        clock.time = SimpleNamespace(perf_counter_ns=lambda: spun_ns.value or real_ns())
