"""The matmul's energy: what tuning for it saves, and how well the joules repeat. Needs a GPU.

python -m benchmarks.energy saving [TRIALS]
python -m benchmarks.energy repeats [COUNT]
"""

import statistics
import sys
import tempfile
from typing import Any

import tuner
from benchmarks.common import save
from tuner.backends.registry import load_kernel
from tuner.measure.energy_rounds import confirm_by_energy
from tuner.measure.machine import Machine
from tuner.measure.of_spec import device_of
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.workloads import resolve_workloads
from tuner.run.options import Options

SHAPE = "2048x2048x2048"


def saving(trials: int = 100) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        storage = f"{scratch}/tuner.db"
        (study,) = tuner.optimize(workloads=SHAPE, objective="energy", trials=trials, storage=storage).results
    return {
        "gpu": study.attributes["device"]["name"],
        "best": study.to_json()["best"],
        "trials": [
            {"time_ms": m.time_ms, "energy_j": m.energy_j, "power_w": m.power_w} for m in study.measurements
        ],
    }


def repeats(count: int = 10) -> dict[str, Any]:
    """The figure that a run reports, again and again: final rounds of the default and the baseline."""
    kernel, options = load_kernel("matmul"), Options(objective="energy")
    with Machine(kernel, options) as machine:
        problem = SpecProblem(kernel, resolve_workloads(kernel, SHAPE)[0].workload, machine.hardware)
        device, winners = device_of(machine, problem, options), []
        for _ in range(count):
            with device.rounds(float("inf")) as rounds:
                winners.append(confirm_by_energy("energy", rounds, [problem.first], None, baseline=True))
    joules = {
        "default": [winner.energy_j for winner in winners if winner.energy_j],
        "baseline": [winner.baseline_j for winner in winners if winner.baseline_j],
    }
    return {
        "gpu": machine.hardware.name,
        "energy_j": joules,
        "default_w": [winner.power_w for winner in winners],
        "off_the_mean_at_most": {
            name: max(abs(one / statistics.fmean(of) - 1) for one in of) for name, of in joules.items()
        },
    }


if __name__ == "__main__":
    part = {"saving": saving, "repeats": repeats}[sys.argv[1]]
    save(f"energy_{sys.argv[1]}", {"shape": SHAPE, **part(*map(int, sys.argv[2:]))})
