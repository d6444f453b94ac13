"""An energy counter on a clock that moves only by sleeping, and a measuring worker that reads it."""

import ctypes
import math
import os

import spin_clock

from tuner.measure import energy

# A: µs, watts. 1 is the fastest, 2 has the least energy × time, 3 the least energy, and 4 cannot win.
DRAWING = """
const long us[] = {0, 1000, 1100, 1600, 5000 - 1}, watts[] = {0, 600, 450, 290, 300};
spin_us(us[A]); *(long*)atol(getenv("WATTS_AT")) = watts[A];
"""


class Card:
    """Its counter moves every 0.1 s, and a reading takes 3 ms."""

    def __init__(self, watts):
        self.now, self._watts = 0.037, watts

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def joules(self):
        self.now += 0.003
        return self._watts() * math.floor(self.now * 10) / 10


class MeasuringWorker(spin_clock.MeasuringWorker):
    """A kernel draws the watts that it writes to the address WATTS_AT."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        watts = ctypes.c_long()
        os.environ["WATTS_AT"] = str(ctypes.addressof(watts))
        energy.time = self._card = Card(lambda: watts.value)

    def _energy_counter(self, hardware):
        return self._card.joules
