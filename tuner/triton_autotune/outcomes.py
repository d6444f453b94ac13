"""What was chosen for each kernel and key, and the table that a program ends with."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Workload, names_in, show_all
from tuner.records.verdict import PASSED_OVER, STRAY_WRITES, UNCOMPARED
from tuner.records.winner import Winner
from tuner.report.numbers import show_counts, show_time

_NAMED = 8
_KEY_WIDTH = 44


@dataclass(frozen=True)
class CallOutcome:
    """What became of one kernel and key."""

    kernel: str
    workload: Workload
    winner: Winner | None = None
    measurements: Sequence[Measurement] = ()
    remark: str = ""

    @property
    def title(self) -> str:
        return f"{self.kernel} ({show_all(self.workload)})"

    @property
    def uncompared(self) -> list[str]:
        """The outputs that differ with the configuration."""
        warnings = self.winner.warnings if self.winner else ()
        return [text.removeprefix(UNCOMPARED) for text in warnings if text.startswith(UNCOMPARED)]

    def show(self, configuration: Configuration) -> str:
        """Without the parameters that all configurations share."""
        known = [measurement.params for measurement in self.measurements]
        varying = {name for name in names_in(known) if len({params.get(name) for params in known}) > 1}
        return show_all({name: v for name, v in configuration.items() if name in varying or not varying})

    def faults(self) -> Iterator[str]:
        """A line for each configuration that ran and failed. Those that cannot launch are usual in a list."""
        failed = [m for m in self.measurements if m.status in ("wrong_result", "crash", "timeout")]
        for measurement in failed[:_NAMED]:
            yield f"refused {self.show(measurement.params)}: {measurement.status}: {measurement.reason}"
        if failed[_NAMED:]:
            yield f"refused {len(failed) - _NAMED:,} more; `tuner trials` lists them"
        if self.uncompared:
            names = ", ".join(self.uncompared)
            yield f"{UNCOMPARED}{names}, where they differ; reference= or check= says which is right"
        warnings = self.winner.warnings if self.winner else ()
        yield from (text for text in warnings if text.startswith((PASSED_OVER, STRAY_WRITES)))

    def row(self) -> list[str]:
        winner = self.winner
        refused = Counter[str](m.status for m in self.measurements if not m.ok)
        count = f"{refused.total()} of {len(self.measurements)}" if self.measurements else ""
        if refused:
            count += f" ({show_counts({**refused})})"
        remarks = [self.remark, *(f"{name} not compared" for name in self.uncompared)]
        return [
            self.kernel,
            show_all(self.workload),
            self.show(winner.params) if winner else "",
            show_time(winner.time_ms) if winner and math.isfinite(winner.time_ms) else "",
            f"{winner.default_ms / winner.time_ms:.2f}×" if winner and winner.default_ms else "",
            count,
            "; ".join(filter(None, remarks)),
        ]


OUTCOMES: list[CallOutcome] = []
"""Of this process."""


def table(outcomes: Sequence[CallOutcome]) -> str:
    if not outcomes:
        return "tuner: no kernel with several configurations was called"
    rows = [["kernel", "key", "winner", "time", "gain", "refused", ""]]
    for kernel, key, *rest in (outcome.row() for outcome in outcomes):
        first, *further = textwrap.wrap(key, _KEY_WIDTH, break_long_words=False) or [""]
        rows += [[kernel, first, *rest], *(["", line, *[""] * len(rest)] for line in further)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(f"{o.title}: {fault}" for o in outcomes for fault in o.faults())])
