"""Tunes the matmul's wide space with a warm L2, and times the winners beside cuBLAS, cuBLASLt and Triton.

    python -m benchmarks.matmul [--help]

Needs a GPU, and PyTorch for Triton.
"""

import argparse
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks import grid
from benchmarks.common import save, saved, timed
from benchmarks.peer_cublaslt import CANDIDATES
from benchmarks.ring import Ring, fastest, in_turn
from tuner.backends.registry import load_kernel
from tuner.measure.machine import Machine
from tuner.problem.functions import NamedFunction
from tuner.problem.spec.problem import SpecProblem
from tuner.records.measurement import Failure
from tuner.run.options import Options

HERE = Path(__file__).parent
CUBLASLT, TRITON = (
    NamedFunction(HERE / f"peer_{name}.py", "matmul", name) for name in ("cublaslt", "triton")
)
ROUNDS = 100
RATIOS = {
    "vs_cublas": ("cublas_us", "tuner_us"),
    "vs_cublas_without_overlap": ("cublas_us", "without_overlap_us"),
    "vs_cublaslt": ("cublaslt_us", "tuner_us"),
    "vs_triton": ("triton_us", "tuner_us"),
    "vs_cublas_cold": ("cold_cublas_us", "cold_tuner_us"),
}


def contest(ring: Ring, params: dict[str, Any]) -> dict[str, Any]:
    candidates = {}
    for number in range(CANDIDATES):
        with suppress(Failure):  # There are fewer, or one rounds its partial sums too coarsely.
            candidates[number] = ring.peer(CUBLASLT, candidate=number)
    best_candidate = fastest(candidates, ROUNDS // 5)
    warm = {
        "tuner_us": ring.own(params),
        "cublas_us": ring.peer(),
        "cublaslt_us": best_candidate,
        "triton_us": ring.peer(TRITON),
    }
    if params.get("OVERLAP"):
        warm["without_overlap_us"] = ring.own(params | {"OVERLAP": False})
    times = in_turn(warm, ROUNDS)
    times.setdefault("without_overlap_us", times["tuner_us"])
    cold = {"cold_tuner_us": ring.own(params, cold=True), "cold_cublas_us": ring.peer(cold=True)}
    return times | in_turn(cold, ROUNDS) | {"cublaslt_candidates": len(candidates)}


def shapes(workloads: Path, folder: Path) -> dict[str, Any]:
    cache, kernel = folder / "cache", load_kernel("matmul")
    seconds, out = timed(
        *("-m", "tuner", "optimize", "--conf=wide", "--workloads", workloads, "--json"),
        *("--storage", folder / "tuner.db", "--cache-dir", cache),
    )
    results, rows = json.loads(out)["results"], []
    print(f"tuned in {seconds:.1f} s", flush=True)
    with Machine(kernel, Options(cache_dir=cache)) as machine:
        for result in results:
            with Ring(machine, SpecProblem(kernel, result["workload"], machine.hardware)) as ring:
                times = contest(ring, params := result["best"]["params"])
            rows.append(result["workload"] | times | {"counts": result["counts"], "params": params})
            print(rows[-1], flush=True)
    ratios = {name: [row[peer] / row[own] for row in rows] for name, (peer, own) in RATIOS.items()}
    return {
        "gpu": results[0]["device"]["name"],
        "toolchain": results[0]["toolchain"],
        "tuning_s": round(seconds, 1),
        "geometric_mean": {name: round(geometric_mean(values), 3) for name, values in ratios.items()},
        "lowest": {name: round(min(values), 3) for name, values in ratios.items()},
        "shapes": rows,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=Path, default=HERE / "matmul_shapes.csv")
    parser.add_argument("--name", default="matmul", help="of the file in results/")
    parser.add_argument("--only", choices=["shapes", "grid"], help="the other part's figures are kept")
    asked = parser.parse_args()
    figures = saved(asked.name) if asked.only else {}
    with tempfile.TemporaryDirectory() as scratch:
        if asked.only != "grid":
            figures |= shapes(asked.workloads, Path(scratch))
            save(asked.name, figures)
        if asked.only != "shapes":
            save(asked.name, figures | {"grid": grid.rates(Path(scratch) / "grid")})


if __name__ == "__main__":
    main()
