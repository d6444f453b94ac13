"""A spec that is being written for a person to go through, with its guesses marked."""

from dataclasses import dataclass, field
from typing import Any

import yaml


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)
    guesses: list[tuple[int, str]] = field(default_factory=list)
    """The number of each line that is marked CHECK, and what to check."""
    notes: list[str] = field(default_factory=list)
    """What was left out, or is otherwise worth knowing."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Further files that the spec names, to be written beside it."""

    def comment(self, text: str) -> None:
        self.lines += ["", f"# {_one_line(text)}"]

    def section(self, key: str) -> None:
        self.lines.append(f"{key}:")

    def add(
        self, key: str | None, value: Any, check: str = "", *, depth: int = 0, starts_item: bool = False
    ) -> None:
        """Without a key it is an item of a list."""
        line = (
            "  " * depth + "- " * (starts_item or not key) + (f"{_flow(key)}: " if key else "") + _flow(value)
        )
        self.lines.append(f"{line}  # CHECK {_one_line(check)}" if check else line)
        if check:
            self.guesses.append((len(self.lines), _one_line(check)))

    def note(self, text: str) -> None:
        if (text := _one_line(text)) not in self.notes:
            self.notes.append(text)

    def text(self) -> str:
        notes = [f"# Note: {note}" for note in self.notes]
        return "\n".join([*self.lines, *[""] * bool(notes), *notes]) + "\n"

    def start(self, origin: str) -> None:
        self.lines.append(
            _one_line(f"# Written by `tuner init` from {origin}. Lines marked CHECK are guesses.")
        )

    def end(self, kernel: str) -> None:
        self.comment("A function that takes the inputs and scalars by name and returns {output: array}.")
        self.lines.append("# Without one, results are only compared with those of the default configuration.")
        self.lines.append(_one_line(f"# reference: reference.py:{kernel}"))


def _flow(value: Any) -> str:
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
