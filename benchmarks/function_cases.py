"""The processes of benchmarks/function.py that use the GPU, beside the tuner's own."""

import importlib
import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
import yaml

CALLS_A_GRAPH = 10
WARM_UPS = 5
ITERATIONS = 20
"""How vLLM's script times a configuration."""
SIZES_TIMED = 2
ROUNDS = 25


class Layer:
    """The function, inputs and workloads of a spec."""

    def __init__(self, path: Path) -> None:
        self.spec = yaml.safe_load(path.read_text())
        sys.path.insert(0, str(path.parent))
        module = importlib.import_module(Path(self.spec["kernel"]["source"]).stem)
        self.function = getattr(module, self.spec["kernel"]["name"])
        self._inputs = module.inputs
        self._fixed = dict(self.spec["workloads"][0])
        self.sizes = self._fixed.pop("TOKENS")

    def inputs(self, tokens: int, seed: int) -> dict[str, Any]:
        torch.manual_seed(seed)
        return self._inputs(TOKENS=tokens, **self._fixed)


def graph_of(call: Callable[[], object], calls: int) -> Callable[[], float]:
    """Returns what replays the calls once, and gives the µs of each."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    start = torch.cuda.Event(enable_timing=True)
    stop = torch.cuda.Event(enable_timing=True)

    def replay() -> float:
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return 1e3 * start.elapsed_time(stop) / calls

    return replay


def one_by_one(layer: Layer, count: int) -> dict[str, Any]:
    """Compiles some random configurations for every size, and times each on a few, as vLLM's script does."""
    parameters = layer.spec["parameters"]
    space = [dict(zip(parameters, values, strict=True)) for values in product(*parameters.values())]
    chooser = random.Random(0)
    inputs = {tokens: layer.inputs(tokens, 0) for tokens in layer.sizes}
    for own in inputs.values():  # What all configurations share is compiled only once.
        layer.function(**own, **layer.spec["default"])
    seconds = []
    for config in chooser.sample(space, count):
        started = time.perf_counter()
        runnable = [
            tokens for tokens in layer.sizes if _runs(partial(layer.function, **inputs[tokens], **config))
        ]
        compiled = time.perf_counter()
        for tokens in chooser.sample(runnable, min(SIZES_TIMED, len(runnable))):
            replay = graph_of(partial(layer.function, **inputs[tokens], **config), CALLS_A_GRAPH)
            for _ in range(WARM_UPS + ITERATIONS):
                replay()
        seconds.append(compiled - started + (time.perf_counter() - compiled) * len(runnable) / SIZES_TIMED)
    return {
        "configurations": len(space),
        "sample_s": seconds,
        "estimate_s": statistics.mean(seconds) * len(space),
    }


def _runs(call: Callable[[], object]) -> bool:
    try:
        call()
    except Exception as error:
        if "OutOfResources" not in type(error).__name__:
            raise
        return False
    torch.cuda.synchronize()
    return True


def judge(layer: Layer, ours: Mapping[str, Any], other: Mapping[str, Any]) -> dict[int, list[float]]:
    """The µs of two tables' configurations at each size, in turn, on other data than was tuned on."""
    times = {}
    for tokens in layer.sizes:
        inputs = layer.inputs(tokens, 1)
        configs = [table[min(table, key=lambda size: abs(int(size) - tokens))] for table in (ours, other)]
        replays = [graph_of(partial(layer.function, **inputs, **config), 4) for config in configs]
        rounds = [[replay() for replay in replays] for _ in range(ROUNDS)]
        times[tokens] = [round(statistics.median(own), 2) for own in zip(*rounds, strict=True)]
    return times


if __name__ == "__main__":
    case, spec, *rest = sys.argv[1:]
    if case == "one_by_one":
        print(json.dumps(one_by_one(Layer(Path(spec)), int(rest[0]))))
    else:
        print(json.dumps(judge(Layer(Path(spec)), *(json.loads(Path(name).read_text()) for name in rest))))
