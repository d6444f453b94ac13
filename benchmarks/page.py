"""Puts results into a docs page, as the table under each `<!-- results/NAME.json -->`."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"
Results = dict[str, Any]


def read(name: str) -> Results:
    return json.loads((Path(__file__).parent / f"results/{name}.json").read_text())


def fill(page: Path, table: Callable[[str], Iterable[list[str]]]) -> None:
    """`table` gives the rows for a NAME."""

    def filled(match: re.Match[str]) -> str:
        return match[1] + "".join(f"| {' | '.join(cells)} |\n" for cells in table(match[2]))

    text = re.sub(r"(<!-- results/(\w+)\.json -->\n)(?:\|.*\n)*", filled, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
