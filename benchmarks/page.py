"""Puts results into a docs page, as the table under each `<!-- results/NAME.json -->`."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.common import RESULTS

DOCS = Path(__file__).parents[1] / "docs"


def read(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_text())


def fill(page: Path, table: Callable[[str], Iterable[list[str]]]) -> None:
    """`table` gives the rows for a NAME."""

    def filled(match: re.Match[str]) -> str:
        return match[1] + "".join(f"| {' | '.join(cells)} |\n" for cells in table(match[2]))

    text = re.sub(r"(<!-- results/(\w+)\.json -->\n)(?:\|.*\n)*", filled, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
