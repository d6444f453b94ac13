"""A spec's `command.constants`: the files in which its parameters are defined."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from tuner.problem.space import Axis
from tuner.problem.spec.definitions import Definition, definitions_in, rewritten
from tuner.problem.spec.document import Document
from tuner.problem.spec.schema import CommandSection
from tuner.records.values import Value, show
from tuner.system.errors import did_you_mean
from tuner.system.files import read_bytes

LIMIT_MIB = 16


def root_of(section: CommandSection, document: Document) -> Path:
    root = (document.folder / section.root).resolve()
    if not document.folder.is_relative_to(root):
        raise document.error(
            f"{root} does not hold the spec; name a folder above it, such as ..", "command", "root"
        )
    if root == root.parent and section.constants:
        raise document.error(
            f"{root} is too much to copy; use a folder that holds only the program", "command"
        )
    return root


class ConstantFiles:
    """The files' text as it was when the spec was read. They are never written."""

    def __init__(self, section: CommandSection, document: Document) -> None:
        self._document = document
        root = root_of(section, document)
        self.texts: dict[Path, bytes] = {}
        for index, name in enumerate(section.constants):
            path = document.file(name, "command", "constants", index)
            if not path.is_relative_to(root):
                message = f"{path} is outside {root}; set command.root to a folder that holds it"
                raise document.error(message, "command", "constants", index)
            self.texts[path] = read_bytes(path, LIMIT_MIB)
        self._definitions = {path: definitions_in(text) for path, text in self.texts.items()}
        self._by_name: dict[str, list[tuple[Path, Definition]]] = defaultdict(list)
        for path, definitions in self._definitions.items():
            for definition in definitions:
                self._by_name[definition.name].append((path, definition))

    @property
    def names(self) -> Collection[str]:
        return self._by_name.keys()

    def defaults(self, axes: Sequence[Axis], used_otherwise: Collection[str]) -> dict[str, Value]:
        """Each parameter's value in the files. It may be missing there only if it is `used_otherwise`."""
        found = {}
        for axis in axes:
            for name in axis.parameters:
                if name in self._by_name:
                    found[name] = self._value_of(name, axis.column(name))
                elif name not in used_otherwise:
                    raise self._document.error(
                        "no #define, const or constexpr in command.constants gives it a plain number"
                        + did_you_mean(name, self._by_name),
                        *("parameters", name),
                    )
        return found

    def _value_of(self, name: str, values: Iterable[Value | None]) -> Value:
        places = self._by_name[name]
        value = places[0][1].value
        if any(definition.value != value for _, definition in places):
            listed = ", ".join(f"{show(d.value)} at {path.name}:{d.line}" for path, d in places)
            raise self._document.error(
                f"it has several values: {listed}; give each its own name", "parameters", name
            )
        for other in values:
            if isinstance(other, str) or (isinstance(other, float) and not isinstance(value, float)):
                message = f"{show(other)} cannot take the place of {show(value)} in {places[0][0].name}"
                raise self._document.error(message, "parameters", name)
        return value

    def edited(self, values: Mapping[str, Value]) -> dict[Path, bytes]:
        """The text of each file that these values change."""
        texts = {path: rewritten(text, self._definitions[path], values) for path, text in self.texts.items()}
        return {path: text for path, text in texts.items() if text != self.texts[path]}
