"""Writes the tables of docs/kernels.md from the results of `benchmarks.built_in`.

python -m benchmarks.built_in_page
"""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.page import DOCS, fill, read

LAYOUTS = {
    "histogram": (
        ["DTYPE", "CHANNELS"],
        "DATA",
        "**{ratio:.2f}×**, {tuner_us:.1f} µs, {share_of_bandwidth:.0%}",
    ),
    "batched_gemm": (["N"], "DTYPE", "**{ratio:.2f}×**, {tuner_us:.1f} µs"),
    "mx_matmul": (["M", "N", "K"], "FORMAT", "**{ratio:.2f}×**, {tuner_us:.1f} µs, {share_of_bandwidth:.0%}"),
}
"""The variables that name a row, the one that names a column, and a cell."""


def table(name: str) -> Iterator[list[str]]:
    down, across, cell = LAYOUTS[name]
    rows, columns = defaultdict(list), defaultdict(list)
    for workload in read(name)["workloads"]:
        rows[*(workload[variable] for variable in down)].append(cell.format(**workload))
        columns[workload[across]].append(workload["ratio"])
    yield [*down, *columns]
    yield ["---"] * len(down) + ["--:"] * len(columns)
    for values, cells in rows.items():
        yield [*map(str, values), *cells]
    yield [
        "Geometric mean",
        *[""] * len(down[1:]),
        *(f"**{geometric_mean(of):.2f}×**" for of in columns.values()),
    ]


if __name__ == "__main__":
    fill(DOCS / "kernels.md", table)
