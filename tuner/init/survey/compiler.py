"""Runs nvcc or the host compiler to learn about a source file. Nothing that they build is run."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tuner.backends.cxx.names import constants
from tuner.backends.cxx.source import read_source
from tuner.backends.cxx.unit import options_of, unit_of
from tuner.init.survey.outline import Outline, SourceLine
from tuner.init.survey.tokens import tokens_of
from tuner.records.build import CompileFailure, Program, Toolchain
from tuner.system.errors import InputError

DEADLINE_S = 600
PROBE = "tuner_kernel"
"""A variable that is added to the source and points to the kernel, by which the output's readers find it."""
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)')
# The flags at the end of a line marker.
_ENTERS_FILE = "1"
_SYSTEM_HEADER = "3"


@dataclass(frozen=True)
class Preprocessed:
    """What the preprocessor makes of the project's own files, without system and toolkit headers."""

    outline: Outline
    macros: dict[str, tuple[str, SourceLine]]
    """The text and the line of each macro without arguments."""
    undefined_in_ifs: list[str]
    """The names that an #if took as 0, since nothing defines them."""
    included: dict[SourceLine, str]
    """The project's header that each #include brought in."""


@dataclass
class ProbeCompiler:
    """A compiler with one source and its options, for getting preprocessed text, PTX and debug information.

    The caller may change the text, the folders and the flags between runs, until the source compiles.
    """

    language: str
    toolchain: Toolchain
    path: Path
    text: bytes
    scratch: Path
    include: list[Path]
    flags: list[str]
    arch: str
    missing_headers: list[str] = field(default_factory=list)
    """Headers that were not found, and that the preprocessor takes as empty."""

    @property
    def on_gpu(self) -> bool:
        return self.language != "host"

    def preprocess(self, macros: Mapping[str, str]) -> Preprocessed:
        empty_headers = self.scratch / "a/b/c/d"  # Deep enough for the `../` in a header's name.
        for name in self.missing_headers:
            header = (empty_headers / name).resolve()
            if header.is_relative_to(self.scratch.resolve()):
                header.parent.mkdir(parents=True, exist_ok=True)
                header.touch()
        empty_headers.mkdir(parents=True, exist_ok=True)
        options = ["-Xcompiler", "-dD,-Wundef"] if self.on_gpu else ["-dD", "-Wundef"]
        output, log = self._run(macros, "", "-E", *options, f"-I{empty_headers}")
        return self._read_preprocessed(output.decode(errors="replace"), log)

    def ptx(self, macros: Mapping[str, str], function: str | None) -> str:
        """The file's PTX. If a `function` is given, it is instantiated and PROBE points to it."""
        probe = f"__device__ void* {PROBE} = (void*)&{function};" if function else ""
        output, _ = self._run(macros, probe, "-ptx")
        return output.decode(errors="replace")

    def debug_binary(self, macros: Mapping[str, str], function: str, *, instantiate: bool) -> bytes:
        """An ELF file with debug information, in which PROBE has the type of a pointer to `function`.

        On the GPU, a template's body is compiled only with `instantiate`.
        """
        probe = f"decltype(&{function}) {PROBE}"
        if self.on_gpu:
            instance = f"void* {PROBE}_instance = (void*)&{function};" if instantiate else ""
            output, _ = self._run(macros, f"__device__ {probe}; {instance}", "-cubin", "-G")
        else:
            output, _ = self._run(macros, f"{probe} = &{function};", "-g", "-shared", "-fPIC")
        return output

    def _run(self, macros: Mapping[str, str], probe: str, *options: str) -> tuple[bytes, str]:
        """Compiles the source with the code `probe` after it. Returns the output file and the messages."""
        include = tuple(self.include)
        flags = tuple(self.flags)
        program = Program(self.language, self.path, self.text, include, flags, tuple(macros.items()), (), "")
        preamble = constants(program, read_source(self.path, include, flags, self.text)).encode()
        unit = self.scratch / "unit.cu"
        unit.write_bytes(preamble + unit_of(program, probe))
        output = self.scratch / "answer"
        command = [
            self.toolchain.compiler,
            *self._target_options(),
            str(unit),
            *options_of(program),
            *options,
            "-o",
            str(output),
        ]
        # Its messages are read, so they must be in English.
        environment = os.environ | self.toolchain.environment | {"TMPDIR": str(self.scratch), "LC_ALL": "C"}
        try:
            result = subprocess.run(
                command, cwd=self.path.parent, env=environment, capture_output=True, timeout=DEADLINE_S
            )
        except subprocess.TimeoutExpired as error:
            raise InputError(f"{self.path}: the compiler took more than {DEADLINE_S} s") from error
        log = (result.stdout + result.stderr).decode(errors="replace")
        if result.returncode:
            raise CompileFailure(log)
        return output.read_bytes(), log

    def _target_options(self) -> list[str]:
        if not self.on_gpu:
            return ["-x", "c++"]
        options = []
        if not any(re.match("--?(arch|gpu-arch|gencode|generate-code)", flag) for flag in self.flags):
            options.append(f"-arch={self.arch}")
        if self.language == "tile":
            options.append("--enable-tile")
        return options

    def _read_preprocessed(self, output: str, log: str) -> Preprocessed:
        tokens: list[str] = []
        token_lines: list[SourceLine] = []
        macros = {}
        included = {}
        is_own = {self.path.name: True}
        file = ""
        line = 0
        for text in output.split("\n"):
            if marker := _LINE_MARKER.fullmatch(text):
                name = re.sub(r"\\(.)", r"\1", marker[2])
                flags = marker[3].split()
                if name not in is_own:
                    is_own[name] = self._is_project_file(name) and _SYSTEM_HEADER not in flags
                if _ENTERS_FILE in flags and is_own.get(file) and is_own[name]:
                    included[SourceLine(file, line)] = name
                file = name
                line = int(marker[1])
                continue
            if is_own.get(file):
                here = SourceLine(file, line)
                found = [] if text.startswith("#") else tokens_of(text)
                if definition := re.match(r"#define (\w+) (.*)", text):
                    macros[definition[1]] = (definition[2].strip(), here)
                elif text.startswith("#pragma unroll"):
                    found = ["#unroll", *tokens_of(text)[3:], ";"]
                tokens += found
                token_lines += [here] * len(found)
            line += 1
        warned = re.findall(r"""^(.+?):\d+:\d+: warning: ["'](\w+)["'] is not defined""", log, re.MULTILINE)
        undefined = list(dict.fromkeys(name for file, name in warned if is_own.get(file)))
        return Preprocessed(Outline(tokens, token_lines), macros, undefined, included)

    def _is_project_file(self, name: str) -> bool:
        path = (self.path.parent / name).resolve()
        other_folders = [*map(Path, self.toolchain.include), self.scratch]
        return path.is_file() and not any(path.is_relative_to(folder.resolve()) for folder in other_folders)
