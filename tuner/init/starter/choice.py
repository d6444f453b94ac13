"""Which of a file's kernels `--name` means. NAME:LINE chooses among overloads."""

import re
from pathlib import Path

from tuner.init.survey.compiler import Preprocessed
from tuner.init.survey.outline import Declaration
from tuner.init.survey.tokens import text_of
from tuner.system.errors import InputError, did_you_mean


def kernels_in(file: Preprocessed, wanted: str | None, *, on_gpu: bool) -> list[Declaration]:
    """The file's kernels of the `wanted` name, with or without its namespaces; all if none is wanted."""
    found = [d for d in file.outline.kernels() if not d.is_specialisation]
    if on_gpu:
        found = [d for d in found if d.is_kernel]
    name, _ = _name_and_line(wanted)
    if not name:
        return found
    return [d for d in found if d.name == name] or [d for d in found if d.name.endswith(f"::{name}")]


def is_overloaded(file: Preprocessed, kernel: Declaration) -> bool:
    return len(kernels_in(file, kernel.name, on_gpu=kernel.is_kernel)) > 1


def chosen_kernel(file: Preprocessed, path: Path, wanted: str | None, *, on_gpu: bool) -> Declaration:
    """The one kernel that `wanted` means. If there is none, or several, the error lists the choices."""
    name, line = _name_and_line(wanted)
    found = kernels_in(file, wanted, on_gpu=on_gpu)
    if name and not found:
        known = [d.name for d in kernels_in(file, None, on_gpu=on_gpu)]
        raise InputError(f"{path}: no kernel '{name}'{did_you_mean(name, known)}")
    if not found:
        raise InputError(f'{path}: found no __global__, __tile_global__ or extern "C" void function')
    # Kernels in headers count only if the file itself has none.
    found = [d for d in found if d.first.file == path.name] or found
    distinct = list(dict.fromkeys(d.name for d in found))
    if len(distinct) > 1:
        raise InputError(f"{path} has the kernels {', '.join(distinct)}; choose one with --name")
    at_line = [d for d in found if line is None or d.first.line <= line <= d.last.line]
    if len(at_line) != 1:
        cause = f"no {distinct[0]} is at line {line}" if line is not None else f"{distinct[0]} is overloaded"
        raise InputError(f"{path}: {cause}; choose one of these:\n" + "\n".join(map(_option_for, found)))
    return at_line[0]


def _name_and_line(wanted: str | None) -> tuple[str, int | None]:
    name, line = re.findall(r"^(.*?)(?::(\d{1,9}))?$", (wanted or "").strip(), re.DOTALL)[0]
    return name.partition("<")[0].strip(), int(line) if line else None


def _option_for(kernel: Declaration) -> str:
    types = ", ".join(text_of(parameter.type_tokens) for parameter in kernel.parameters or [])
    return f"  --name {kernel.name}:{kernel.first.line}  ({types})"
