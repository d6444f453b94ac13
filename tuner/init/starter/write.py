"""Puts the starting spec together."""

import ast
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.backends.cxx.source import read_source
from tuner.init.draft import Draft
from tuner.init.starter import names
from tuner.init.starter.examine import Examined
from tuner.init.starter.items import Item
from tuner.init.starter.launch import Launch, launch_of
from tuner.init.starter.plan import Plan
from tuner.init.starter.shapes import Fitting
from tuner.init.survey.formulas import names_in, product, value_of, written
from tuner.init.survey.outline import Place
from tuner.system.errors import InputError

Fixed = dict[str, tuple[int, Place]]


def starting_spec(
    path: Path, name: str | None, output: Path, include: Sequence[Path] = (), flags: Sequence[str] = ()
) -> Draft:
    """For a spec that will be saved as `output`."""
    path, include = path.resolve(), [folder.resolve() for folder in include]

    def planned(freed: Fixed) -> tuple[Draft, Plan, Launch]:
        draft = Draft()
        with tempfile.TemporaryDirectory() as scratch:
            plan = Plan(Examined(path, name, include, flags, draft, Path(scratch), freed))
        if not plan.arrays:
            raise InputError(f"{path}: {plan.file.kernel.name} takes no array, so it has no result to check")
        return draft, plan, launch_of(plan)

    draft, plan, launch = planned({})
    freed = {name: found for name, found in _fixed(plan).items() if found[1][0] == path.name}
    if freed and not plan.parameters:
        with suppress(InputError):
            draft, plan, launch = planned(freed)
            draft.note(f"the spec tunes a copy of {path.name}, without its #define of {' and '.join(freed)}")
    plan.guess_numbers()
    fitting = Fitting(plan, launch, draft)
    fitting.fit()
    fitting.assign_roles()

    draft.start(path.name)
    flag = _last_resort(plan, draft)
    _kernel(plan, draft, output, flag)
    _parameters(plan, launch, draft)
    _workloads(plan, draft)
    draft.comment("In the kernel's order. Inputs get seeded random data unless `init` says otherwise.")
    _items("arguments", plan.arguments, draft)
    if plan.symbols:
        draft.comment("The device variables that the kernel uses.")
        _items("symbols", plan.symbols, draft)
    _launch(launch, draft)
    draft.end(plan.file.kernel.names[0])
    return draft


def _fixed(plan: Plan) -> Fixed:
    """The macros that look worth tuning, and that the source defines whatever it is given."""
    file = plan.file
    used = file.words | {str(value_of(plan.file.host.known(size))) for size in plan.given_block if size}
    # The preprocessor leaves only a macro's value, which another may have too.
    paths = [file.source.path, (file.source.path.parent / file.kernel.first[0]).resolve()]
    nearby = replace(file.source, files={path: file.source.files.get(path, b"") for path in paths})
    return {
        name: (value, place)
        for name, (value, place) in file.macros.fixed.items()
        if (names.TUNING.search(name) or names.THREADS.search(name))
        and str(value) in used
        and name in nearby.identifiers
    }


def _last_resort(plan: Plan, draft: Draft) -> list[str]:
    """Names the macros that cannot be tuned. Where nothing can, a compiler's flag is."""
    file = plan.file
    for name, (value, (path, line)) in _fixed(plan).items():
        if not any(values[0] == value for values in plan.parameters.values()):
            draft.note(
                f"{name} stays {value}, as {path}:{line} sets it; under `#ifndef {name}` it could be tuned"
            )
    if any(len(values) > 1 for values in plan.parameters.values()):
        return []
    stem, flag, values = (
        ("MAX_REGISTERS", "--maxrregcount=", [255, 32, 64]) if file.entry else ("OPT_LEVEL", "-O", [2, 3])
    )
    if file.compiler.on_gpu and not file.entry:
        stem, flag, values = "UNUSED", "", [1]
    name = plan.launch_parameter(stem, given=1)
    plan.parameters[name] = values
    draft.note(
        "nothing in the source can be set from outside" + ", so a flag of the compiler is tuned" * bool(flag)
    )
    return [f"{flag}{{{name}}}"] * bool(flag)


def _kernel(plan: Plan, draft: Draft, output: Path, flags: list[str]) -> None:
    compiler, folder = plan.file.compiler, output.parent.resolve()
    source, include = compiler.path, compiler.include
    if plan.file.is_lifted or compiler.text != read_source(source).files[source]:
        source = folder / f"{output.stem}_kernel.cu"
        include = [compiler.path.parent] * bool(re.search(rb'#\s*include\s*"', compiler.text)) + include
        draft.files[source.name] = compiler.text
    draft.section("kernel")
    draft.add("source", Path(os.path.relpath(source, folder)).as_posix(), depth=1)
    guesses = [argument.parameter.name for argument in plan.file.template.arguments if argument.is_guess]
    guesses = [name for name in guesses if name not in plan.parameters]
    draft.add("name", plan.function, f"the template's {', '.join(guesses)}" * bool(guesses), depth=1)
    draft.add("language", compiler.language, depth=1)
    if folders := [
        Path(os.path.relpath(path, folder)).as_posix() for path in include if path != source.parent
    ]:
        draft.add("include", folders, depth=1)
    if flags := [*compiler.flags, *flags]:
        draft.add(
            "flags", flags, "the types in the flags" * any(flag.endswith("=float") for flag in flags), depth=1
        )


def _parameters(plan: Plan, launch: Launch, draft: Draft) -> None:
    draft.comment(
        "Each becomes a macro, or fills in the template or the launch. Every combination is a configuration."
    )
    draft.section("parameters")
    for name, values in plan.parameters.items():
        draft.add(name, values, f"the values of {name}", depth=1)
    draft.add("default", {name: values[0] for name, values in plan.parameters.items()})
    constraints = [f"{written(product(*launch.block))} <= device.max_threads"] * bool(names_in(*launch.block))
    for rest in (ast.BinOp(size, ast.Mod(), step) for size, step in launch.divisible):
        constraints += [f"{written(rest)} == 0"] * (value_of(rest, plan.values) == 0)
    if constraints:
        draft.add("constraints", list(dict.fromkeys(constraints)))


def _workloads(plan: Plan, draft: Draft) -> None:
    if plan.workload:
        draft.comment("The problem sizes to tune for; --shape replaces them.")
        guessed = [
            name for name in plan.workload if name in (*plan.guessed, *plan.defines) or name not in plan.sizes
        ]
        draft.add(
            "workloads",
            [plan.workload],
            f"the size{'s' * (len(guessed) > 1)} {', '.join(guessed)}" * bool(guessed),
        )
    if plan.defines:
        draft.add("defines", plan.defines, "the macros that the file leaves to its build")


def _items(key: str, items: list[Item], draft: Draft, depth: int = 0) -> None:
    draft.section("  " * depth + key)
    for item in items:
        if item.fields:
            draft.add("name", item.name, depth=depth + 1, starts_item=True)
            _items("fields", item.fields, draft, depth + 2)
            continue
        keys: dict[str, Any] = {"name": item.name, "dtype": item.dtype}
        if item.form == "null":
            keys = {"name": item.name, "value": None}
        elif item.values:
            values = [written(value) for value in item.values if value]
            keys["value"] = values if len(values) > 1 else values[0]
        else:
            keys["shape"] = [written(size) for size in item.shape]
        keys |= item.keys | ({"align": 1} if item.is_packed else {})
        draft.add(
            None, keys, f"{item.name}: {' and '.join(item.doubts)}" * bool(item.doubts), depth=depth + 1
        )


def _launch(launch: Launch, draft: Draft) -> None:
    if not launch.grid:
        return
    draft.lines.append("")
    draft.section("launch")
    keys = {
        "grid": [written(size) for size in launch.grid],
        "block": [written(size) for size in launch.block],
        "shared_bytes": launch.shared_bytes and written(launch.shared_bytes),
        "cooperative": launch.is_cooperative,
    }
    for key, value in keys.items():
        if value:
            draft.add(key, value, launch.doubts.get(key, ""), depth=1)
