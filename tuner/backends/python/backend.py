"""The base of the languages whose kernels are Python functions, built for the arguments of each launch."""

import os
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.backends.gpu.backend import GpuBackend
from tuner.backends.gpu.cubin import read_functions
from tuner.backends.python.loading import Modules, refusal
from tuner.backends.python.source import PythonSource, read_source
from tuner.problem.language import Source
from tuner.records.build import Build, Program, Toolchain
from tuner.records.calls import Call, Convention, Operand
from tuner.records.values import Value
from tuner.system.errors import InputError

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection


class PythonBackend(GpuBackend):
    """A language whose compiler takes a Python function and the arguments of one launch."""

    builds_for_arguments = True
    title: str
    options: frozenset[str]
    """The compiler's options that parameters may name."""
    sees_exact_sizes: frozenset[str]
    """Words that show that a source may depend on more than `typical` keeps."""

    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> PythonSource:
        if flags:
            options = ", ".join(sorted(self.options))
            raise InputError(f"a {self.title} kernel takes no flags; its options are parameters: {options}")
        return read_source(path, include, self.options)

    def source_from(self, path: Path, files: dict[Path, bytes]) -> PythonSource:
        return PythonSource(path, (), files, self.options)

    def block_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        for key in ("block", "shared_bytes", "cluster"):
            if getattr(section, key):
                return f"a {self.title} kernel has no {key}; the compiler chooses it", key
        return None

    def specialised(self, call: Call, source: Source) -> Call:
        assert isinstance(source, PythonSource)
        if source.words & self.sees_exact_sizes or source.imports_unread_code:
            return call
        return replace(call, operands=tuple(map(self.typical, call.operands)))

    @abstractmethod
    def typical(self, operand: Operand) -> Operand:
        """One operand for all that the compiler treats alike, so that workloads share their builds."""

    @abstractmethod
    def compile_call(
        self, kernel: Any, call: Call, program: Program, toolchain: Toolchain, arch: str, scratch: Path
    ) -> tuple[bytes, str, Convention]:
        """A cubin, the kernel's symbol in it, and how to launch that."""

    def prepare(self, toolchain: Toolchain, scratch: Path) -> None:
        """Sets the environment for a build, before the user's code runs and may change it."""

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        modules = Modules(program)
        environment = dict(os.environ)
        call = program.call
        if call is None:  # Its steps only zero arrays.
            return Build()
        try:
            self.prepare(toolchain, scratch)
            with modules.failures():
                kernel = modules.kernel(call.function)
                cubin, symbol, convention = self.compile_call(kernel, call, program, toolchain, arch, scratch)
        finally:
            os.environ.clear()
            os.environ.update(environment)
        (function,) = read_functions(cubin, [symbol])
        return Build(cubin, (replace(function, convention=convention),))


def constants_of(call: Call, types: Mapping[str, Any]) -> dict[str, Any]:
    """A spec has only numbers and text. `types` has the language's element types, by how it spells them."""

    def meant(value: Value) -> Any:
        return {"None": None, **types}.get(value, value) if isinstance(value, str) else value

    return {name: meant(value) for name, value in call.constants}


def require_arguments(program: Program, call: Call, names: Sequence[str], spare: int = 0) -> None:
    """`names` are the kernel's parameters that are no constants."""
    if not 0 <= len(call.operands) - len(names) <= spare:
        raise refusal(
            program,
            f"{call.function} takes {len(names)} arguments besides its constants, but the spec gives "
            f"{len(call.operands)}; they are {', '.join(names)}",
        )


def require_constants(program: Program, call: Call, wanted: Sequence[str], given: Collection[str]) -> None:
    missing = [name for name in wanted if name not in given]
    if missing:
        raise refusal(
            program,
            f"{call.function} needs a value for {', '.join(missing)}; "
            "name it under parameters, or under defines if it follows from the workload",
        )
