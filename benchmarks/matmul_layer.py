"""Tunes the matmul from nothing, exports it, and times it as a model calls it. Needs a GPU and PyTorch.

    python -m benchmarks.matmul_layer SHAPES.csv [SHAPES.csv …] [--trials N] [--keep FOLDER] [--ship]

Each file is tuned in one run. Each call then reads other weights, and a small kernel runs between calls.
That timing uses PyTorch alone. `benchmarks.matmul_page` puts the figures into the docs.
"""

import argparse
import importlib
import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import ModuleType
from typing import Any

import torch

from benchmarks import peer_cublaslt
from benchmarks.common import save, saved, timed
from benchmarks.record import write_recording
from benchmarks.ring import Timer, fastest, in_turn
from tuner.backends.registry import load_kernel
from tuner.run.results import StudyResult
from tuner.search.options import DEFAULT_TRIALS
from tuner.study.stored import select_studies
from tuner.system import shipped

CALLS, ROUNDS = 20, 31
RATIOS = {
    "vs_cublas": ("cublas_us", "tuner_us"),
    "vs_cublaslt": ("cublaslt_us", "tuner_us"),
    "vs_cublas_warm": ("warm_cublas_us", "warm_tuner_us"),
}
Product = Callable[[torch.Tensor], Callable[[], object]]
"""Takes one copy of B, and gives the call that multiplies by it on the current stream."""


class Layer:
    """One workload's arrays. The copies of B take three times the size of L2, or are one for each call."""

    def __init__(self, workload: Mapping[str, Any]) -> None:
        self.sizes = m, n, k = [workload[name] for name in "MNK"]
        defaults = load_kernel("matmul").options
        self.options: dict[str, Any] = {name: workload.get(name, value) for name, value in defaults.items()}
        random = partial(torch.randn, device="cuda", dtype=getattr(torch, self.options["INPUT"]))
        copies = 3 * torch.cuda.get_device_properties(0).L2_cache_size // (2 * n * k) + 1
        self.a = random((k, m) if self.options["TRANSPOSE_A"] else (m, k))
        shape = (n, k) if self.options["TRANSPOSE_B"] else (k, n)
        self.weights = [random(shape) for _ in range(min(max(copies, 2), CALLS))]
        self.c = torch.empty(m, n, device="cuda", dtype=getattr(torch, self.options["OUTPUT"]))
        self._between = torch.ones(1024, device="cuda")
        self._exact = torch.mm(*(operand.double() for operand in self._operands(self.weights[0])))

    def _operands(self, b: torch.Tensor) -> list[torch.Tensor]:
        return [x.T if self.options[f"TRANSPOSE_{name}"] else x for name, x in {"A": self.a, "B": b}.items()]

    def by_export(self, package: ModuleType, b: torch.Tensor) -> Callable[[], object]:
        return partial(package.launch, self.c, self.a, b, **self.options)

    def by_cublas(self, b: torch.Tensor) -> Callable[[], object]:
        widening = {"out_dtype": self.c.dtype} if self.c.dtype != b.dtype else {}
        return partial(torch.mm, *self._operands(b), out=self.c, **widening)

    def by_cublaslt(self, candidate: int, b: torch.Tensor) -> Callable[[], object]:
        addresses = [array.data_ptr() for array in (self.c, self.a, b)]
        given: list[Any] = [torch.cuda.current_stream().cuda_stream, *addresses, *self.sizes, candidate]
        return peer_cublaslt.matmul(*given, **self.options)

    def error_of(self, product: Product) -> float:
        self.c.fill_(torch.nan)
        product(self.weights[0])()
        return float(torch.linalg.norm(self.c - self._exact) / torch.linalg.norm(self._exact))

    def timer(self, product: Product, *, warm: bool = False) -> Timer:
        """It gives the time of a call and the small kernel after it; if `warm`, of one call repeated."""
        calls, graph = [product(b) for b in self.weights[: 1 if warm else None]], torch.cuda.CUDAGraph()
        graph.capture_begin()
        for number in range(CALLS):
            calls[number % len(calls)]()
            if not warm:
                self._between.neg_()
        graph.capture_end()
        return partial(_ms_a_call, graph)


def _ms_a_call(graph: torch.cuda.CUDAGraph) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(200_000)  # The GPU is kept busy until the host has queued the graph.
    start.record()
    graph.replay()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / CALLS


def times_of(layer: Layer, package: ModuleType) -> dict[str, float]:
    """In µs. A contestant may have twice the error of cuBLAS, or that of FP32 sums in any order."""
    allowed, ours = max(2 * layer.error_of(layer.by_cublas), 1e-4), partial(layer.by_export, package)
    if not layer.error_of(ours) <= allowed:
        sys.exit(f"the export is wrong for {layer.sizes}")
    candidates = {}
    for number in range(peer_cublaslt.CANDIDATES):
        with suppress(IndexError):  # There are fewer.
            if layer.error_of(product := partial(layer.by_cublaslt, number)) <= allowed:
                candidates[number] = layer.timer(product)
    best_candidate = fastest(candidates, ROUNDS // 4)
    timers = {
        "tuner_us": layer.timer(ours),
        "cublas_us": layer.timer(layer.by_cublas),
        "cublaslt_us": best_candidate,
        "between": layer.timer(lambda b: lambda: None),
    }
    times = in_turn(timers, ROUNDS)
    between = times.pop("between")
    repeated: dict[str, Product] = {"warm_tuner_us": ours, "warm_cublas_us": layer.by_cublas}
    warm = in_turn({name: layer.timer(product, warm=True) for name, product in repeated.items()}, ROUNDS // 2)
    return {
        name: round(time, 3) for name, time in ({n: t - between for n, t in times.items()} | warm).items()
    }


def exported_to(folder: Path) -> ModuleType:
    for name in [name for name in sys.modules if name.startswith("matmul_tuned")]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))
    return importlib.import_module("matmul_tuned")


def run_set(shapes: Path, trials: int, folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Its summary, and a row for each shape."""
    folder.mkdir(parents=True)
    seconds, out = timed(
        "-m", "tuner", "optimize", "--conf=wide", "--l2=rotate", f"--trials={trials}", "--workloads", shapes,
        "--storage", folder / "tuner.db", "--cache-dir", folder / "cache",
        "--export", folder / "export", "--export-format=python", "--json",
    )  # fmt: skip
    package, rows = exported_to(folder / "export"), []
    print(f"{shapes.stem} is tuned in {seconds:.1f} s", flush=True)
    for result in json.loads(out)["results"]:
        best, times = result["best"], times_of(Layer(result["workload"]), package)
        about = {"set": shapes.stem, "vs_cublas_when_tuned": best["vs_baseline"], "counts": result["counts"]}
        rows.append(result["workload"] | times | about | {"params": best["params"]})
    summary: dict[str, Any] = {"tuning_s": round(seconds, 1), "trials": trials}
    for name, (peer, own) in RATIOS.items():
        ratios = [row[peer] / row[own] for row in rows]
        summary[name] = {"mean": round(geometric_mean(ratios), 3), "lowest": round(min(ratios), 3)}
    return summary, rows


def ship(storage: Path) -> None:
    studies = [StudyResult.load(stored) for stored in select_studies(str(storage), None)]
    write_recording(load_kernel("matmul"), studies, shipped.RECORDINGS)
    folder = shipped.ROOT / "studies/winners/matmul"
    timed("-m", "tuner", "export", "matmul", "--format=csv", "-o", folder, "--storage", storage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path, nargs="+", help="the figures of other files are kept")
    parser.add_argument("--trials", type=int, default=DEFAULT_TRIALS, help="for each shape")
    parser.add_argument("--keep", type=Path, help="a folder for each file's database, builds and export")
    parser.add_argument("--ship", action="store_true", help="write the recording and winners in studies/")
    asked = parser.parse_args()
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    gpu, figures = torch.cuda.get_device_name(), saved("matmul_layer")
    if figures.get("gpu") != gpu:
        figures = {"gpu": gpu, "sets": {}, "shapes": []}
    for shapes in asked.shapes:
        with tempfile.TemporaryDirectory() as scratch, torch.cuda.stream(torch.cuda.Stream()):
            folder = (asked.keep or Path(scratch)) / shapes.stem
            figures["sets"][shapes.stem], rows = run_set(shapes, asked.trials, folder)
            figures["shapes"] = [row for row in figures["shapes"] if row["set"] != shapes.stem] + rows
            save("matmul_layer", figures)
            if asked.ship:
                ship(folder / "tuner.db")


if __name__ == "__main__":
    main()
