"""A build in the cache: its key, and its JSON, field by field."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tuner.records.build import Build, Function, Program, Toolchain
from tuner.records.calls import convention_from_json
from tuner.records.codecs import Json
from tuner.system.digest import digest

CACHE_FORMAT = 4
"""Raise it when the same program would be built differently, or a cache entry changes its form."""

_FUNCTION = (
    "symbol",
    "parameter_bytes",
    "registers",
    "shared_bytes",
    "spill_bytes",
    "constants",
    "parameter_types",
    "threads",
)
_BUILD = ("log", "error", "compile_ms", "repeatable")


def build_key(program: Program, toolchain: Toolchain, arch: str) -> str:
    """Names a build in the cache. It holds no absolute path, so a project keeps its builds when it moves."""
    include = [os.path.relpath(folder, program.path.parent) for folder in program.include]
    return digest(
        CACHE_FORMAT, toolchain.description, arch, program.language, program.source_digest,
        include, program.flags, program.macros, program.functions,
        *([asdict(program.call)] if program.call else []),
    )  # fmt: skip


def build_to_json(build: Build) -> Json:
    """All but the image."""
    functions = list(map(_function_to_json, build.functions))
    reads = {"reads": dict(build.reads)} if build.reads else {}
    return {"functions": functions} | reads | {key: getattr(build, key) for key in _BUILD}


def build_from_json(stored: Mapping[str, Any], image: bytes) -> Build:
    functions = tuple(map(_function_from_json, stored["functions"]))
    return Build(image, functions, reads=stored.get("reads", {}), **{key: stored[key] for key in _BUILD})


def _function_to_json(function: Function) -> Json:
    convention = {"convention": asdict(function.convention)} if function.convention else {}
    return {key: getattr(function, key) for key in _FUNCTION} | convention


def _function_from_json(stored: Mapping[str, Any]) -> Function:
    values = {key: stored[key] for key in _FUNCTION}
    for key in ("parameter_bytes", "constants", "parameter_types"):
        values[key] = tuple(values[key])
    if "convention" in stored:
        values["convention"] = convention_from_json(stored["convention"])
    return Function(**values)
