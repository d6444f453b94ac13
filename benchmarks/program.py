"""Takes a program from `tuner init` to the patch, and times it before and after. Needs a GPU.

    python -m benchmarks.program [FOLDER --build COMMAND --run COMMAND]

Without a folder it is examples/solver. The patch is applied to a copy, or in the folder that is named.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import save, timed
from tuner.backends.command.watched import read_watched, watching
from tuner.system import shipped

RUNS = 3


def gpu_ms(build: str, run: str) -> float:
    """Of the program as its own build makes it, in its own folder. It must pass its own test."""
    subprocess.run(build, shell=True, check=True, capture_output=True)
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(RUNS):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            variables = [f"{name}={value}" for name, value in watching(folder, Path(scratch)).items()]
            subprocess.run(["env", *variables, "bash", "-c", run], check=True, capture_output=True)
            times.append(read_watched(folder).time_ms(""))
    return median(times)


def tune(build: str, run: str, scratch: Path) -> dict[str, Any]:
    init_s, _ = timed("-m", "tuner", "init", "--build", build, "--run", run, "-o", "tuned.yaml")
    optimize_s, out = timed(
        "-m", "tuner", "optimize", "tuned.yaml", "--export", scratch / "tuned", "--export-format=patch",
        "--storage", scratch / "tuner.db", "--cache-dir", scratch / "cache", "--json",
    )  # fmt: skip
    (result,) = json.loads(out)["results"]
    (patch,) = scratch.glob("tuned/*.patch")
    subprocess.run(["git", "apply", "--allow-empty", patch], check=True)
    best = result["best"]
    return {
        "gpu": result["device"]["name"],
        "init_s": round(init_s, 1),
        "optimize_s": round(optimize_s, 1),
        "counts": result["counts"],
        "winner": best["params"],
        "warnings": best.get("warnings", []),
        "gain_when_tuned": round(best["vs_default"], 3),
        "gain_when_patched": round(best["default_ms"] / gpu_ms(build, run), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--build", default="make")
    parser.add_argument("--run", default="./solver 4096")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = asked.folder or shutil.copytree(shipped.ROOT / "examples/solver", Path(scratch, "solver"))
        with contextlib.chdir(folder):
            figures = tune(asked.build, asked.run, Path(scratch))
    if asked.folder:
        print(json.dumps(figures))
    else:
        save("program", figures)


if __name__ == "__main__":
    main()
