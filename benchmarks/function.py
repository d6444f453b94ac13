"""Tuning Python functions from empty caches. Needs a GPU and PyTorch, and takes about five minutes.

    python -m benchmarks.function [--spec SPEC] [--table TABLE] [CASE ...]

`moe` tunes the fused MoE layer of examples/fused_moe, or another spec in its form. It then times the winners
beside a table in vLLM's form, by default the spec's default. `one_by_one` estimates vLLM's way of tuning the
same from a sample. `dozen` is a script that tunes twelve configurations of the layer at one size.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path
from typing import Any

import yaml

from benchmarks.common import save, saved, timed

EXAMPLE = Path(__file__).parents[1] / "examples/fused_moe/spec.yaml"
SAMPLE = 8
DOZEN = """
import sys, time
sys.path.insert(0, sys.argv[1])
import moe, tuner

parameters = {"BLOCK_SIZE_M": [16, 32, 64], "BLOCK_SIZE_N": [64, 128], "BLOCK_SIZE_K": [64, 128]}
parameters["GROUP_SIZE_M"] = [1]
workload = {"TOKENS": 64, "E": 8, "N": 7168, "HIDDEN": 4096, "TOP_K": 2}
started = time.perf_counter()
result = tuner.optimize(
    moe.experts, parameters=parameters, inputs=moe.inputs, reference=moe.plain, workloads=workload,
    storage=sys.argv[2],
)
assert result.results[0].counts == {"ok": 12}
print(time.perf_counter() - started)
"""


def moe(spec: Path, table: Path | None, scratch: Path) -> dict[str, Any]:
    places = "--storage", scratch / "tuner.db", "--export", scratch / "out"
    seconds, out = timed("-m", "tuner", "optimize", spec, *places, "--export-format=vllm", "--json")
    results = json.loads(out)["results"]
    if not table:
        table = scratch / "default.json"
        table.write_text(json.dumps({"1": yaml.safe_load(spec.read_text())["default"]}))
    (ours,) = (scratch / "out").glob("*device_name*")
    times = json.loads(timed("-m", "benchmarks.function_cases", "judge", spec, ours, table)[1])
    ratios = [other_us / own_us for own_us, other_us in times.values()]
    return {
        "device": results[0]["device"]["name"],
        "toolchain": results[0]["toolchain"],
        "seconds": round(seconds, 1),
        "measured": sum(result["measured_now"] for result in results),
        "wrong": sum(result["counts"].get("wrong_result", 0) for result in results),
        "compared_with": table.name,
        "gain": round(statistics.geometric_mean(ratios), 3),
        "least_gain": round(min(ratios), 3),
        "own_and_other_us": times,
    }


def one_by_one(spec: Path, table: Path | None, scratch: Path) -> dict[str, Any]:
    return json.loads(timed("-m", "benchmarks.function_cases", "one_by_one", spec, SAMPLE)[1])


def dozen(spec: Path, table: Path | None, scratch: Path) -> dict[str, Any]:
    seconds, out = timed("-c", DOZEN, EXAMPLE.parent, scratch / "tuner.db")
    return {"seconds": round(float(out), 1), "whole_script_s": round(seconds, 1)}


CASES = {case.__name__: case for case in (dozen, moe, one_by_one)}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--spec", type=Path, default=EXAMPLE)
    parser.add_argument("--table", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    figures = {}
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(TRITON_CACHE_DIR=f"{scratch}/triton", TUNER_CACHE_DIR=f"{scratch}/cache")
            figures[name] = CASES[name](arguments.spec.resolve(), arguments.table, Path(scratch))
    if arguments.spec == EXAMPLE:
        save("function", saved("function") | figures)
    else:
        print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
