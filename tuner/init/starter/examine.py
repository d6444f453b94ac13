"""Gets a file as far as compiling, with one of its kernels chosen, and keeps what the compiler says."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tuner.backends.cxx.source import read_source
from tuner.backends.cxx.toolchains import cuda_toolchain, host_toolchain
from tuner.backends.cxx.toolkits import LIBRARIES
from tuner.init.draft import Draft
from tuner.init.starter import names
from tuner.init.starter.choice import chosen_kernel, is_overloaded, kernels_in
from tuner.init.starter.macros import Macros
from tuner.init.starter.template import Template
from tuner.init.survey.compiler import Compiler, Preprocessed
from tuner.init.survey.debug_types import demangled, read_types
from tuner.init.survey.host_code import HostCode
from tuner.init.survey.lifting import lifted
from tuner.init.survey.outline import Place
from tuner.init.survey.ptx import Entry, entries
from tuner.records.build import CompileFailure
from tuner.system.errors import InputError

MAX_ATTEMPTS, MAX_GUARDS = 40, 8
_Answer = TypeVar("_Answer")
_MISSING = re.compile(r"fatal error: '?([^:'\n]+)(?:: No such file|' file not found)")
_UNDEFINED = re.compile(
    r"""identifier "(\w+)" is undefined|"""
    r"""'(\w+)' (?:was not declared|does not name|has not been)|undeclared identifier '(\w+)'"""
)
_TESTED = re.compile(r"#\s*if(?:def\s|\s+defined\W)\s*([A-Za-z]\w*)")
_NOT_IN_STD = re.compile(r'namespace "std" has no member "(\w+)"')
_STANDARD_HEADERS = {
    r"mem\w+": "cstring", "numeric_limits": "limits", r"min|max|clamp|swap": "algorithm",
    r"(is_|enable_if|conditional|remove_|decay)\w*": "type_traits", r"u?int\d+_t": "cstdint", ".*": "cmath",
}  # fmt: skip
_HEADERS = {
    r"(__)?half2?": "cuda_fp16.h", r"(__)?nv_bfloat162?": "cuda_bf16.h", r"__nv_fp8_\w+": "cuda_fp8.h",
    r"u?int\d+_t": "stdint.h", r"(FLT|DBL)_\w+": "float.h", "size_t": "stddef.h",
    r"cu(Float|Double)?Complex": "cuComplex.h",
}  # fmt: skip
_LIBRARY_TYPES = {"cufftComplex": "float2", "cufftDoubleComplex": "double2", "cufftDoubleReal": "double"}
_NEARBY = (".", "include", "includes", "inc", "src", "common", "Common", "common/inc")


class Examined:
    def __init__(
        self,
        path: Path,
        wanted: str | None,
        include: Sequence[Path],
        flags: Sequence[str],
        draft: Draft,
        scratch: Path,
        freed: Mapping[str, tuple[int, Place]],
    ) -> None:
        """`freed` has the macros whose #define is left out, with their values and places."""
        self.source, self._draft = read_source(path, include, flags), draft
        code = self.source.code
        language = (
            "tile" if "__tile_global__" in code else "cuda" if re.search(r"__global__|<<<", code) else "host"
        )
        toolchain = host_toolchain() if language == "host" else cuda_toolchain("nvcc")
        arch = "sm_90a" if re.search(r"\bwgmma\.|\bsetmaxnreg\b", code) else "sm_90"
        flags = [*flags, *["-arch=sm_90a"] * (arch == "sm_90a" and not any("arch" in flag for flag in flags))]
        self.compiler = Compiler(
            language, toolchain, path, self.source.files[path], scratch, [*include], flags, arch
        )
        self.is_lifted = False
        self.macros = Macros()
        lines = self.compiler.text.split(b"\n")
        for name, (value, (_, line)) in freed.items():
            self.macros.supply(name, value)
            lines[line - 1] = f"// The spec sets {name}.".encode()
        self.compiler.text = b"\n".join(lines)
        self.words: set[str] = set()
        """Those of the kernel and of all that it uses."""
        self._file = self._preprocessed(wanted)
        self.source = read_source(path, self.compiler.include, flags, self.compiler.text)
        self.kernel = chosen_kernel(self._file, path, wanted, on_gpu=self.compiler.on_gpu)
        if self.kernel.is_kernel and "global" in self.kernel.attributes:
            self.compiler.language = "cuda"
        marked = self.macros.mark(self.compiler, self._file, self.source)
        same = f"{self.kernel.name}:{self.kernel.first[1]}"
        marked_kernel = chosen_kernel(marked, path, same, on_gpu=self.compiler.on_gpu)
        self.host = HostCode(marked.outline, self.macros.marks)
        self.launch = self.host.launch_of(marked_kernel) if self.compiler.on_gpu else None
        self.marked_kernel = marked_kernel
        self.template = Template(marked_kernel, self.host, self.launch, self.first_value)
        self.words = {
            word for d in marked.outline.used_by(marked_kernel, self.template.words) for word in d.words
        }
        self.macros.find_switches(self.compiler, marked, marked_kernel, self.source)
        if self.compiler.stand_ins:
            self._lift(f"no folder of --include has {' or '.join(self.compiler.stand_ins)}")
        elif is_overloaded(self._file, self.kernel):
            self._lift("a spec cannot tell it from its overloads")
        self._compile()

    def first_value(self, name: str) -> int:
        words = self.kernel.words
        is_flat = not any(words[at : at + 3] == ["threadIdx", ".", "y"] for at in range(len(words)))
        return names.first_value(name, is_flat=is_flat)

    def _compile(self) -> None:
        compiler, macros = self.compiler, self.macros

        def function() -> str:
            return self.template.instance(macros.values)

        is_used = sum(self.kernel.names[0] in d.words for d in self._file.outline.declarations) > 1
        if self.template.is_open and is_used and compiler.language == "cuda" and not self.is_lifted:
            self.template.adopt(
                map(demangled, entries(self._persist(lambda: compiler.ptx(macros.given(), None))))
            )
        self.entry = None
        if compiler.language == "cuda":
            self.entry = Entry(self._persist(lambda: compiler.ptx(macros.given(), function())))

        def describe(*, instantiated: bool) -> None:
            image = self._persist(
                lambda: compiler.with_debug_information(macros.given(), function(), instantiated=instantiated)
            )
            self.types, self.variables = read_types(image)

        # The PTX has already shown that a CUDA C++ template can be instantiated, and that takes long.
        describe(instantiated=not self.entry)
        if not all(kind.nbytes for kind in self.types):  # A struct that only the kernel's code completes.
            describe(instantiated=True)

    def _preprocessed(self, wanted: str | None) -> Preprocessed:
        """If the kernel stands under an #ifdef that its build would meet, with that macro defined."""
        compiler = self.compiler

        def ask() -> Preprocessed:
            return compiler.preprocess(self.macros.given())

        file, text = self._persist(ask), compiler.text.decode("latin-1")
        if not compiler.on_gpu or kernels_in(file, wanted, on_gpu=True):
            return file
        for name in list(dict.fromkeys(_TESTED.findall(text.rpartition("__global__")[0])))[:MAX_GUARDS]:
            compiler.flags.append(f"-D{name}")
            with suppress(InputError):
                if kernels_in(other := self._persist(ask), wanted, on_gpu=True):
                    self._draft.note(f"the kernel exists only with -D{name}, which is among the flags")
                    return other
            compiler.flags.pop()
        return file

    def _persist(self, ask: Callable[[], _Answer]) -> _Answer:
        """Asks again for as long as a failure has a remedy."""
        for _ in range(MAX_ATTEMPTS):
            try:
                return ask()
            except CompileFailure as failure:
                last = failure
                if not self._remedy(failure):
                    break
        missing = ", ".join(self.compiler.stand_ins[:5])
        hint = f"\nNot found: {missing}. --include names a folder of headers." * bool(missing)
        if extras := sorted(
            {found[0] for name in self.compiler.stand_ins if (found := re.match(LIBRARIES, name))}
        ):
            hint += f"\nFor CUDA's own: pip install 'cuda-toolkit[{','.join(extras)}]'"
        if re.search(r"\btexture\s*<", self.source.code):
            hint += "\nIt has a texture reference, `texture<…>`. Since CUDA 12, only texture objects compile."
        errors = [line[:300] for line in last.log.splitlines() if re.search(r"\b(error|fatal)\b.*:", line)]
        raise InputError(
            f"{self.source.path} does not compile:\n" + "\n".join(errors[:5] or [str(last)]) + hint
        )

    def _remedy(self, failure: CompileFailure) -> bool:
        compiler, code = self.compiler, self.source.code
        if (missing := _MISSING.search(failure.log)) and not self.is_lifted:
            return self._find_header(missing[1])
        if "#error" in failure.log:
            required = re.findall(r"#\s*if(?:ndef\s|\s*!\s*defined\W)\s*(\w+).*\s*#\s*error", code)
            return any([self._supply(name) for name in required if names.is_tunable(name)])  # noqa: C419
        if compiler.stand_ins and (members := _NOT_IN_STD.findall(failure.log)):
            headers = {_header_of(member, _STANDARD_HEADERS) for member in members}
            if lacking := sorted({f"--pre-include={header}" for header in headers} - {*compiler.flags}):
                compiler.flags += lacking
                return True
        undefined = dict.fromkeys("".join(found) for found in _UNDEFINED.findall(failure.log))
        if any([self._supply(name) for name in undefined if name in self.words]):  # noqa: C419
            return True
        if self.words and not self.is_lifted and compiler.on_gpu:
            self._lift(f"the rest of the file does not compile here: {failure}")
            return True
        return False

    def _find_header(self, name: str) -> bool:
        compiler = self.compiler
        if name in compiler.stand_ins:
            return False
        for parent in compiler.path.parents[:4]:
            for folder in ((parent / below).resolve() for below in _NEARBY):
                if (folder / name).is_file() and folder not in compiler.include:
                    compiler.include.append(folder)
                    return True
            if (parent / ".git").exists():
                break
        compiler.stand_ins.append(name)
        return True

    def _supply(self, name: str) -> bool:
        """For a name that the file expects from its build, or from a header that its includer has."""
        code, flags = self.source.code, self.compiler.flags
        if header := _header_of(name, _HEADERS):
            flag = f"--pre-include={header}" if self.compiler.on_gpu else f"-include{header}"
        elif re.search(
            rf"[(,;{{]\s*(const\s+)?{name}(\s*\*\s*(const|__restrict)|[ \t]+\w+\s*[,;=)\[])", code
        ) or any(name in parameter.kind for parameter in (self.words and self.kernel.parameters) or []):
            flag = f"-D{name}={_LIBRARY_TYPES.get(name, 'float')}"
        elif name in self.macros.supplied or re.search(rf"\b{name}[ \t]*(\(|::|\.|->|\[)", code):
            return False
        else:
            self.macros.supply(
                name, self.first_value(name) if self.words else names.first_value(name, is_flat=True)
            )
            return True
        if flag in flags:
            return False
        flags.append(flag)
        return True

    def _lift(self, reason: str) -> None:
        self.compiler.text = lifted(self.compiler, self._file, self.kernel, self.template.words)
        self.is_lifted = True
        self._draft.note(f"the spec tunes a copy of the kernel and what it uses, since {reason}")


def _header_of(name: str, headers: Mapping[str, str]) -> str | None:
    return next((header for pattern, header in headers.items() if re.fullmatch(pattern, name)), None)
