"""Counts the seeded faults that the tuner catches and the right variants that it refuses, beside its peers.

python -m benchmarks.faults [--language host|cuda] [--operation NAME] [--dtype TYPE]
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from typing import Any

from benchmarks.common import save
from benchmarks.faults.figures import misjudged, show, tally
from benchmarks.faults.operation import DTYPES, Case
from benchmarks.faults.operations import OPERATIONS, SETS
from benchmarks.faults.verdicts import TUNER, Verdict, judge, log_only_errors
from tuner.system.cores import available_cores


def measure(groups: Sequence[Sequence[Case]], language: str) -> dict[str, Any]:
    """The figures for the cases of each operation. An operation runs on each core."""
    started, verdicts = time.perf_counter(), defaultdict[str, list[Verdict]](list)
    with ProcessPoolExecutor(available_cores(), get_context("spawn"), log_only_errors) as pool:
        for device, by_checker in pool.map(judge, groups, repeat(language)):  # noqa: B007
            for checker, found in by_checker.items():
                verdicts[checker] += found
            own = by_checker[TUNER]
            print(f"{own[0].case.operation}: {tally(own)}", file=sys.stderr)
    cases = [case for group in groups for case in group]
    return {
        "device": device,
        "language": language,
        "operations": [group[0].operation for group in groups],
        "distinct_faults": len({(OPERATIONS[c.operation].source, c.variant) for c in cases if c.is_fault}),
        "seconds": round(time.perf_counter() - started),
        "checkers": {checker: tally(found) for checker, found in verdicts.items()},
        "sets": {name: _of_set(verdicts, name) for name in SETS},
        **misjudged(verdicts[TUNER]),
    }


def _of_set(verdicts: Mapping[str, Sequence[Verdict]], name: str) -> dict[str, dict[str, int]]:
    own = {operation.name for operation in SETS[name]}
    return {
        checker: tally([v for v in found if v.case.operation in own]) for checker, found in verdicts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__.splitlines()[0])
    parser.add_argument("--language", choices=["host", "cuda"], default="host")
    parser.add_argument(
        "--operation", action="append", choices=OPERATIONS, help="only these; nothing is saved"
    )
    parser.add_argument("--dtype", action="append", choices=DTYPES, help="only these; nothing is saved")
    flags = parser.parse_args()
    groups = [
        cases
        for name in dict.fromkeys(flags.operation or OPERATIONS)
        if (cases := [case for case in OPERATIONS[name].cases if case.dtype in (flags.dtype or DTYPES)])
    ]
    if not groups:
        parser.error("that operation has no case of that type")
    figures = measure(groups, flags.language)
    if not (flags.operation or flags.dtype):
        save(f"faults_{flags.language}", figures)
    show(figures)


if __name__ == "__main__":
    main()
