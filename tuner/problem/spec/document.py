"""Reads a spec, and knows the line of every key in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from tuner.problem.functions import NamedFunction
from tuner.problem.language import Language, Source
from tuner.problem.spec.schema import (
    Alternative,
    Argument,
    CommandSection,
    KernelSection,
    LaunchSection,
    Range,
    Section,
    Spec,
    SymbolSection,
    TensorMapSection,
    TextureSection,
    Tolerance,
)
from tuner.system.errors import InputError, did_you_mean
from tuner.system.files import MIB, read_text

Key = str | int
LIMIT_MIB = 1


@dataclass(frozen=True)
class Document:
    """Where a spec came from. `root` is None for one that was given as a dict."""

    label: str
    folder: Path
    root: yaml.Node | None = None
    data: Any = field(default=None, compare=False)
    """The spec as it was written, in plain lists and dicts."""
    is_on_disk: ClassVar[bool] = True

    def where(self, *keys: Key) -> str:
        """`spec.yaml:7: arguments[1].dtype`, at the line of the deepest of `keys` that the file has."""
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        if self.root is None:
            return f"{self.label}: {path}".removesuffix(": ")
        node = self.root
        line = node.start_mark.line
        for key in keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == key:
                        node = value
                        line = name.start_mark.line
                        break
        return f"{self.label}:{line + 1}: {path}".removesuffix(": ")

    def error(self, message: str, *keys: Key) -> InputError:
        return InputError(f"{self.where(*keys)}: {message}")

    def file(self, name: str, *keys: Key) -> Path:
        """A file that the spec names at `keys`."""
        path = self.folder / name
        if not path.is_file():
            raise self.error(f"no such file: {path}", *keys)
        return path.resolve()

    def include_folders(self, names: Sequence[str], *keys: Key) -> list[Path]:
        folders = [self.folder / name for name in names]
        for index, folder in enumerate(folders):
            if not folder.is_dir():
                raise self.error(f"no such folder: {folder}", *keys, index)
        return folders

    def source(
        self, language: Language, name: str, include: Sequence[Path], flags: Sequence[str], *keys: Key
    ) -> Source:
        """The source file that the spec names at `keys`, with all that it includes."""
        return language.read_source(self.file(name, *keys), include, flags)

    def function(self, text: str, *keys: Key) -> NamedFunction:
        """The `file.py:function` that the spec names at `keys`."""
        file, _, name = text.rpartition(":")
        return NamedFunction(self.file(file, *keys), name, self.where(*keys))


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, which would otherwise silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            name = str(key.value)
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"'{name}' is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _limit_aliases(root: yaml.Node, path: Path) -> None:
    """Refuses a spec that passes the size limit once its YAML aliases are written out.

    Aliases of aliases multiply, and whatever reads the spec later goes through every copy.
    """
    sizes: dict[yaml.Node, int] = {}
    copied = 0

    def size(node: yaml.Node) -> int:
        nonlocal copied
        if node in sizes:
            copied += sizes[node]
            if copied > LIMIT_MIB * MIB:
                raise InputError(
                    f"{path}:{node.start_mark.line + 1}: written out, the aliases of this anchor take the "
                    f"spec past the limit of {LIMIT_MIB} MiB"
                )
        elif isinstance(node, yaml.ScalarNode):
            sizes[node] = len(node.value) + 2
        else:
            sizes[node] = LIMIT_MIB * MIB + 1  # An alias inside its own anchor has no end.
            parts = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[node] = sum(map(size, parts)) + 2
        return sizes[node]

    size(root)


def read_spec(path: Path) -> tuple[Spec, Document]:
    try:
        loader = _Loader(read_text(path, LIMIT_MIB))
        root = loader.get_single_node()
        if root:
            _limit_aliases(root, path)
        data = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; YAML takes spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if error.context_mark and error.context_mark.line + 1 != line:
            hint += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from error
    document = Document(str(path), path.parent.resolve(), root, data)
    return validate(data, document), document


def validate(data: Any, document: Document) -> Spec:
    """Checks `data` against the schema. Of several mistakes, the error names the likeliest cause."""
    if not isinstance(data, Mapping):
        raise document.error("a spec is a mapping with the keys 'kernel', 'parameters' and 'arguments'")
    try:
        spec = Spec.model_validate(data)
    except ValidationError as error:
        # An unknown key is the likely cause of a missing one, and a union's deepest failure is its best.
        first = max(error.errors(), key=lambda e: (e["type"] == "extra_forbidden", len(e["loc"])))
        keys = _written_keys(data, first["loc"])
        if first["type"] == "extra_forbidden":
            hint = did_you_mean(str(keys[-1]), _keys_at(keys[:-1]))
            raise document.error(f"unknown key{hint}", *keys) from error
        if first["type"] == "missing":
            raise document.error("this is missing", *keys, first["loc"][-1]) from error
        raise document.error(f"{_expectation(first)}, not {first['input']!r:.60}", *keys) from error
    if not spec.command and "kernel" not in spec.model_fields_set:
        raise document.error("this is missing", "kernel")
    return spec


def _keys_at(keys: list[Key]) -> list[str]:
    """The keys that the schema allows in the section at `keys`."""
    sections: dict[Key, type[Section]] = {
        "kernel": KernelSection,
        "command": CommandSection,
        "alternatives": Alternative,
        "tensor_maps": TensorMapSection,
        "arguments": Argument,
        "fields": Argument,
        "symbols": SymbolSection,
        "texture": TextureSection,
        "launch": LaunchSection,
        "tolerance": Tolerance,
        "limits": Range,
    }
    for key in reversed(keys):
        if key in sections:
            return list(sections[key].model_fields)
    return list(Spec.model_fields)


def _expectation(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors in our words, such as "expected a C name"."""
    if error["type"] == "string_pattern_mismatch":
        return "expected file.py:function" if ".py" in error["ctx"]["pattern"] else "expected a C name"
    if error["loc"][-1] in ("bool", "int"):
        return "expected a number or text"
    return error["msg"].replace("Input should be", "expected").removeprefix("Value error, ")


def _written_keys(data: Any, location: tuple[Key, ...]) -> list[Key]:
    """Pydantic's location without the names of union members."""
    keys = []
    for key in location:
        in_list = isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, Mapping) and key in data):
            keys.append(key)
            data = data[key]
    return keys
