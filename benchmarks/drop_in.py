"""The drop-in beside `triton.autotune`: the first call from empty caches, and the tuned call. Needs a GPU.

    python -m benchmarks.drop_in [CASE ...]

It needs PyTorch, fla-core and mamba-ssm, and takes about a quarter of an hour, most of it Triton's.
"""

import statistics
import sys
import tempfile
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


def compare(case: str, ours: Worker, stock: Worker, again: Worker) -> dict[str, Any]:
    """Ours goes first, so that it is the one to find the compiler's files unread."""
    (ours_s, found), (stock_s, expected) = ask(ours, "first_call"), ask(stock, "first_call")
    timer = "host_ms" if case == "tiny" else "gpu_ms"
    rounds = []
    for number in range(ROUNDS):
        times = {program: ask(program, timer) for program in [ours, stock][:: 1 if number % 2 else -1]}
        rounds.append((times[ours], times[stock]))
    return {
        "first_call_s": {"tuner": ours_s, "triton": stock_s},
        "second_process_s": ask(again, "first_call")[0],
        "tuned_ms": {
            name: statistics.median(times)
            for name, times in zip(("tuner", "triton"), zip(*rounds, strict=True), strict=True)
        },
        "gain": statistics.median(theirs / own for own, theirs in rounds),
        "results_differ_by": float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)),
        **ask(ours, "outcomes"),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:

        def start(case: str, side: str) -> tuple[Worker, dict[str, str]]:
            program = stack.enter_context(closing(Worker("benchmarks.drop_in_cases:Program")))
            return program, ask(program, "load", case, side == "tuner", f"{scratch}/{case}/{side}")

        with ThreadPoolExecutor(16) as threads:  # All have imported what they need before any is timed.
            started = {
                case: [threads.submit(start, case, side) for side in ("tuner", "triton", "tuner")]
                for case in sys.argv[1:] or CASES
            }
        figures = saved("drop_in").get("cases", {})
        for case, programs in started.items():
            figures[case] = compare(case, *(program.result()[0] for program in programs))
            save("drop_in", programs[0].result()[1] | {"cases": figures})
            for program in programs:
                program.result()[0].close()


if __name__ == "__main__":
    main()
