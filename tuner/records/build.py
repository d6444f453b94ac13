"""What a compiler is given, and what it returns."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tuner.records.calls import Call, Convention
from tuner.records.values import Configuration, Workload

log = logging.getLogger(__name__)

COMPILE_LIMIT_S = 300

# nvcc and c++ report their tools' deaths and system errors only in words, with a plain exit status.
_MACHINES_FAULT = re.compile(
    r"^(?![ \t]).*(?:No space left on device|Disk quota exceeded|File (?:size limit exceeded|too large)"
    r"|Too many open files|Input/output error|Stale file handle|Resource temporarily unavailable"
    r"|Cannot allocate memory|(?i:out.of.memory)|memory exhausted|bad_alloc|Memory allocation failure"
    r"|\b(?:Killed|Terminated)\b|SIG(?:KILL|TERM|HUP|XFSZ|BUS)\b|signal (?:9|15)\b"
    r"|exit status (?:12[67]|137|143)|\] Error 127\b|\[code=127\]"
    r"|^g?make\S*: \S+: No such file or directory$"
    r"|No CMAKE_\w+_COMPILER could be found|Failed to find nvcc).*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Program:
    """What to compile."""

    language: str
    path: Path
    text: bytes
    include: tuple[Path, ...]
    flags: tuple[str, ...]
    macros: tuple[tuple[str, str], ...]
    functions: tuple[str, ...]
    """The kernels to launch, with any template arguments filled in."""
    source_digest: str
    others: tuple["Program", ...] = ()
    """Further source files of the same launch list. Their functions follow this one's."""
    call: Call | None = None
    """The one launch that it is for, in a language that builds a kernel for its arguments."""
    limit_s: float | None = None
    """How long its build may take, in place of the usual."""


@dataclass(frozen=True, kw_only=True)
class FunctionProgram(Program):
    """A call of a Python function, which is made ahead so that the function compiles what it needs."""

    variables: Workload
    configuration: Configuration
    parameters: tuple[str, ...]
    """Those that any configuration has."""


@dataclass(frozen=True)
class Toolchain:
    backend: str
    """The value of `--backend` that finds it."""
    description: str
    """Names and versions. It is part of cache keys and fingerprints."""
    compiler: str = ""
    assembler: str = ""
    include: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    library: str = ""
    """The path of NVRTC."""


@dataclass(frozen=True)
class Function:
    symbol: str
    parameter_bytes: tuple[int, ...] = ()
    registers: int = 0
    shared_bytes: int = 0
    spill_bytes: int = 0
    """A thread's stack in local memory: spilled registers, and arrays that fit in none."""
    constants: tuple[str, ...] = ()
    """The `__constant__` variables without an initialiser that it reads."""
    parameter_types: tuple[str, ...] = ()
    """As `backends/signature.py` spells them, such as `float32*`. Empty where the compiler does not tell."""
    convention: Convention | None = None
    """The answer to a program's `call`."""
    threads: int = 0
    """The size of block that the binary requires, as Tile code does; 0 where the launch chooses."""


@dataclass(frozen=True)
class Build:
    """A cubin or shared library, with its functions in the program's order, or why there is none."""

    image: bytes = b""
    functions: tuple[Function, ...] = ()
    log: str = ""
    error: str = ""
    compile_ms: float = 0.0
    repeatable: bool = True
    """False where a compiler crashed or the machine failed it, which need not happen again: not cached."""
    parts: tuple["Build", ...] = ()
    """One for each source, where there are several. Only the parts are cached."""
    reads: Mapping[str, str] = field(default_factory=dict)
    """For a whole program: each file or setting that the build turned out to depend on, with its digest."""

    @property
    def resources(self) -> dict[str, int]:
        """The most that any of its GPU functions takes."""
        on_gpu = [function for function in self.functions if function.registers]
        names = ("registers", "shared_bytes", "spill_bytes") if on_gpu else ()
        most = {name: max(getattr(function, name) for function in on_gpu) for name in names}
        for function in on_gpu:
            if function.convention:
                shared_bytes = function.shared_bytes + function.convention.shared_bytes
                most["shared_bytes"] = max(most["shared_bytes"], shared_bytes)
        return most


@dataclass(frozen=True, kw_only=True)
class Rehearsed(Build):
    """What is known of a function's call once it has been made ahead."""

    first_call_s: float
    """How long the measuring worker may take to load or compile what it needs."""


def machines_fault(messages: str) -> str:
    """The line, if any, that shows a build to have been killed, or to lack room, memory or a tool."""
    return match[0][:300] if (match := _MACHINES_FAULT.search(messages)) else ""


def warn_of_ignored(build: Build, seen: set[str]) -> None:
    """Compilers only warn when they drop a Tile hint or a macro's value, which makes tuning it pointless."""
    for warning in re.findall(
        r"tile optimization hint.*|redefinition of macro \S+|\S+ (?:macro )?redefined", build.log
    ):
        if warning not in seen:
            seen.add(warning)
            log.warning("the compiler says: %s", warning)


class CompileFailure(Exception):
    def __init__(self, log: str, *, repeatable: bool = True) -> None:
        lines = [line.strip() for line in log.splitlines() if line.strip()] or ["the compiler gave no reason"]
        errors = [
            line for line in lines if re.search(r"\b(error|fatal)\b.*:|undefined reference", line, re.I)
        ]
        fault = machines_fault(log)
        super().__init__(fault or (errors or lines)[0][:300])
        self.log = log
        self.repeatable = repeatable and not fault

    def as_build(self) -> Build:
        return Build(log=self.log, error=str(self), repeatable=self.repeatable)
