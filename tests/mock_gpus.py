"""A measuring worker for GPUs that do not exist. Its times are made up; the builds that it gets are real."""

import json
import os
from pathlib import Path

from tuner.measure.worker import Report
from tuner.records.hardware import Hardware
from tuner.system.errors import MachineError

MODELS = {"H": 90, "A": 80}


class MeasuringWorker:
    """MOCK_GPUS has a letter a GPU for its model, and each call is noted in the file MOCK_LOG."""

    def __init__(self, scratch, deadline):
        self._models, self._held = os.environ["MOCK_GPUS"], []
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._visible = list(map(int, visible.split(","))) if visible else range(len(self._models))

    def count(self):
        return len(self._visible)

    def describe_gpu(self, index):
        if index >= self.count():
            raise MachineError(f"there is no GPU {index}")
        model, uuid = self._models[self._visible[index]], f"mock-{os.getppid()}-{self._visible[index]}"
        return Hardware(f"Mock {model}100", MODELS[model], 100, uuid=uuid)

    def open(self, backend, index, hardware, helpers):
        self._card = self._visible[index]

    def add(self, datasets):
        pass

    def vet(self, candidate, rules):
        return Report()

    check_all = vet

    def load(self, datasets):
        self._size = datasets[0].buffers[0].shape[0]
        self._note("load")

    def measure(self, candidate, rules):
        self._note("measure", arch=candidate.build.image[49])  # In the cubin's ELF flags.
        return Report(self._time_ms(candidate), 0.0, 1, ())

    def hold(self, candidate, rules):
        self._note("hold")
        self._held.append(self._time_ms(candidate))
        return len(self._held) - 1

    def sample(self, number):
        return self._held[number]

    def release(self):
        self._held.clear()
        return ()

    def _time_ms(self, candidate):
        return 1 + candidate.steps[0].grid[0] / 100

    def _note(self, what, **more):
        with Path(os.environ["MOCK_LOG"]).open("a") as log:
            log.write(json.dumps({"what": what, "card": self._card, "N": self._size, **more}) + "\n")


def calls(what):
    noted = map(json.loads, Path(os.environ["MOCK_LOG"]).read_text().splitlines())
    return [call for call in noted if call["what"] == what]
