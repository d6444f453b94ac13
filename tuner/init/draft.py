"""A spec that is being written for a person to go through, with its guesses marked."""

from dataclasses import dataclass, field
from typing import Any

import yaml


@dataclass
class Draft:
    """The YAML of a spec, built line by line so that it can have comments, and the files that go with it."""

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
        """Adds the line `key: value`, or without a key the list item `- value`.

        A `check` marks the line as a guess, and says what the reader should check.
        """
        line = "  " * depth
        if starts_item or not key:
            line += "- "
        if key:
            line += f"{_inline_yaml(key)}: "
        line += _inline_yaml(value)
        if check:
            self.lines.append(f"{line}  # CHECK {_one_line(check)}")
            self.guesses.append((len(self.lines), _one_line(check)))
        else:
            self.lines.append(line)

    def note(self, text: str) -> None:
        text = _one_line(text)
        if text not in self.notes:
            self.notes.append(text)

    def text(self) -> str:
        lines = list(self.lines)
        if self.notes:
            lines.append("")
            lines += [f"# Note: {note}" for note in self.notes]
        return "\n".join(lines) + "\n"

    def add_header(self, origin: str) -> None:
        self.lines.append(
            _one_line(f"# Written by `tuner init` from {origin}. Lines marked CHECK are guesses.")
        )

    def add_reference_hint(self, kernel: str) -> None:
        self.comment("A function that takes the inputs and scalars by name and returns {output: array}.")
        self.lines.append("# Without one, results are only compared with those of the default configuration.")
        self.lines.append(_one_line(f"# reference: reference.py:{kernel}"))


def _inline_yaml(value: Any) -> str:
    # In a list, since PyYAML would end a lone scalar with a line of `...`.
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1 << 30)
    return text.strip()[1:-1]


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
