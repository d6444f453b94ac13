"""Results go to stdout; notices and progress go to stderr."""

import json
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tuner.system.progress import Show, terminal_bar

shown_causes: set[str] = set()
"""The causes of failure whose messages this process has printed."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        shown_causes.add(getattr(record, "cause", ""))
        prefix = {logging.WARNING: "note: ", logging.ERROR: "error: "}.get(record.levelno, "")
        print(prefix + record.getMessage(), file=sys.stderr)


def show_notices() -> None:
    logger = logging.getLogger("tuner")
    logger.handlers, logger.propagate = [_Notices()], False
    logger.setLevel(logging.INFO)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [["" if cell is None else str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Show]:
    """A terminal gets a bar, and a log a line every few seconds."""
    if not sys.stderr.isatty():
        last_line = 0.0

        def print_line(done: int, total: int, remark: str) -> None:
            nonlocal last_line
            if done == total or time.monotonic() - last_line > 5:
                last_line = time.monotonic()
                print(f"{done}/{total}  {remark}".rstrip(), file=sys.stderr)

        yield print_line
        return

    with terminal_bar("starting") as show:
        yield show
