"""Puts the spec of a T1 file together."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path

from tuner.backends.cxx.source import CxxSource, read_source
from tuner.init.draft import Draft
from tuner.init.survey.formulas import Formula, call, product, simplified, spec_value, value_of
from tuner.init.survey.outline import NO_LINE, Declaration, Outline
from tuner.init.survey.tokens import tokens_of
from tuner.init.t1.arguments import T1ArgumentWriter
from tuner.init.t1.format import KernelSpecification, T1Problem, read_problem
from tuner.init.t1.space import T1Space
from tuner.system.errors import InputError

_ALTERNATIVES = {
    "Search": "--sampler chooses the search",
    "Budget": "--trials and --time set one",
    "Device": "--device chooses the GPU",
    "SimulationInput": "--replay searches recorded results",
    "ReferenceArguments": "`reference` names a function that computes the right results",
}


def converted_spec(
    path: Path, name: str | None, output: Path, include: Sequence[Path] = (), flags: Sequence[str] = ()
) -> Draft:
    """The spec for the T1 file at `path`. Its paths are relative to the file `output`."""
    problem = read_problem(path)
    try:
        return _draft(problem, path, name, output, include, flags)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _draft(
    problem: T1Problem,
    path: Path,
    name: str | None,
    output: Path,
    include: Sequence[Path],
    flags: Sequence[str],
) -> Draft:
    draft = Draft()
    kernel = problem.kernel_specification
    folder = output.parent.resolve()
    if kernel.language.upper() != "CUDA":
        raise InputError(f"the Language is {kernel.language}, and only CUDA is carried over")
    space = T1Space(problem, draft)
    name = name or kernel.kernel_name
    own_flags = [flag for option in kernel.compiler_options for flag in re.split(r"\s+(?=-)", option) if flag]
    flags = [*own_flags, *flags]
    source = read_source(_kernel_file(path, kernel.kernel_file), include, flags)

    draft.add_header(path.name)
    draft.section("kernel")
    draft.add("source", Path(os.path.relpath(source.path, folder)).as_posix(), depth=1)
    draft.add("name", name, depth=1)
    draft.add("language", "cuda", depth=1)
    if include:
        draft.add("include", [Path(os.path.relpath(item, folder)).as_posix() for item in include], depth=1)
    if flags:
        draft.add("flags", flags, depth=1)
    space.write()
    _write_defines(kernel, space, source, draft)
    arguments = T1ArgumentWriter(space, draft, path.parent, output.stem)
    arguments.write(kernel.arguments, _declaration(source, name))
    _write_launch(kernel, space, arguments.shared_bytes, draft)
    draft.add_reference_hint(name)
    _note_unread_keys(problem, draft)
    return draft


def _note_unread_keys(problem: T1Problem, draft: Draft) -> None:
    others = []
    for key in dict.fromkeys(problem.unread_keys()):
        if key in _ALTERNATIVES:
            draft.note(f"{key} is not carried over: {_ALTERNATIVES[key]}")
        else:
            others.append(key)
    if problem.benchmark_config:
        others.append("BenchmarkConfig")
    if others:
        draft.note(f"not carried over: {', '.join(others)}")


def _kernel_file(path: Path, name: str) -> Path:
    """Finds the KernelFile as Kernel Tuner does: in the T1 file's folder, the current one, or the parent."""
    for folder in (path.parent, Path(), path.resolve().parent.parent):
        if os.path.isfile(folder / name):  # noqa: PTH113 (Path's own raises on a name that is too long)
            return (folder / name).resolve()
    raise InputError(f"the KernelFile {name} is not in {path.resolve().parent}")


def _declaration(source: CxxSource, name: str) -> Declaration | None:
    """The kernel's definition, if it can be found without running the preprocessor."""
    code = re.sub(r"(?m)^\s*#(?:.*\\\n)*.*|__launch_bounds__\s*\([^{]*?\)(?=\s*\w)", "", source.code)
    tokens = tokens_of(code)
    outline = Outline(tokens, [NO_LINE] * len(tokens))
    unqualified = name.partition("<")[0].rpartition(":")[2]
    return next((d for d in outline.by_name.get(unqualified, []) if d.has_body), None)


def _write_defines(kernel: KernelSpecification, space: T1Space, source: CxxSource, draft: Draft) -> None:
    """Defines the macros that Kernel Tuner gives every kernel, as far as the source uses them."""
    used = {name for name in source.identifiers - space.parameters.keys() if not source.overrides(name)}
    defines = {"kernel_tuner": 1} if "kernel_tuner" in used else {}
    for axis, size in zip("xyz", kernel.local_size.sizes, strict=True):
        if f"block_size_{axis}" in used:
            value = value_of(space.size(size, "LocalSize"))
            if value:
                defines[f"block_size_{axis}"] = value
        if f"grid_size_{axis}" in used:
            draft.note(f"Kernel Tuner's macro grid_size_{axis} is not defined; gridDim.{axis} has its value")
    if defines:
        draft.add("defines", defines)


def _write_launch(kernel: KernelSpecification, space: T1Space, shared: list[Formula], draft: Draft) -> None:
    block = [space.size(size, "LocalSize") for size in kernel.local_size.sizes]
    grid = []
    grid_doubt = ""
    if space.problem_size:
        divisors = (kernel.grid_div_x, kernel.grid_div_y, kernel.grid_div_z)
        for axis, size, given, threads in zip("XYZ", space.problem_size, divisors, block, strict=False):
            step = threads
            if given:
                step = product(*(space.size(divisor, f"GridDiv{axis}") for divisor in given))
            grid.append(simplified(call("ceil_div", size, step)))
        if kernel.global_size and not any(divisors):
            grid_doubt = (
                "the grid, which follows ProblemSize as in Kernel Tuner, and not GlobalSize as in KTT"
            )
    elif kernel.global_size:
        grid = [space.size(size, "GlobalSize") for size in kernel.global_size.sizes]
        if kernel.global_size_type == "opencl":  # It counts threads, and the others blocks.
            grid = [
                simplified(call("ceil_div", size, threads)) for size, threads in zip(grid, block, strict=True)
            ]
    else:
        raise InputError("there is neither a GlobalSize nor a ProblemSize")
    draft.lines.append("")
    draft.section("launch")
    for key, sizes in {"grid": grid, "block": block}.items():
        while len(sizes) > 1 and value_of(sizes[-1]) == 1:
            sizes.pop()
        draft.add(key, [spec_value(size) for size in sizes], grid_doubt if key == "grid" else "", depth=1)
    total = space.size(kernel.shared_memory, "SharedMemory")
    for size in shared:
        total = ast.BinOp(total, ast.Add(), size)
    if spec_value(total):
        draft.add("shared_bytes", spec_value(total), depth=1)
