"""The programs that benchmarks/drop_in.py times. Each runs in a process of its own, with empty caches."""

# mypy: disable-error-code="untyped-decorator"

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec, module_from_spec
from typing import Any

import torch
import triton
import triton.language as tl

import tuner

# Tile, stages and warps.
CONFIGURATIONS = [
    (128, 256, 64, 3, 8), (128, 256, 64, 4, 8), (256, 128, 64, 4, 8), (128, 128, 64, 3, 4),
    (128, 128, 64, 5, 8), (128, 128, 128, 3, 8), (64, 256, 64, 4, 4), (128, 64, 64, 6, 4),
    (64, 128, 64, 6, 4), (64, 128, 128, 4, 4), (64, 64, 128, 5, 4), (64, 32, 128, 6, 4),
    (32, 32, 256, 4, 4), (16, 128, 128, 5, 4), (16, 64, 256, 4, 4), (16, 32, 256, 5, 4),
]  # fmt: skip
MATMUL_LIST = [
    triton.Config({"BM": m, "BN": n, "BK": k, "BAND": 8}, w, s) for m, n, k, s, w in CONFIGURATIONS
]
MATMUL_SPACE: dict[str, Any] = {
    "space": {
        "BM": [16, 32, 64, 128, 256],
        "BN": [16, 32, 64, 128, 256],
        "BK": [32, 64, 128, 256],
        "BAND": [1, 2, 4, 8, 16],
        "num_warps": [4, 8, 16],
        "num_stages": [2, 3, 4, 5, 6],
    },
    "constraints": [
        "2 * (BM + BN) * BK * num_stages <= device.max_shared_bytes",
        "8 <= BM * BN / (32 * num_warps) <= 128",
    ],
}


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, m: tl.tensor, n: tl.tensor, k: tl.tensor,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, BAND: tl.constexpr,
) -> None:  # fmt: skip
    """k is a multiple of BK, and n of BN."""
    band = BAND * (n // BN)
    top, within = tl.program_id(0) // band * BAND, tl.program_id(0) % band
    height = tl.minimum(tl.cdiv(m, BM) - top, BAND)
    rows = ((top + within % height) * BM + tl.arange(0, BM))[:, None]
    columns = (within // height * BN + tl.arange(0, BN))[None, :]
    a += rows * k + tl.arange(0, BK)[None, :]
    b += tl.arange(0, BK)[:, None] * n + columns
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(k // BK):
        total = tl.dot(tl.load(a, rows < m, 0.0), tl.load(b), total)
        a += BK
        b += BK * n
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), rows < m)


@triton.jit
def increment(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n) + 1, i < n)


def _random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _gated_delta_rule(ours: bool) -> Callable[[], Any]:
    if ours:
        tuner.install()
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    shape = 4, 2048, 8, 128
    q = _random(*shape)
    k = torch.nn.functional.normalize(_random(*shape), dim=-1)
    gate = torch.nn.functional.logsigmoid(_random(*shape[:3]).float())
    beta = _random(*shape[:3]).sigmoid()
    inputs = [tensor.requires_grad_() for tensor in (q, k, _random(*shape), gate, beta)]
    gradient = _random(*shape)
    return lambda: torch.autograd.grad(chunk_gated_delta_rule(*inputs)[0], inputs, gradient)[0]


def _mamba(ours: bool) -> Callable[[], Any]:
    if ours:
        tuner.install()
    # Its Triton kernels do without the CUDA extension that the package imports first.
    package = find_spec("mamba_ssm")
    assert package, "pip install mamba-ssm"
    sys.modules["mamba_ssm"] = module_from_spec(package)
    from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

    batch, length, heads, width, state = 4, 2048, 32, 64, 128
    x = _random(batch, length, heads, width)
    steps = torch.nn.functional.softplus(_random(batch, length, heads) - 4)
    decay = -_random(heads).float().exp()
    b, c = (_random(batch, length, 1, state) for _ in range(2))
    skip = _random(heads).float()
    inputs = [tensor.requires_grad_() for tensor in (x, steps, decay, b, c, skip)]
    gradient = _random(*x.shape)

    def step() -> Any:
        result = mamba_chunk_scan_combined(x, steps, decay, b, c, chunk_size=256, D=skip)
        return torch.autograd.grad(result, inputs, gradient)[0]

    return step


def _lengths(ours: bool) -> Callable[[], Any]:
    """A layer that meets 20 batches, each with another number of tokens."""
    if ours:
        tuner.install()
    kernel = triton.autotune(MATMUL_LIST[:8], ["m"])(matmul)
    lengths = range(100, 4000, 197)
    width = 2048
    a, b, c = _random(max(lengths), width), _random(width, width), _random(max(lengths), width)

    def grid(meta: dict[str, Any]) -> tuple[int]:
        return (triton.cdiv(meta["m"], meta["BM"]) * (width // meta["BN"]),)

    batches = [(a[:m].clone(), c[:m].clone()) for m in lengths]

    def step() -> Any:
        for tokens, result in batches:
            kernel[grid](tokens, b, result, len(tokens), width, width)
        return result

    return step


def _matmul(m: int, n: int, k: int, ours: bool) -> Callable[[], Any]:
    key = ["m", "n", "k"]
    tuned = (
        tuner.autotune(key=key, sampler="gp", **MATMUL_SPACE) if ours else triton.autotune(MATMUL_LIST, key)
    )
    kernel = tuned(matmul)
    a, b, c = _random(m, k), _random(k, n), _random(m, n)
    launch = kernel[lambda meta: (triton.cdiv(m, meta["BM"]) * (n // meta["BN"]),)]
    return lambda: (launch(a, b, c, m, n, k), c)[1]


def _tiny(ours: bool) -> Callable[[], Any]:
    configs = [triton.Config({"BLOCK": block}) for block in (64, 128)]
    kernel, x, y = (
        (tuner.autotune if ours else triton.autotune)(configs, ["n"])(increment),
        _random(64),
        _random(64),
    )
    return lambda: (kernel[1,](x, y, 64), y)[1]


CASES: dict[str, Callable[[bool], Callable[[], Any]]] = {
    "mamba": _mamba,
    "gated_delta_rule": _gated_delta_rule,
    "20 lengths": _lengths,
    "matmul 288x6144x4096": partial(_matmul, 288, 6144, 4096),
    "tiny": _tiny,
}


def warm_up_autograd() -> None:
    """PyTorch imports for seconds in its first `grad`, which is no tuner's time."""
    one = torch.ones(1, device="cuda", requires_grad=True)
    torch.autograd.grad(2 * one, one, torch.ones_like(one))


class Program:
    """Runs in a worker."""

    def __init__(self, *_: object) -> None:
        pass

    def load(self, case: str, ours: bool, folder: str) -> dict[str, str]:
        os.environ.update(TRITON_CACHE_DIR=f"{folder}/triton", TUNER_STORAGE=f"{folder}/tuner.db")
        torch.manual_seed(0)
        self._step = CASES[case](ours)
        warm_up_autograd()
        torch.cuda.synchronize()
        return {
            "device": torch.cuda.get_device_name(),
            "triton": triton.__version__,
            "torch": str(torch.__version__),
        }

    def first_call(self) -> tuple[float, list[float]]:
        """Its seconds, and a sample of its result."""
        started = time.perf_counter()
        result = self._step()
        torch.cuda.synchronize()
        return time.perf_counter() - started, result.flatten()[:: result.numel() // 4096 | 1].tolist()

    def gpu_ms(self) -> float:
        return triton.testing.do_bench(self._step, warmup=5, rep=40, return_mode="median")

    def host_ms(self) -> float:
        started = time.perf_counter()
        for _ in range(1000):
            self._step()
        seconds = time.perf_counter() - started
        torch.cuda.synchronize()
        return seconds

    def outcomes(self) -> dict[str, Any]:
        from tuner.triton_autotune.outcomes import OUTCOMES, table

        measurements = [measurement for outcome in OUTCOMES for measurement in outcome.measurements]
        builds_s = [[(m.compile_ms or 0) / 1e3 for m in outcome.measurements] for outcome in OUTCOMES]
        return {
            "kernels": len(OUTCOMES),
            "configurations": len(measurements),
            "valid": sum(measurement.ok for measurement in measurements),
            "refused": sum(m.status in ("wrong_result", "crash", "timeout") for m in measurements),
            "uncompared": sum(bool(outcome.uncompared) for outcome in OUTCOMES),
            "compiling_s": sum(map(sum, builds_s)),
            "longest_builds_s": sum(max(seconds, default=0) for seconds in builds_s),
            "table": table(OUTCOMES).splitlines(),
        }
