"""Puts questions to nvcc or the host compiler. Nothing that they build is run."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tuner.backends.cxx.names import constants
from tuner.backends.cxx.source import read_source
from tuner.backends.cxx.unit import options_of, unit_of
from tuner.init.survey.outline import Outline, Place
from tuner.init.survey.tokens import words_of
from tuner.records.build import CompileFailure, Program, Toolchain
from tuner.system.errors import InputError

DEADLINE_S = 600
PROBE = "tuner_kernel"
"""A variable whose type, in the debug information, is a pointer to the kernel."""
_LINE_MARK = re.compile(r'# (\d+) "(.*)"([ \d]*)')


@dataclass(frozen=True)
class Preprocessed:
    outline: Outline
    macros: dict[str, tuple[str, Place]]
    """Those without arguments that the project's files define."""
    tested: list[str]
    """The names that an #if took as 0, since nothing defines them."""
    included: dict[Place, str]
    """The project's header that each #include brought in."""


@dataclass
class Compiler:
    language: str
    toolchain: Toolchain
    path: Path
    text: bytes
    scratch: Path
    include: list[Path]
    flags: list[str]
    arch: str
    stand_ins: list[str] = field(default_factory=list)
    """Headers that were not found, and that the preprocessor takes as empty."""

    @property
    def on_gpu(self) -> bool:
        return self.language != "host"

    def preprocess(self, macros: Mapping[str, str]) -> Preprocessed:
        empty = self.scratch / "a/b/c/d"  # Deep enough for the `../` in a header's name.
        for name in self.stand_ins:
            if (header := (empty / name).resolve()).is_relative_to(self.scratch.resolve()):
                header.parent.mkdir(parents=True, exist_ok=True)
                header.touch()
        empty.mkdir(parents=True, exist_ok=True)
        options = ["-Xcompiler", "-dD,-Wundef"] if self.on_gpu else ["-dD", "-Wundef"]
        output, log = self._run(macros, "", "-E", *options, f"-I{empty}")
        return self._read(output.decode(errors="replace"), log)

    def ptx(self, macros: Mapping[str, str], function: str | None) -> str:
        """With the file's own instances of its templates, and `function` as the value of PROBE."""
        probe = f"__device__ void* {PROBE} = (void*)&{function};" if function else ""
        return self._run(macros, probe, "-ptx")[0].decode(errors="replace")

    def with_debug_information(
        self, macros: Mapping[str, str], function: str, *, instantiated: bool
    ) -> bytes:
        probe = f"decltype(&{function}) {PROBE}"
        if not self.on_gpu:
            return self._run(macros, f"{probe} = &{function};", "-g", "-shared", "-fPIC")[0]
        instance = f"void* {PROBE}_instance = (void*)&{function};" * instantiated
        return self._run(macros, f"__device__ {probe}; {instance}", "-cubin", "-G")[0]

    def _run(self, macros: Mapping[str, str], probe: str, *options: str) -> tuple[bytes, str]:
        include, flags = tuple(self.include), tuple(self.flags)
        program = Program(self.language, self.path, self.text, include, flags, tuple(macros.items()), (), "")
        counts = constants(program, read_source(self.path, include, flags, self.text)).encode()
        (unit := self.scratch / "unit.cu").write_bytes(counts + unit_of(program, probe))
        target = ["-x", "c++"]
        if self.on_gpu:
            has_arch = any(re.match("--?(arch|gpu-arch|gencode|generate-code)", flag) for flag in flags)
            target = [f"-arch={self.arch}"] * (not has_arch) + ["--enable-tile"] * (self.language == "tile")
        output = self.scratch / "answer"
        command = [
            self.toolchain.compiler,
            *target,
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

    def _read(self, output: str, log: str) -> Preprocessed:
        words: list[str] = []
        where: list[Place] = []
        macros, included, own = {}, {}, {self.path.name: True}
        foreign = [folder.resolve() for folder in (*map(Path, self.toolchain.include), self.scratch)]
        file, line = "", 0
        for text in output.split("\n"):
            if mark := _LINE_MARK.fullmatch(text):
                name, flags = re.sub(r"\\(.)", r"\1", mark[2]), mark[3].split()
                if name not in own:
                    path = (self.path.parent / name).resolve()
                    own[name] = (
                        path.is_file() and "3" not in flags and not any(map(path.is_relative_to, foreign))
                    )
                if "1" in flags and own.get(file) and own[name]:
                    included[file, line] = name
                file, line = name, int(mark[1])
                continue
            if own.get(file):
                found = [] if text.startswith("#") else words_of(text)
                if definition := re.match(r"#define (\w+) (.*)", text):
                    macros[definition[1]] = definition[2].strip(), (file, line)
                elif text.startswith("#pragma unroll"):
                    found = ["#unroll", *words_of(text)[3:], ";"]
                words += found
                where += [(file, line)] * len(found)
            line += 1
        warned = re.findall(r"""^(.+?):\d+:\d+: warning: ["'](\w+)["'] is not defined""", log, re.MULTILINE)
        tested = list(dict.fromkeys(name for file, name in warned if own.get(file)))
        return Preprocessed(Outline(words, where), macros, tested, included)
