"""Notices throttling and other processes on the GPU, through NVML. What it cannot watch, it says."""

import threading
import time
from contextlib import suppress

from cuda.bindings import nvml

THROTTLED = "the GPU was throttled"
SHARED = "another process was using the GPU"
NO_CLOCKS = "throttling could not be watched"
NO_PROCESSES = "other processes could not be watched"

# NVML's clock event reasons.
_CAUSES = {0x04: "power cap", 0x08: "hardware slowdown", 0x20: "temperature", 0x40: "temperature",
           0x80: "power brake"}  # fmt: skip
_UNAVAILABLE = (nvml.NvmlError, RuntimeError, OSError)
_PERIOD_S = 0.1


def driver_version() -> str:
    with suppress(*_UNAVAILABLE):
        nvml.init_v2()
        return nvml.system_get_driver_version()
    return ""


def disturbances(reasons: int, processes: int, expected: int = 1) -> set[str]:
    # Process ids differ between a container and its host, so processes are counted: one is the worker.
    found = {f"{THROTTLED} ({cause})" for bit, cause in _CAUSES.items() if reasons & bit}
    return found | {SHARED} if processes > expected else found


def _handles(uuid: str) -> tuple[int, int]:
    """Of the device and of its card. A MIG slice has processes of its own, but its card's clocks."""
    try:
        own = nvml.device_get_handle_by_uuid(uuid)
    except _UNAVAILABLE:  # CUDA gives a slice's UUID without the prefix that NVML knows it by.
        own = nvml.device_get_handle_by_uuid(uuid.replace("GPU-", "MIG-"))
        return own, nvml.device_get_device_handle_from_mig_device_handle(own)
    return own, own


class Monitor:
    """Watches one GPU. A query takes as long as a measurement, so a thread asks in the background."""

    def __init__(self, uuid: str, expected_processes: int = 1) -> None:
        self._expected = expected_processes
        self._seen: dict[str, float] = {}
        self._blind: tuple[str, ...] = (NO_CLOCKS, NO_PROCESSES)
        with suppress(*_UNAVAILABLE):
            nvml.init_v2()
            self._own, self._card = _handles(uuid)
            self._look()
            threading.Thread(target=self._watch, daemon=True).start()

    def _look(self) -> None:
        reasons = None
        processes = None
        with suppress(*_UNAVAILABLE):
            reasons = nvml.device_get_current_clocks_event_reasons(self._card)
        with suppress(*_UNAVAILABLE):
            processes = len(nvml.device_get_compute_running_processes_v3(self._own))
        answers = {NO_CLOCKS: reasons, NO_PROCESSES: processes}
        self._blind = tuple(flag for flag, answer in answers.items() if answer is None)
        found = disturbances(reasons or 0, processes or 0, self._expected)
        self._seen = self._seen | dict.fromkeys(found, time.monotonic())

    def _watch(self) -> None:
        while True:
            time.sleep(_PERIOD_S)
            self._look()

    def since(self, moment: float) -> tuple[str, ...]:
        lately = sorted(text for text, seen in self._seen.items() if seen > moment - 1.5 * _PERIOD_S)
        return (*lately, *self._blind)
