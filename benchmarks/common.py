"""What the benchmarks share."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.ring import Ring, in_turn
from tuner.backends.registry import load_kernel
from tuner.measure.machine import Machine
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.workloads import resolve_workloads
from tuner.records.values import Configuration, Value
from tuner.run.options import Options
from tuner.system.cores import available_cores

RESULTS = Path(__file__).parent / "results"


def timed(*command: object) -> tuple[float, str]:
    """The seconds and the output of a whole Python process."""
    started = time.perf_counter()
    ran = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{command} failed:\n{ran.stderr[-3000:]}")
    return time.perf_counter() - started, ran.stdout


def fresh_run(*flags: object, cache: Path | None = None) -> tuple[float, dict[str, Any]]:
    """`tuner optimize` on a new database, and on an empty cache unless one is given."""
    with tempfile.TemporaryDirectory() as scratch:
        places = ["--storage", f"{scratch}/tuner.db", "--cache-dir", cache or f"{scratch}/cache"]
        seconds, out = timed("-m", "tuner", "optimize", *flags, *places, "--json")
    return seconds, json.loads(out)["results"][0]


def side_by_side(
    kernel: str,
    contestants: Sequence[Mapping[str, Value] | None],
    shapes: Sequence[str] = (),
    rounds: int = 300,
) -> list[float]:
    """The median µs of each contestant, checked and then timed afresh in turn. None is the baseline."""
    loaded = load_kernel(kernel)
    workload = resolve_workloads(loaded, shapes)[0].workload
    configurations = [Configuration(params) if params else None for params in contestants]
    with (
        Machine(loaded, Options()) as machine,
        Ring(machine, SpecProblem(loaded, workload, machine.hardware)) as ring,
    ):
        times = in_turn({c: ring.own(c) if c else ring.peer() for c in dict.fromkeys(configurations)}, rounds)
    return [times[configuration] for configuration in configurations]


def save(name: str, figures: Mapping[str, Any]) -> None:
    RESULTS.mkdir(exist_ok=True)
    text = json.dumps({"cores": available_cores(), **figures}, indent=2)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text, flush=True)


def saved(name: str) -> dict[str, Any]:
    """What `save` wrote last, for a benchmark whose cases can be run one at a time."""
    file = RESULTS / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else {}
