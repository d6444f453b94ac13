"""The exported matmul's time from C++ and from Python, beside the tuner's. Needs a GPU, CMake and PyTorch.

    python -m benchmarks.exported [FOLDER]

FOLDER is what `benchmarks.matmul --keep` left, which saves tuning again.
"""

import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import torch

import tuner
from benchmarks.common import save, timed
from benchmarks.ring import Ring, in_turn
from tuner.backends.registry import load_kernel
from tuner.measure.machine import Machine
from tuner.measure.timing import batch_for
from tuner.problem.spec.problem import SpecProblem
from tuner.run.options import Options
from tuner.run.results import StudyResult
from tuner.system import shipped

SHAPES = ["1024x4096x1024", "256x4096x4096", "1x4096x4096", "512x512x8192", "1000x1000x1000"]
ROUNDS = 3


def device_us(run: Callable[[], None], batch: int) -> float:
    graph = torch.cuda.CUDAGraph()
    start, stop = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    with torch.cuda.graph(graph):
        run()
        start.record()
        for _ in range(batch):
            run()
        stop.record()
    times = []
    for _ in range(101):
        graph.replay()
        torch.cuda.synchronize()
        times.append(1e3 * start.elapsed_time(stop) / batch)
    return round(median(times), 2)


def host_us(runs: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """In turn, in bursts that the launch queue can hold, so that the GPU never makes the host wait."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for name, run in [*runs.items()] * 100:
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(100):
            run()
        times[name].append((time.perf_counter() - started) * 1e4)
    return {name: round(median(own), 1) for name, own in times.items()}


def compare(study: StudyResult, ring: Ring, launch: Callable[..., None], program: Path) -> dict[str, object]:
    """Clocks drift, so the tuner times its winner again, in turn with the exports."""
    assert study.best
    m, n, k = sizes = [int(study.workload[name]) for name in "MNK"]
    a, b = ((2 * torch.rand(size, device="cuda") - 1).half() for size in [(m, k), (k, n)])
    c, own = torch.empty(m, n, device="cuda"), ring.own(study.best.params)
    run = partial(launch, c, a, b)
    timers: dict[str, Callable[[], float]] = {
        "tuner_us": lambda: in_turn({0: own}, 101)[0],
        "cpp_us": lambda: float(subprocess.check_output([program, *map(str, sizes)])),
        "python_us": partial(device_us, run, batch_for(study.best.time_ms)),
    }
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {
        "shape": f"{m}x{n}x{k}",
        "kernel": study.best.params["KERNEL"],
        "stored_us": round(1e3 * study.best.time_ms, 2),
        **{name: round(median(times[name] for times in rounds), 2) for name in timers},
        **host_us({"python_host_us": run, "torch_mm_host_us": partial(torch.mm, a, b, out=c.half())}),
    }


def main(folder: Path) -> None:
    storage, cache, kernel = folder / "tuner.db", folder / "cache", load_kernel("matmul")
    studies = tuner.optimize(conf="wide", workloads=SHAPES, storage=storage, cache_dir=cache).results
    for format in ("cpp", "python"):
        places = ["-o", folder / format, "--storage", storage, "--cache-dir", cache]
        timed("-m", "tuner", "export", "--format", format, *places)
    configure = ["-S", str(shipped.ROOT / "examples/cpp"), f"-B{folder}", f"-DTUNED={folder}/cpp"]
    for words in ([*configure, "-DCMAKE_BUILD_TYPE=Release"], ["--build", str(folder)]):
        subprocess.run(["cmake", *words], check=True, capture_output=True)
    sys.path.insert(0, str(folder / "python"))
    launch, rows = importlib.import_module("matmul_tuned").launch, []
    with Machine(kernel, Options(cache_dir=cache)) as machine:
        for study in studies:
            with Ring(machine, SpecProblem(kernel, study.workload, machine.hardware)) as ring:
                rows.append(compare(study, ring, launch, folder / "matmul"))
    save("exported", {"gpu": machine.hardware.name, "shapes": rows})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
