"""Writes the tables and the plot of docs/matmul.md from the results of `benchmarks.matmul`.

python -m benchmarks.matmul_page
"""

from collections.abc import Iterator
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure

from benchmarks.matmul import RATIOS
from benchmarks.page import DOCS, fill, read

PAGE = DOCS / "matmul.md"
TITLES = ["cuBLAS", "cuBLAS, no overlap", "Best of cuBLASLt", "Triton", "cuBLAS, cold L2"]


def shape_of(row: dict[str, Any]) -> str:
    notes = [f"{name}ᵀ" for name in "AB" if row.get(f"TRANSPOSE_{name}")]
    if row.get("INPUT") == "bfloat16":
        notes.append("BF16")
    if row.get("OUTPUT", "float32") != "float32":
        notes.append("16-bit C")
    return " ".join([f"{row['M']}×{row['N']}×{row['K']}", *notes])


def winner_of(params: dict[str, Any]) -> str:
    sizes = [str(value) for name, value in params.items() if name.startswith(("TILE_BLOCK_", "HOPPER_"))]
    words = [f"{params['KERNEL']} {'×'.join(sizes)}".strip()]
    if params.get("SPLIT_K", 1) > 1:
        words.append(f"split {params['SPLIT_K']}")
    if params.get("ATOMIC_SPLIT"):
        words.append("atomic split")
    if not params.get("TMA_LOAD", True):
        words.append("no TMA")
    return ", ".join(words)


def table(name: str) -> Iterator[list[str]]:
    results = read(name)
    yield ["M×N×K", "Winner", "µs", *TITLES]
    yield ["---", "---", *["--:"] * (1 + len(TITLES))]
    for row in results["shapes"]:
        ratios = [f"{row[peer] / row[own]:.2f}" for peer, own in RATIOS.values()]
        yield [shape_of(row), winner_of(row["params"]), f"{row['tuner_us']:,.1f}", *ratios]
    means = [f"**{results['geometric_mean'][ratio]:.3f}**" for ratio in RATIOS]
    yield ["**Geometric mean**", f"tuned in {results['tuning_s']:.0f} s", "", *means]


def plot(results: dict[str, Any]) -> None:
    rcParams["svg.fonttype"], rcParams["svg.hashsalt"] = "none", "matmul"
    figure, rows = Figure(figsize=(7.5, 4.8), layout="constrained"), results["shapes"][::-1]
    axes, names = figure.subplots(), [shape_of(row) for row in rows]
    gains = [row["cublas_us"] / row["tuner_us"] - 1 for row in rows]
    axes.barh(names, gains, left=1, height=0.6, color="#9ecae1", label="tuned")
    for key, marker, label in [("cublaslt_us", "kx", "best of cuBLASLt"), ("triton_us", "C1o", "Triton")]:
        axes.plot([row["cublas_us"] / row[key] for row in rows], names, marker, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set(xlabel="speed ÷ cuBLAS's", title=results["gpu"])
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})


if __name__ == "__main__":
    fill(PAGE, table)
    plot(read("matmul"))
