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
from tuner.init.starter.examine import ExaminedKernel
from tuner.init.starter.fitting import WorkloadFitter
from tuner.init.starter.items import SpecItem
from tuner.init.starter.launch import PlannedLaunch, plan_launch
from tuner.init.starter.macros import FixedMacro
from tuner.init.starter.plan import SpecPlan
from tuner.init.starter.roles import assign_roles
from tuner.init.survey.formulas import names_in, product, spec_value, value_of
from tuner.init.survey.tokens import items_inside, occurrences
from tuner.system.errors import InputError


def starting_spec(
    path: Path, name: str | None, output: Path, include: Sequence[Path] = (), flags: Sequence[str] = ()
) -> Draft:
    """A spec for the kernel `name` of the C++ file at `path`. Its paths are relative to the file `output`."""
    path = path.resolve()
    include = [folder.resolve() for folder in include]

    def planned(removed_defines: dict[str, FixedMacro]) -> tuple[Draft, SpecPlan, PlannedLaunch]:
        draft = Draft()
        with tempfile.TemporaryDirectory() as scratch:
            examined = ExaminedKernel(path, name, include, flags, draft, Path(scratch), removed_defines)
            plan = SpecPlan(examined)
        if not plan.arrays:
            raise InputError(f"{path}: {examined.kernel.name} takes no array, so it has no result to check")
        return draft, plan, plan_launch(plan)

    draft, plan, launch = planned({})
    removable = {
        macro: fixed for macro, fixed in _fixed_macros(plan).items() if fixed.defined_at.file == path.name
    }
    if removable and not plan.parameters:
        with suppress(InputError):
            draft, plan, launch = planned(removable)
            removed = " and ".join(removable)
            draft.note(f"the spec tunes a copy of {path.name}, without its #define of {removed}")
    plan.guess_missing_values()
    fitter = WorkloadFitter(plan, launch, draft)
    fitter.fit()
    assign_roles(plan, launch, fitter.memory_uses, draft)
    _note_fixed_macros(plan, draft)
    _note_assertions(plan, draft)
    has_choices = any(len(values) > 1 for values in plan.parameters.values())
    tuned_flags = [] if has_choices else _add_fallback_parameter(plan, draft)

    draft.add_header(path.name)
    _write_kernel(plan, draft, output, tuned_flags)
    _write_parameters(plan, launch, draft)
    _write_workloads(plan, draft)
    draft.comment("In the kernel's order. Inputs get seeded random data unless `init` says otherwise.")
    _write_items("arguments", plan.arguments, draft)
    if plan.symbols:
        draft.comment("The device variables that the kernel uses.")
        _write_items("symbols", plan.symbols, draft)
    _write_launch(launch, draft)
    draft.add_reference_hint(plan.examined.kernel.names[0])
    return draft


def _fixed_macros(plan: SpecPlan) -> dict[str, FixedMacro]:
    """The macros that look worth tuning, and that the source defines whatever it is given."""
    examined = plan.examined
    source = examined.source
    block_sizes = [value_of(examined.host.with_known_values(size)) for size in plan.given_block if size]
    used = examined.used_tokens | set(map(str, block_sizes))
    # The preprocessor leaves only a macro's value, which another may have too, so its name must be nearby.
    paths = [source.path, (source.path.parent / examined.kernel.first.file).resolve()]
    nearby = replace(source, files={path: source.files.get(path, b"") for path in paths})
    return {
        name: macro
        for name, macro in examined.macros.fixed.items()
        if (names.TUNING.search(name) or names.THREADS.search(name))
        and str(macro.value) in used
        and name in nearby.identifiers
    }


def _note_fixed_macros(plan: SpecPlan, draft: Draft) -> None:
    defaults = [values[0] for values in plan.parameters.values()]
    for name, macro in _fixed_macros(plan).items():
        if macro.value not in defaults:
            where = f"{macro.defined_at.file}:{macro.defined_at.line}"
            draft.note(
                f"{name} stays {macro.value}, as {where} sets it; under `#ifndef {name}` it could be tuned"
            )


def _note_assertions(plan: SpecPlan, draft: Draft) -> None:
    """Those beside the launch are not compiled with the parameters' values, so they cannot fail a build."""
    launch = plan.examined.launch
    tokens = launch.position.tokens if launch and plan.parameters else []
    marks = plan.examined.macros.marks
    for at in occurrences(tokens, "static_assert", "("):
        condition = " ".join(marks.get(token, token) for token in items_inside(tokens, at + 1)[0])
        draft.note(f"the launch asserts `{condition}`; add that to `constraints`, in the spec's names")


def _add_fallback_parameter(plan: SpecPlan, draft: Draft) -> list[str]:
    """Adds a parameter to a spec that has nothing to tune. Returns the compiler flags that use it."""

    def add(wanted_name: str, values: list[Any]) -> str:
        name = plan.add_launch_parameter(wanted_name, default=1)
        plan.parameters[name] = values
        return name

    if plan.examined.ptx:
        # No flag is the user's own build. Even a limit of 255 gives other code.
        name = add("REGISTER_LIMIT", ["", "--maxrregcount=32", "--maxrregcount=64"])
        flag = f"{{{name}}}"
    elif not plan.examined.compiler.on_gpu:
        name = add("OPT_LEVEL", [2, 3])
        flag = f"-O{{{name}}}"
    else:
        add("UNUSED", [1])
        draft.note("nothing in the source can be set from outside")
        return []
    draft.note("nothing in the source can be set from outside, so a flag of the compiler is tuned")
    return [flag]


def _write_kernel(plan: SpecPlan, draft: Draft, output: Path, tuned_flags: list[str]) -> None:
    examined = plan.examined
    compiler = examined.compiler
    folder = output.parent.resolve()
    source = compiler.path
    include = compiler.include
    if examined.is_copy or compiler.text != read_source(source).files[source]:
        source = folder / f"{output.stem}_kernel.cu"
        draft.files[source.name] = compiler.text
        if re.search(rb'#\s*include\s*"', compiler.text):  # The copy may lie in another folder.
            include = [compiler.path.parent, *include]
    draft.section("kernel")
    draft.add("source", Path(os.path.relpath(source, folder)).as_posix(), depth=1)
    guesses = [argument.parameter.name for argument in examined.template.arguments if argument.is_guess]
    guesses = [name for name in guesses if name not in plan.parameters]
    check = f"the template's {', '.join(guesses)}" if guesses else ""
    draft.add("name", plan.kernel_name, check, depth=1)
    draft.add("language", compiler.language, depth=1)
    folders = [Path(os.path.relpath(path, folder)).as_posix() for path in include if path != source.parent]
    if folders:
        draft.add("include", folders, depth=1)
    flags = [*compiler.flags, *tuned_flags]
    if flags:
        check = "the types in the flags" if any(flag.endswith("=float") for flag in flags) else ""
        draft.add("flags", flags, check, depth=1)


def _write_parameters(plan: SpecPlan, launch: PlannedLaunch, draft: Draft) -> None:
    draft.comment(
        "Each becomes a macro, or fills in the template or the launch. Every combination is a configuration."
    )
    draft.section("parameters")
    for name, values in plan.parameters.items():
        draft.add(name, values, f"the values of {name}", depth=1)
    draft.add("default", {name: values[0] for name, values in plan.parameters.items()})
    constraints = []
    if names_in(*launch.block):
        constraints.append(f"{spec_value(product(*launch.block))} <= device.max_threads")
    for dividend, divisor in launch.exact_divisions:
        remainder = ast.BinOp(dividend, ast.Mod(), divisor)
        if value_of(remainder, plan.values) == 0:
            constraints.append(f"{spec_value(remainder)} == 0")
    if constraints:
        draft.add("constraints", list(dict.fromkeys(constraints)))


def _write_workloads(plan: SpecPlan, draft: Draft) -> None:
    if plan.workload:
        draft.comment("The problem sizes to tune for; --shape replaces them.")
        guessed = [
            name for name in plan.workload if name in (*plan.guessed, *plan.defines) or name not in plan.sizes
        ]
        noun = "sizes" if len(guessed) > 1 else "size"
        check = f"the {noun} {', '.join(guessed)}" if guessed else ""
        draft.add("workloads", [plan.workload], check)
    if plan.defines:
        draft.add("defines", plan.defines, "the macros that the file leaves to its build")


def _write_items(key: str, items: list[SpecItem], draft: Draft, depth: int = 0) -> None:
    draft.section("  " * depth + key)
    for item in items:
        if item.fields:
            draft.add("name", item.name, depth=depth + 1, starts_item=True)
            _write_items("fields", item.fields, draft, depth + 2)
            continue
        keys: dict[str, Any] = {"name": item.name, "dtype": item.dtype}
        if item.form == "null":
            keys = {"name": item.name, "value": None}
        elif item.values:
            values = [spec_value(value) for value in item.values if value]
            keys["value"] = values if len(values) > 1 else values[0]
        else:
            keys["shape"] = [spec_value(size) for size in item.shape]
        keys |= item.keys
        if item.is_packed:
            keys["align"] = 1
        check = f"{item.name}: {' and '.join(item.doubts)}" if item.doubts else ""
        draft.add(None, keys, check, depth=depth + 1)


def _write_launch(launch: PlannedLaunch, draft: Draft) -> None:
    if not launch.grid:
        return
    draft.lines.append("")
    draft.section("launch")
    keys = {
        "grid": [spec_value(size) for size in launch.grid],
        "block": [spec_value(size) for size in launch.block],
        "shared_bytes": spec_value(launch.shared_bytes) if launch.shared_bytes else None,
        "cooperative": launch.is_cooperative,
    }
    for key, value in keys.items():
        if value:
            draft.add(key, value, launch.doubts.get(key, ""), depth=1)
