"""The measuring worker, with the stand-in for its GPU."""

from stand_in_gpu.driver import Driver
from tuner.measure.shared import worker


class SharedMemoryWorker(worker.SharedMemoryWorker):
    def __init__(self, *arguments):
        Driver().install(setattr)
        super().__init__(*arguments)
