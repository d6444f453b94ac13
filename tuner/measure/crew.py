"""The measurers of one device model, which share its studies, and the pool that builds for them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tuner.build.binary import Build
from tuner.build.pool import BuildPool
from tuner.digest import digest
from tuner.measure.measurer import Measurer, Seat
from tuner.measure.supply import Memory
from tuner.problem.hardware import Hardware
from tuner.problem.resolved import Program

log = logging.getLogger(__name__)


@dataclass
class Crew:
    hardware: Hardware
    measurers: list[Measurer]
    pool: BuildPool
    memory: Memory

    def build(self, program: Program, *, retry: bool = False) -> Future[Build]:
        return self.pool.submit(program, retry=retry, arch=target_of(self.hardware))


def target_of(hardware: Hardware) -> str:
    return f"sm_{hardware.arch}" if hardware.arch else hardware.name


def form_crews(stack: ExitStack, seats: Sequence[Seat], pool: BuildPool, *, remote: bool) -> list[Crew]:
    """A crew for each model, in the order of the seats."""
    models: dict[str, list[Seat]] = defaultdict(list)
    for seat in seats:
        alike = models[seat.hardware.name]
        if alike and alike[0].hardware.variables != seat.hardware.variables:
            log.warning("leaving out %s: it has the name of %s, but another size", seat.name, alike[0].name)
        else:
            alike.append(seat)
    crews = []
    for alike in models.values():
        hardware = alike[0].hardware
        # Computing a reference would disturb a kernel that is timed on the same CPU.
        crew = Crew(hardware, [], pool, Memory(1 / len(models), looks_ahead=remote or bool(hardware.arch)))
        helpers = crew.build(_helper_program(), retry=True) if hardware.arch else None
        for seat in alike:
            crew.measurers.append(measurer := Measurer(seat, helpers))
            stack.callback(measurer.close)
        crews.append(crew)
        if len(seats) > 1:
            log.info("measuring on %d × %s", len(alike), hardware.name)
    return crews


def _helper_program() -> Program:
    path = Path(__file__).with_name("check.cu")
    text = path.read_bytes()
    return Program("cuda", path, text, (), (), (), ("sweep",), digest(text))
