"""Does the model still gain when builds are in flight? Each sampler gets the same seconds. Needs a GPU.

python -m benchmarks.wall_time
"""

from statistics import mean
from typing import Any

from benchmarks.common import fresh_run, save
from benchmarks.ring import Ring, in_turn
from tuner.backends.registry import load_kernel
from tuner.measure.machine import Machine
from tuner.problem.spec.problem import SpecProblem
from tuner.run.options import Options

SAMPLERS, SECONDS = ("random", "tpe", "gp"), 6
SHAPES = ["1024x4096x1024", "256x4096x4096", "512x512x8192", "1000x1000x1000"]


def search(seed: int, shape: str) -> dict[str, dict[str, Any]]:
    flags = ["--conf=wide", "--shape", shape, f"--seed={seed}", f"--time={SECONDS}", "--trials=9999"]
    runs = {sampler: fresh_run(*flags, f"--sampler={sampler}") for sampler in SAMPLERS}
    return {sampler: result | {"process_s": seconds} for sampler, (seconds, result) in runs.items()}


def main() -> None:
    runs, kernel, times = [search(*case) for case in enumerate(SHAPES)], load_kernel("matmul"), []
    with Machine(kernel, Options()) as machine:
        for results in runs:
            with Ring(machine, SpecProblem(kernel, results["gp"]["workload"], machine.hardware)) as ring:
                winners = {sampler: ring.own(result["best"]["params"]) for sampler, result in results.items()}
                times.append(in_turn({**winners, "cublas": ring.peer()}, 100))
    figures = {
        sampler: {
            "process_s": round(mean(results[sampler]["process_s"] for results in runs), 1),
            "configurations": round(mean(results[sampler]["measured_now"] for results in runs)),
            "winners_us": [of[sampler] for of in times],
            "vs_cublas": round(mean(of["cublas"] / of[sampler] for of in times), 3),
        }
        for sampler in SAMPLERS
    }
    save("wall_time", {"gpu": machine.hardware.name, "shapes": SHAPES, "search_s": SECONDS, **figures})


if __name__ == "__main__":
    main()
