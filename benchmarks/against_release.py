"""Whole grids from cold caches, by this checkout and by an earlier one in turn. Needs a GPU.

git worktree add ../release 5915b90 && python -m benchmarks.against_release ../release [stencil|matmul]
"""

import compileall
import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.common import fresh_run, save, saved

GRIDS = {"stencil": ["stencil", "--shape", "1024x1024"], "matmul": []}


def run_in(checkout: Path, *flags: str) -> tuple[float, dict[str, Any]]:
    with contextlib.chdir(checkout), tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTHONPATH=str(checkout), CUDA_CACHE_PATH=cache)
        return fresh_run(*flags)


def compare(checkouts: dict[str, Path], flags: list[str]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    run_in(checkouts["now"], *flags, "--trials=1")  # So that neither is the first to read the compilers.
    for name, checkout in checkouts.items():
        compileall.compile_dir(checkout / "tuner", quiet=1)
        seconds, result = run_in(checkout, *flags, "--sampler=grid")
        figures["gpu"] = result["device"]["name"]
        figures[name] = {
            "counts": result["counts"],
            "seconds": round(seconds, 2),
            "a_second": round(sum(result["counts"].values()) / seconds, 1),
            "winner_us": round(1e3 * result["best"]["time_ms"], 2),
        }
    return figures | {
        "rate_over_release": round(figures["release"]["seconds"] / figures["now"]["seconds"], 3)
    }


if __name__ == "__main__":
    both = {"release": Path(sys.argv[1]).resolve(), "now": Path(__file__).resolve().parents[1]}
    for grid in sys.argv[2:] or GRIDS:
        save("against_release", saved("against_release") | {grid: compare(both, GRIDS[grid])})
