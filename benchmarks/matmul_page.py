"""Writes the tables and the plot of docs/matmul.md from the results of `benchmarks.matmul_layer`.

python -m benchmarks.matmul_page
"""

from collections.abc import Iterator
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure

from benchmarks.page import DOCS, fill, read

PAGE = DOCS / "matmul.md"
PEERS = {"vs_cublas": "cuBLAS", "vs_cublaslt": "Best of cuBLASLt", "vs_cublas_warm": "cuBLAS, warm"}


def shape_of(row: dict[str, Any]) -> str:
    notes = [f"{name}ᵀ" for name in "AB" if row.get(f"TRANSPOSE_{name}")]
    return " ".join([f"{row['M']}×{row['N']}×{row['K']}", *notes])


def table(name: str) -> Iterator[list[str]]:
    yield ["Shapes", *PEERS.values()]
    yield ["---", *["--:"] * len(PEERS)]
    for shapes, summary in read(name)["sets"].items():
        ratios = [f"**{summary[peer]['mean']:.3f}** ({summary[peer]['lowest']:.2f})" for peer in PEERS]
        yield [f"`{shapes}`", *ratios]


def plot(results: dict[str, Any]) -> None:
    rcParams["svg.fonttype"], rcParams["svg.hashsalt"] = "none", "matmul"
    sets = results["sets"]
    figure = Figure(figsize=(7.5, 2.8 * len(sets) + 0.6), layout="constrained")
    for shapes, axes in zip(sets, figure.subplots(len(sets), sharex=True, squeeze=False).flat, strict=True):
        rows = [row for row in reversed(results["shapes"]) if row["set"] == shapes]
        names, gains = [*map(shape_of, rows)], [row["cublas_us"] / row["tuner_us"] - 1 for row in rows]
        axes.barh(names, gains, left=1, height=0.6, color="#9ecae1", label="tuned")
        axes.plot(
            [row["cublas_us"] / row["cublaslt_us"] for row in rows], names, "kx", label="best of cuBLASLt"
        )
        axes.axvline(1, color="black", linewidth=0.8)
        axes.use_sticky_edges = False
        axes.set_title(shapes, fontsize="medium")
    axes.set_xlabel(f"speed ÷ cuBLAS's, as a layer on an {results['gpu']}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})


if __name__ == "__main__":
    fill(PAGE, table)
    plot(read("matmul_layer"))
