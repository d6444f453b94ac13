"""Writes the means and plots of docs/kernels.md from the results of `benchmarks.built_in`.

python -m benchmarks.built_in_page
"""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.ticker import MultipleLocator

from benchmarks.page import DOCS, fill, read

LAYOUTS = {
    "histogram": ("DATA", ["DTYPE", "CHANNELS"]),
    "batched_gemm": ("DTYPE", ["N"]),
    "batched_lu": ("DTYPE", ["N"]),
    "batched_qr": ("DTYPE", ["N"]),
    "mx_sizes": ("FORMAT", ["M"]),
}
"""The variable that names a series, and those that place a workload in it."""


def series_of(name: str) -> dict[str, list[dict[str, Any]]]:
    (across, along), series = LAYOUTS[name], defaultdict(list)
    for workload in sorted(read(name)["workloads"], key=lambda workload: [workload[v] for v in along]):
        series[workload[across]].append(workload)
    return series


def table(name: str) -> Iterator[list[str]]:
    series = series_of(name)
    ratios = [[workload["ratio"] for workload in workloads] for workloads in series.values()]
    ratios.append([ratio for of_one in ratios for ratio in of_one])
    yield [f"Speed ÷ {read(name)['library']}'s", *series, "All"]
    yield ["---", *["--:"] * len(ratios)]
    yield ["Geometric mean", *(f"**{geometric_mean(of):.2f}×**" for of in ratios)]
    yield ["Lowest", *(f"{min(of):.2f}×" for of in ratios)]


def plot(name: str) -> None:
    rcParams["svg.fonttype"], rcParams["svg.hashsalt"] = "none", name
    results, along = read(name), LAYOUTS[name][1]
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for label, workloads in series_of(name).items():
        places = [w[along[0]] if len(along) == 1 else "\n".join(str(w[v]) for v in along) for w in workloads]
        axes.plot(places, [w["ratio"] for w in workloads], ".-" if len(along) == 1 else "o", label=label)
    if along == ["M"]:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_yscale("log", base=2)
    if axes.get_ylim()[1] < 3:
        axes.yaxis.set_major_locator(MultipleLocator(0.25))
    axes.yaxis.set_major_formatter("{x:g}×")
    axes.set(xlabel=", ".join(along), ylabel=f"speed ÷ {results['library']}'s", title=results["gpu"])
    figure.legend(loc="outside right center")
    figure.savefig(DOCS / f"{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    fill(DOCS / "kernels.md", table)
    for name in LAYOUTS:
        plot(name)
