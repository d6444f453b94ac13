"""The measurers of one device model, which share its studies, and the pool that builds for them."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass

from tuner.backends.base import Backend
from tuner.build.pool import BuildPool
from tuner.measure.measurer import Measurer, Processor
from tuner.records.build import Build, Program
from tuner.records.hardware import Hardware

log = logging.getLogger(__name__)


IN_USE = 1 / 2
KEPT = 1 / 8
"""The shares of this machine's memory for workloads that are under way, and for those that will return."""
_COPIES = 6
"""A workload's datasets take about this many times the size of its arrays."""


def installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30


@dataclass
class MemoryBudget:
    """A device model's `share` of the host's memory. Its methods take the size of a workload's arrays."""

    share: float
    looks_ahead: bool
    """Whether data may be made while another workload is timed."""
    kept_bytes: int = 0

    def room_for(self, nbytes: int) -> int:
        """How many workloads of this size may be under way at once."""
        return max(int(self.share * IN_USE * installed_bytes() / max(_COPIES * nbytes, 1)), 1)

    def keep(self, nbytes: int) -> bool:
        """Takes room for a workload's data until its next turn, if there is any."""
        fits = self.kept_bytes + _COPIES * nbytes <= self.share * KEPT * installed_bytes()
        if fits:
            self.kept_bytes += _COPIES * nbytes
        return fits

    def fits_finalists(self, nbytes: int) -> bool:
        return 4 * _COPIES * nbytes < installed_bytes()


@dataclass
class DevicePool:
    """One device model's measurers, with the build pool and the memory that they share."""

    hardware: Hardware
    measurers: list[Measurer]
    pool: BuildPool
    memory: MemoryBudget
    backend: Backend

    def build(self, program: Program, *, retry: bool = False) -> Future[Build]:
        return self.pool.submit(program, retry=retry, arch=target_of(self.hardware))


def target_of(hardware: Hardware) -> str:
    return f"sm_{hardware.arch}" if hardware.arch else hardware.name


def pools_by_model(
    stack: ExitStack, processors: Sequence[Processor], backend: Backend, pool: BuildPool, *, remote: bool
) -> list[DevicePool]:
    """A pool for each model, in the order of the processors."""
    models: dict[str, list[Processor]] = defaultdict(list)
    for processor in processors:
        alike = models[processor.hardware.name]
        if alike and alike[0].hardware.variables != processor.hardware.variables:
            log.warning(
                "leaving out %s: it has the name of %s, but another size", processor.name, alike[0].name
            )
        else:
            alike.append(processor)
    device_pools = []
    for alike in models.values():
        hardware = alike[0].hardware
        # Computing a reference would disturb a kernel that is timed on the same CPU.
        devices = DevicePool(
            hardware,
            [],
            pool,
            MemoryBudget(1 / len(models), looks_ahead=remote or bool(hardware.arch)),
            backend,
        )
        program = backend.helper_program()
        helpers = devices.build(program, retry=True) if program else None
        for processor in alike:
            measurer = Measurer(processor, backend, helpers)
            devices.measurers.append(measurer)
            stack.callback(measurer.close)
        device_pools.append(devices)
        if len(processors) > 1:
            log.info("measuring on %d × %s", len(alike), hardware.name)
    return device_pools
