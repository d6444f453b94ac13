"""How close each sampler gets to a recorded space's best time. Every time is replayed, so no GPU is needed.

    python -m benchmarks.search FOLDER_OF_TABLES

Tables named `<kernel>_<GPU>_<shape>.csv.gz` with a shape such as 256x256x256 also try transfer.
Optuna's GPSampler needs PyTorch.
"""

import itertools
import json
import math
import random
import re
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from benchmarks.common import save
from tuner.problem.space import Axis, Space, space_of
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Value
from tuner.replay.formats import read_table
from tuner.run.options import Options
from tuner.search.choose import make_search

SEEDS, BUDGETS, PEER = range(20), (25, 50, 100), "adaptive_tabu_greywolf"
MOST_ASKS = 300
PLOT = Path(__file__).parents[1] / "docs/convergence.svg"


@cache
def load(path: Path) -> tuple[Space, dict[Configuration, Measurement], float]:
    rows = read_table(path)
    measured = {row.params: row for row in rows}
    return space_of(list(measured), str(path)), measured, min(row.cost for row in rows)


def curve(
    path: Path, sampler: str, seed: int, length: int, related: Sequence[Sequence[Measurement]] = ()
) -> np.ndarray:
    """The best time over the best found, after each configuration."""
    space, rows, best = load(path)
    search = make_search(Options(sampler=sampler, seed=seed), space, lambda: related)
    times: list[float] = []
    while len(times) < length and (configuration := search.propose()):
        search.observe(rows[configuration])
        times.append(rows[configuration].cost)
    return best / np.minimum.accumulate(times + [math.inf] * (length - len(times)))


def peer(path: Path) -> list[list[float]]:
    """Kernel Tuner's simulation mode, run once for each budget since its strategies plan for theirs."""
    from constraint import FunctionConstraint
    from kernel_tuner import tune_kernel

    space, rows, best = load(path)
    domains = {axis.name: axis.choices for axis in space.axes}
    legal = {tuple(params.values()): row for params, row in rows.items()}
    entries = {
        ",".join(map(str, values)): {**row.params, "time": row.time_ms or "CompilationFailedConfig"}
        for values, row in legal.items()
    }
    header = {
        "device_name": "replay",
        "kernel_name": "k",
        "tune_params_keys": [*domains],
        "tune_params": domains,
    }
    restriction = FunctionConstraint(lambda *values: values in legal)
    warnings.simplefilter("ignore")

    def found(cache_file: Path, seed: int, budget: int) -> float:
        results, _ = tune_kernel(
            "k", "__global__ void k() {}", 1, [], dict(domains), lang="CUDA", quiet=True, seed=seed,
            restrictions=[restriction], cache=str(cache_file), simulation_mode=True,
            strategy=PEER, strategy_options={"max_fevals": budget},
        )  # fmt: skip
        tried = dict.fromkeys(tuple(result[name] for name in domains) for result in results)
        return best / min([legal[values].cost for values in tried if values in legal][:budget])

    with tempfile.TemporaryDirectory() as scratch:
        (cache_file := Path(scratch, "cache.json")).write_text(
            json.dumps({**header, "objective": "time", "cache": entries})
        )
        return [[found(cache_file, seed, budget) for budget in BUDGETS] for seed in SEEDS[:10]]


def optuna_gp(path: Path, seed: int) -> np.ndarray:
    """Optuna's GPSampler at its best: numbers are ordered, and it models the time's logarithm.

    An illegal or failed configuration is told as the worst time so far. Only new, legal ones are counted.
    """
    space, rows, best = load(path)
    legal = {tuple(params.values()): row.cost for params, row in rows.items()}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    measured: dict[tuple[Value, ...], float] = {}

    def suggested(trial: optuna.Trial, axis: Axis) -> Value:
        choices: list[Any] = sorted(axis.choices, key=lambda choice: (isinstance(choice, str), choice))
        if isinstance(choices[-1], str):
            return choices[trial.suggest_categorical(axis.name, range(len(choices)))]
        return choices[trial.suggest_int(axis.name, 0, len(choices) - 1)]

    while len(measured) < BUDGETS[-1] and len(study.trials) < MOST_ASKS:
        trial = study.ask()
        values = tuple(suggested(trial, axis) for axis in space.axes)
        if values in legal:
            measured[values] = legal[values]
        finite = [cost for cost in measured.values() if cost < math.inf]
        if finite:
            study.tell(trial, math.log(min(legal.get(values, math.inf), max(finite))))
        else:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
    return best / np.minimum.accumulate([*measured.values(), *[math.inf] * (BUDGETS[-1] - len(measured))])


def from_nothing(path: Path) -> dict[str, np.ndarray]:
    curves = {
        name: np.mean([curve(path, name, s, 100) for s in SEEDS], 0) for name in ("random", "tpe", "gp")
    }
    curves["optuna_gp"] = np.mean([optuna_gp(path, seed) for seed in SEEDS[:5]], 0)
    return curves | {"kernel_tuner": np.mean(peer(path), 0)}


def with_related(path: Path) -> dict[str, float]:
    """A search with hints makes hardly a random choice, so one seed stands for all."""

    def reached(length: int, related: Sequence[Sequence[Measurement]]) -> float:
        return curve(path, "gp", 0, length, related)[-1]

    own = list(load(path)[1].values())
    by_time = sorted(own, key=lambda m: m.cost)
    reversed_study = [
        replace(m, params=other.params) for m, other in zip(by_time, by_time[::-1], strict=True)
    ]
    shuffled = [
        [
            replace(m, params=o.params)
            for m, o in zip(own, random.Random(s).sample(own, len(own)), strict=True)
        ]
        for s in range(3)
    ]
    figures = {
        "reversed_study_after_50": reached(50, [reversed_study]),
        "shuffled_study_after_50": float(np.mean([reached(50, [study]) for study in shuffled])),
    }
    if match := re.fullmatch(r"(.+)_([^_]+)_(\d+(?:x\d+)+)\.csv\.gz", path.name):
        kernel, _, shape = match.groups()
        by_shape = defaultdict(list)
        for other in sorted(set(path.parent.glob(f"{kernel}_*_*x*.csv.gz")) - {path}):
            by_shape[other.name.removesuffix(".csv.gz").rpartition("_")[2]].append(
                list(load(other)[1].values())
            )
        figures["other_gpu_after_10"] = reached(10, by_shape.pop(shape, []))
        # One run may hit or miss a narrow optimum, so each shape comes from each GPU in turn.
        runs = [reached(15, studies) for studies in itertools.product(*by_shape.values())]
        figures["other_shapes_after_15"] = float(np.mean(runs))
    return figures


def proposal_ms(path: Path) -> float:
    """The mean from trial 170 to 230, which holds two refits of the model."""
    space, rows, _ = load(path)
    search, spent = make_search(Options(sampler="gp"), space, lambda: ()), []
    for _ in range(230):
        started = time.perf_counter()
        configuration = search.propose()
        spent.append(time.perf_counter() - started)
        assert configuration
        search.observe(rows[configuration])
    return round(1e3 * float(np.mean(spent[170:])), 1)


def plot(means: dict[str, np.ndarray], tables: int) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, label in [
        ("gp", "gp"),
        ("optuna_gp", "Optuna's GPSampler"),
        ("tpe", "tpe (Optuna)"),
        ("random", "random"),
    ]:
        axes.plot(range(1, 101), means[name], label=label)
    axes.plot(BUDGETS, means["kernel_tuner"], "o", label=f"Kernel Tuner, {PEER}")
    axes.set(xlabel="configurations", ylabel="best time ÷ time found", xlim=(0, 102), ylim=(0.7, 1))
    axes.set_title(f"Mean over {tables} recorded spaces (replayed times)")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(PLOT, metadata={"Date": None})


def at_budgets(curves: dict[str, np.ndarray]) -> dict[str, list[float]]:
    picked = np.array(BUDGETS) - 1
    return {
        name: (c if name == "kernel_tuner" else c[picked]).round(3).tolist() for name, c in curves.items()
    }


def main(folder: Path) -> None:
    paths = sorted(folder.glob("*.csv*"))
    with ProcessPoolExecutor() as pool:
        cold, warm = list(pool.map(from_nothing, paths)), list(pool.map(with_related, paths))
    means = {name: np.mean([curves[name] for curves in cold], 0) for name in cold[0]}
    largest = max(paths, key=lambda path: len(load(path)[1]))
    plot(means, len(paths))
    names = dict.fromkeys(name for figures in warm for name in figures)
    save(
        "search",
        {
            "replayed": True,
            "kernel_tuner": version("kernel_tuner"),
            "optuna": version("optuna"),
            "budgets": BUDGETS,
            "from_nothing": at_budgets(means),
            "with_related": {n: round(float(np.mean([f[n] for f in warm if n in f])), 3) for n in names},
            "proposal": {"rows": len(load(largest)[1]), "ms": proposal_ms(largest)},
            "gp_by_table": {path.name: str(at_budgets(c)["gp"]) for path, c in zip(paths, cold, strict=True)},
        },
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
