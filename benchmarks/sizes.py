"""Tunes the matmul for ranges of M from nothing, and times the export at sizes that are drawn afterwards.

    python -m benchmarks.sizes [layer] [step] [--seed N] [--keep FOLDER]

`layer` is one BF16 linear layer for M = 1..4096. `step` is a model's decoding step for batches of 1..256.
Both are timed against PyTorch with its default settings. It needs a GPU.
"""

import argparse
import importlib
import json
import math
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import Any

import torch

from benchmarks.common import save, saved, timed
from benchmarks.decoder import Decoder, Linear, tuned_linear
from benchmarks.matmul_layer import ROUNDS, Layer, exported_to
from benchmarks.ring import in_turn

OPTIONS = {"INPUT": "bfloat16", "OUTPUT": "bfloat16", "TRANSPOSE_B": True}
LAYER = 5120, 8192
HIDDEN, INNER = 4096, 14336
HOST_CALLS = 200
DRAWN = {"layer": 40, "step": 16}


def tune(high: int, weights: Iterable[tuple[int, int]], folder: Path) -> tuple[ModuleType, dict[str, Any]]:
    options = ",".join(f"{name}={value}" for name, value in OPTIONS.items())
    shapes = [f"--shape=M=1..{high},N={n},K={k},{options}" for n, k in weights]
    seconds, out = timed(
        "-m", "tuner", "optimize", "--conf=wide", "--l2=rotate", *shapes, "--json",
        "--storage", folder / "tuner.db", "--cache-dir", folder / "cache",
        "--export", folder / "export", "--export-format=python",
    )  # fmt: skip
    ranges = json.loads(out)["ranges"]
    return exported_to(folder / "export"), {
        "tuning_s": round(seconds, 1),
        "cubins": len(list(folder.glob("export/*/*.cubin"))),
        "searched": [tuned["searched"] for tuned in ranges],
        "gain_when_tuned": [round(tuned["gain"], 3) for tuned in ranges],
    }


def layer_times(package: ModuleType, m: int) -> tuple[float, float]:
    layer = Layer({"M": m, "N": LAYER[0], "K": LAYER[1], **OPTIONS})
    ours = partial(layer.by_export, package)
    assert layer.error_of(ours) <= 2 * layer.error_of(layer.by_cublas), f"the export is wrong at M={m}"
    timers = [layer.timer(product) for product in (ours, layer.by_cublas, lambda b: lambda: None)]
    own_us, other_us, between_us = in_turn(dict(enumerate(timers)), ROUNDS // 2).values()
    return own_us - between_us, other_us - between_us


def step_times(model: Decoder, package: ModuleType, batch: int) -> tuple[float, float]:
    timers, (ours, theirs) = model.graphs(batch, [tuned_linear(package), torch.nn.functional.linear])
    assert (ours - theirs).float().norm() <= 0.05 * theirs.float().norm(), f"the step is wrong at {batch}"
    own_us, other_us = in_turn(dict(enumerate(timers)), ROUNDS).values()
    return own_us, other_us


def host_us() -> dict[str, float]:
    """Of one eager call that allocates its result, on a product that takes the GPU next to no time."""
    linear = tuned_linear(importlib.import_module("matmul_tuned.ops"))
    x, weight = torch.randn(2, 256, 256, device="cuda", dtype=torch.bfloat16)

    def timer(function: Linear) -> float:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(HOST_CALLS):
            function(x, weight)
        return 1e3 * (time.perf_counter() - started) / HOST_CALLS

    timers = {"operator": linear, "F.linear": torch.nn.functional.linear}
    return in_turn({name: partial(timer, function) for name, function in timers.items()}, ROUNDS)


def judged(times_at: Callable[[int], tuple[float, float]], sizes: Sequence[int]) -> dict[str, Any]:
    """A size that is drawn twice counts twice."""
    times = {size: times_at(size) for size in sorted(set(sizes))}
    gains = [times[size][1] / times[size][0] for size in sizes]
    rounded = {size: [round(us, 2) for us in pair] for size, pair in times.items()}
    summary = {"gain": round(geometric_mean(gains), 3), "least_gain": round(min(gains), 3)}
    return summary | {"own_and_cublas_us": rounded}


def run(case: str, seed: int, folder: Path) -> dict[str, Any]:
    high = 4096 if case == "layer" else 256
    package, figures = tune(high, [LAYER] if case == "layer" else Decoder.weights_of(HIDDEN, INNER), folder)
    chooser = random.Random(seed)
    sizes = [round(math.exp(chooser.uniform(0, math.log(high)))) for _ in range(DRAWN[case])]
    if case == "layer":
        return figures | {"host_us": host_us()} | judged(partial(layer_times, package), sizes)
    return figures | judged(partial(step_times, Decoder(HIDDEN, INNER), package), sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(DRAWN))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for the sizes")
    parser.add_argument("--keep", type=Path, help="a folder for each case's database, builds and export")
    asked = parser.parse_args()
    for case in asked.cases:
        with tempfile.TemporaryDirectory() as scratch, torch.cuda.stream(torch.cuda.Stream()):
            figures = run(case, asked.seed, (asked.keep or Path(scratch)) / case)
        about = {"gpu": torch.cuda.get_device_name(), "seed": asked.seed}
        save("sizes", saved("sizes") | {case: about | figures})


if __name__ == "__main__":
    main()
