"""The matmul in Triton, autotuned over 16 configurations. It has the form of a baseline."""

# mypy: disable-error-code="untyped-decorator"

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import torch
import triton
import triton.language as tl

# Tile, stages and warps.
CONFIGURATIONS = [
    (128, 256, 64, 3, 8), (128, 256, 64, 4, 8), (256, 128, 64, 4, 8), (128, 128, 64, 3, 4),
    (128, 128, 64, 5, 8), (128, 128, 128, 3, 8), (64, 256, 64, 4, 4), (128, 64, 64, 6, 4),
    (64, 128, 64, 6, 4), (64, 128, 128, 4, 4), (64, 64, 128, 5, 4), (64, 32, 128, 6, 4),
    (32, 32, 256, 4, 4), (16, 128, 128, 5, 4), (16, 64, 256, 4, 4), (16, 32, 256, 5, 4),
]  # fmt: skip


@triton.autotune(
    [
        triton.Config({"BM": m, "BN": n, "BK": k}, num_stages=s, num_warps=w)
        for m, n, k, s, w in CONFIGURATIONS
    ],
    key=["m", "n", "k", "TA", "TB"],
    do_bench=partial(triton.testing.do_bench_cudagraph, rep=2),  # With a warm L2, as in the final rounds.
)
@triton.heuristics({"EVEN": lambda given: given["k"] % given["BK"] == 0})
@triton.jit
def _product(
    c: tl.tensor, a: tl.tensor, b: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor,
    TA: tl.constexpr, TB: tl.constexpr, UNIT: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN: tl.constexpr,
) -> None:  # fmt: skip
    # Triton knows of multiples of 16 only, and rows that are a multiple of 8 can be read as widely.
    n, k = n // UNIT * UNIT, k // UNIT * UNIT
    band = 8 * tl.cdiv(n, BN)
    top, within = tl.program_id(0) // band * 8, tl.program_id(0) % band
    height = tl.minimum(tl.cdiv(m, BM) - top, 8)
    rows = ((top + within % height) * BM + tl.arange(0, BM))[:, None]
    columns = (within // height * BN + tl.arange(0, BN))[None, :]
    across, down = tl.arange(0, BK)[None, :], tl.arange(0, BK)[:, None]
    a += across * m + rows if TA else rows * k + across
    b += columns * k + down if TB else down * n + columns
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(k, BK)):
        left = k - step * BK
        a_tile = tl.load(a, rows < m if EVEN else (rows < m) & (across < left), 0.0)
        b_tile = tl.load(b, columns < n if EVEN else (columns < n) & (down < left), 0.0)
        total = tl.dot(a_tile, b_tile, total)
        a += BK * m if TA else BK
        b += BK if TB else BK * n
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n))


def _tensor(pointer: int, count: int, dtype: str) -> torch.Tensor:
    element = getattr(torch, dtype)
    interface = {
        "shape": (count * element.itemsize,),
        "typestr": "|u1",
        "data": (pointer, False),
        "version": 2,
    }
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda").view(element)


def matmul(
    stream: int, c: int, a: int, b: int, m: int, n: int, k: int,
    INPUT: str, OUTPUT: str, TRANSPOSE_A: bool, TRANSPOSE_B: bool,
) -> Callable[[], None]:  # fmt: skip
    m, n, k = int(m), int(n), int(k)
    tensors = _tensor(c, m * n, OUTPUT), _tensor(a, m * k, INPUT), _tensor(b, k * n, INPUT)
    arguments = *tensors, m, n, k, TRANSPOSE_A, TRANSPOSE_B, 8 if n % 8 == k % 8 == 0 else 1

    def grid(chosen: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, chosen["BM"]) * triton.cdiv(n, chosen["BN"]),)

    with ThreadPoolExecutor() as compilers, triton.AsyncCompileMode(compilers):
        _product.warmup(*arguments, grid=grid)
    _product[grid](*arguments)
    torch.cuda.synchronize()

    def launch() -> None:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
            _product[grid](*arguments)

    return launch
