"""The drop-in beside `triton.autotune`: the first call from empty caches, and the tuned call. Needs a GPU.

    python -m benchmarks.drop_in [CASE ...]

It needs PyTorch, fla-core 0.4.2 and mamba-ssm, and takes about a quarter of an hour, most of it Triton's.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from benchmarks.common import save, saved
from tuner.system.process import Worker, WorkerDied

CASES = [
    *("mamba", "gated_delta_rule", "20 lengths"),
    *("matmul 4096x4096x4096", "matmul 288x6144x4096", "attention 32x4096x128", "tiny"),
]
ROUNDS, LIMIT_S = 21, 900


def ask(program: Worker, method: str, *arguments: Any) -> Any:
    try:
        return program.call(method, *arguments, timeout_s=LIMIT_S)
    except WorkerDied as death:
        sys.exit(f"{method} failed: {death}\n{death.log}")


def compare(case: str, scratch: str, stack: ExitStack) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the versions, and the figures. Ours goes first, and so finds the compiler's files unread."""

    def loaded(side: str) -> tuple[Worker, float, dict[str, str]]:
        program = stack.enter_context(closing(Worker("benchmarks.drop_in_cases:Program")))
        started = time.perf_counter()
        versions = ask(program, "load", case, side == "tuner", f"{scratch}/{side}")
        return program, time.perf_counter() - started, versions

    with ThreadPoolExecutor() as threads:
        (ours, ours_load_s, versions), (stock, stock_load_s, _) = threads.map(loaded, ["tuner", "triton"])
    ours_s, found = ask(ours, "first_call")
    stock_s, expected = ask(stock, "first_call")
    timer = "host_ms" if case == "tiny" else "gpu_ms"
    times: dict[Worker, list[float]] = {ours: [], stock: []}
    for number in range(ROUNDS):
        for program in (ours, stock) if number % 2 else (stock, ours):
            times[program].append(ask(program, timer))
    return versions, {
        "loading_s": {"tuner": ours_load_s, "triton": stock_load_s},
        "first_call_s": {"tuner": ours_s, "triton": stock_s},
        "second_process_s": ask(loaded("tuner")[0], "first_call")[0],
        "tuned_ms": {"tuner": statistics.median(times[ours]), "triton": statistics.median(times[stock])},
        "gain": float(np.median(np.divide(times[stock], times[ours]))),
        "results_differ_by": float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)),
        **ask(ours, "outcomes"),
    }


def main() -> None:
    figures = saved("drop_in").get("cases", {})
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
            versions, figures[case] = compare(case, scratch, stack)
        save("drop_in", versions | {"cases": figures})


if __name__ == "__main__":
    main()
