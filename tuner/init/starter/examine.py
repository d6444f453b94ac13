"""Gets a file as far as compiling, with one of its kernels chosen, and keeps what the compiler says."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tuner.backends.cxx.source import CxxSource, read_source
from tuner.backends.cxx.symbols import demangled
from tuner.backends.cxx.toolchains import cuda_toolchain, host_toolchain
from tuner.init.draft import Draft
from tuner.init.starter import compile_errors, names
from tuner.init.starter.choice import chosen_kernel, is_overloaded, kernels_in
from tuner.init.starter.macros import FixedMacro, Macros
from tuner.init.starter.template import KernelTemplate
from tuner.init.survey.compiler import Preprocessed, ProbeCompiler
from tuner.init.survey.debug_types import CType, DeviceVariable, read_types
from tuner.init.survey.host_code import HostCode
from tuner.init.survey.kernel_copy import kernel_copy
from tuner.init.survey.launches import find_launch
from tuner.init.survey.ptx import PtxKernel, kernel_symbols
from tuner.init.survey.tokens import occurrences
from tuner.records.build import CompileFailure
from tuner.system.errors import InputError

MAX_ATTEMPTS = 40
MAX_GUARDS = 8
_Result = TypeVar("_Result")
_IFDEF = re.compile(r"#\s*if(?:def\s|\s+defined\W)\s*([A-Za-z]\w*)")
_LIBRARY_TYPES = {"cufftComplex": "float2", "cufftDoubleComplex": "double2", "cufftDoubleReal": "double"}
_HEADER_FOLDERS = (".", "include", "includes", "inc", "src", "common", "Common", "common/inc")


class ExaminedKernel:
    """One kernel of a source file, and all that the compiler tells about it.

    Where the file does not compile as it is, this adds the folders, flags and macros that it seems to lack,
    and failing that compiles a copy with only the kernel in it.
    """

    def __init__(
        self,
        path: Path,
        wanted: str | None,
        include: Sequence[Path],
        flags: Sequence[str],
        draft: Draft,
        scratch: Path,
        removed_defines: Mapping[str, FixedMacro],
    ) -> None:
        """`removed_defines` has the macros whose #define is taken out, so that the spec can set them."""
        self._draft = draft
        self.source = read_source(path, include, flags)
        self.compiler = _compiler_for(self.source, path, include, flags, scratch)
        self.is_copy = False
        """Whether the compiler's text has been cut down to the kernel and what it uses."""
        self.macros = Macros()
        self.used_tokens: set[str] = set()
        """The tokens of the kernel and of all that it uses. Empty until the kernel has been chosen."""
        self._remove_defines(removed_defines)

        compiler = self.compiler
        self._file = self._preprocess(wanted)
        self.source = read_source(path, compiler.include, compiler.flags, compiler.text)
        self.kernel = chosen_kernel(self._file, path, wanted, on_gpu=compiler.on_gpu)
        if "global" in self.kernel.attributes:  # The file may have Tile kernels too.
            compiler.language = "cuda"

        self.macros.classify(self._file, self.source)
        marked = self.macros.mark(compiler, self._file)
        name_and_line = f"{self.kernel.name}:{self.kernel.first.line}"
        self.marked_kernel = chosen_kernel(marked, path, name_and_line, on_gpu=compiler.on_gpu)
        """The kernel with marks for its macros' values; see `Macros.mark`."""
        self.host = HostCode(marked.outline, self.macros.marks)
        self.launch = find_launch(self.host, self.marked_kernel) if compiler.on_gpu else None
        self.template = KernelTemplate(self.marked_kernel, self.host, self.launch, self._guess_value)
        self.used_tokens = set(marked.outline.tokens_used_by(self.marked_kernel, self.template.tokens))
        self.macros.find_switches(compiler, marked, self.marked_kernel, self.source)

        if compiler.missing_headers:
            self._switch_to_copy(f"no folder of --include has {' or '.join(compiler.missing_headers)}")
        elif is_overloaded(self._file, self.kernel):
            self._switch_to_copy("a spec cannot tell it from its overloads")
        self.ptx = self._compile_to_ptx() if compiler.language == "cuda" else None
        self.argument_types, self.device_variables = self._read_types()

    def body_text(self) -> str:
        """The kernel's body with a space between every two tokens, for regular expressions to search."""
        return " ".join(self.marked_kernel.tokens[self.marked_kernel.body_start :])

    def used_text(self) -> str:
        """The kernel and all that it uses, spaced like `body_text`."""
        return " ".join(self.host.outline.tokens_used_by(self.marked_kernel))

    def _remove_defines(self, removed: Mapping[str, FixedMacro]) -> None:
        lines = self.compiler.text.split(b"\n")
        for name, macro in removed.items():
            self.macros.supply(name, macro.value)
            lines[macro.defined_at.line - 1] = f"// The spec sets {name}.".encode()
        self.compiler.text = b"\n".join(lines)

    def _guess_value(self, name: str) -> int:
        uses_y = next(occurrences(self.kernel.tokens, "threadIdx", ".", "y"), None) is not None
        return names.guess_value(name, is_1d_block=not uses_y)

    def _preprocess(self, wanted: str | None) -> Preprocessed:
        """Preprocesses the file. If an #ifdef hides the kernel, its macro is added to the flags."""
        compiler = self.compiler

        def preprocess() -> Preprocessed:
            return compiler.preprocess(self.macros.definitions())

        file = self._retry_with_fixes(preprocess)
        if not compiler.on_gpu or kernels_in(file, wanted, on_gpu=True):
            return file
        before_last_kernel = compiler.text.decode("latin-1").rpartition("__global__")[0]
        guards = list(dict.fromkeys(_IFDEF.findall(before_last_kernel)))
        for name in guards[:MAX_GUARDS]:
            compiler.flags.append(f"-D{name}")
            with suppress(InputError):
                with_guard = self._retry_with_fixes(preprocess)
                if kernels_in(with_guard, wanted, on_gpu=True):
                    self._draft.note(f"the kernel exists only with -D{name}, which is among the flags")
                    return with_guard
            compiler.flags.pop()
        return file

    def _compile_to_ptx(self) -> PtxKernel:
        compiler = self.compiler
        macros = self.macros
        mentions = [d for d in self._file.outline.declarations if self.kernel.names[0] in d.tokens]
        may_have_instances = len(mentions) > 1 and not self.is_copy
        if self.template.has_guesses and may_have_instances:
            file_ptx = self._retry_with_fixes(lambda: compiler.ptx(macros.definitions(), None))
            self.template.replace_guesses(map(demangled, kernel_symbols(file_ptx)))
        return PtxKernel(self._retry_with_fixes(lambda: compiler.ptx(macros.definitions(), self._instance())))

    def _read_types(self) -> tuple[list[CType], list[DeviceVariable]]:
        def read(*, instantiate: bool) -> tuple[list[CType], list[DeviceVariable]]:
            def build() -> bytes:
                definitions = self.macros.definitions()
                return self.compiler.debug_binary(definitions, self._instance(), instantiate=instantiate)

            return read_types(self._retry_with_fixes(build))

        # The PTX has already shown that a CUDA C++ template can be instantiated, and that takes long.
        types, variables = read(instantiate=not self.ptx)
        if all(ctype.nbytes for ctype in types):
            return types, variables
        return read(instantiate=True)  # Some struct is only completed by the kernel's code.

    def _instance(self) -> str:
        return self.template.instance(self.macros.values)

    def _retry_with_fixes(self, run_compiler: Callable[[], _Result]) -> _Result:
        """Runs the compiler again after each failure that `_fix` can do something about."""
        for _ in range(MAX_ATTEMPTS):
            try:
                return run_compiler()
            except CompileFailure as failure:
                last_failure = failure
                if not self._fix(failure):
                    break
        log = last_failure.log
        if self.is_copy:
            log = compile_errors.with_original_lines(log, self.compiler.text, self.source)
        raise compile_errors.does_not_compile(self.source, self.compiler.missing_headers, CompileFailure(log))

    def _fix(self, failure: CompileFailure) -> bool:
        """Changes the folders, flags, macros or text to get past a failure. False if nothing can help."""
        compiler = self.compiler
        header = compile_errors.missing_header(failure.log)
        if header and not self.is_copy:
            return self._find_header(header)
        if "#error" in failure.log:
            required = re.findall(
                r"#\s*if(?:ndef\s|\s*!\s*defined\W)\s*(\w+).*\s*#\s*error", self.source.code
            )
            return self._define_all(name for name in required if names.is_tunable(name))
        if compiler.missing_headers:  # They may have included the standard ones.
            flags = {f"--pre-include={name}" for name in compile_errors.missing_standard_headers(failure.log)}
            new_flags = sorted(flags - set(compiler.flags))
            if new_flags:
                compiler.flags += new_flags
                return True
        undefined = compile_errors.undefined_names(failure.log)
        if self._define_all(name for name in undefined if name in self.used_tokens):
            return True
        has_standard = any(re.match("--?std", flag) for flag in compiler.flags)
        if not has_standard and compile_errors.may_need_cxx17(failure.log):
            return self._add_flag("-std=c++17")  # As nvcc has by default. A spec's is C++20.
        if self.used_tokens and not self.is_copy and compiler.on_gpu:
            self._switch_to_copy(f"the rest of the file does not compile here: {failure}")
            return True
        return False

    def _find_header(self, name: str) -> bool:
        """Adds the nearby folder that has a header, or else has it taken as empty. False if it already is."""
        compiler = self.compiler
        if name in compiler.missing_headers:
            return False
        for parent in compiler.path.parents[:4]:
            for below in _HEADER_FOLDERS:
                folder = (parent / below).resolve()
                if (folder / name).is_file() and folder not in compiler.include:
                    compiler.include.append(folder)
                    return True
            if (parent / ".git").exists():
                break
        compiler.missing_headers.append(name)
        return True

    def _define_all(self, undefined: Iterable[str]) -> bool:
        """Tries to define every one of the names, and returns whether any was defined."""
        were_defined = [self._define(name) for name in undefined]
        return any(were_defined)

    def _define(self, name: str) -> bool:
        """Supplies a header, a type or a number for a name that the file leaves to its build or includer.

        Returns False if that was tried before, or if the name is used as a function, namespace or object.
        """
        header = compile_errors.header_declaring(name)
        if header:
            return self._add_flag(f"--pre-include={header}" if self.compiler.on_gpu else f"-include{header}")
        if self._is_used_as_type(name):
            return self._add_flag(f"-D{name}={_LIBRARY_TYPES.get(name, 'float')}")
        if name in self.macros.supplied or re.search(rf"\b{name}[ \t]*(\(|::|\.|->|\[)", self.source.code):
            return False
        value = self._guess_value(name) if self.used_tokens else names.guess_value(name, is_1d_block=True)
        self.macros.supply(name, value)
        return True

    def _is_used_as_type(self, name: str) -> bool:
        declaration = rf"[(,;{{]\s*(const\s+)?{name}(\s*\*\s*(const|__restrict)|[ \t]+\w+\s*[,;=)\[])"
        if re.search(declaration, self.source.code):
            return True
        if not self.used_tokens:  # No kernel has been chosen yet.
            return False
        return any(name in parameter.type_tokens for parameter in self.kernel.parameters or [])

    def _add_flag(self, flag: str) -> bool:
        if flag in self.compiler.flags:
            return False
        self.compiler.flags.append(flag)
        return True

    def _switch_to_copy(self, reason: str) -> None:
        self.compiler.text = kernel_copy(self.compiler, self._file, self.kernel, self.template.tokens)
        self.is_copy = True
        self._draft.note(f"the spec tunes a copy of the kernel and what it uses, since {reason}")


def _compiler_for(
    source: CxxSource, path: Path, include: Sequence[Path], flags: Sequence[str], scratch: Path
) -> ProbeCompiler:
    """The compiler for the language and the architecture that the source's text suggests."""
    if "__tile_global__" in source.code:
        language = "tile"
    elif re.search(r"__global__|<<<", source.code):
        language = "cuda"
    else:
        language = "host"
    toolchain = host_toolchain() if language == "host" else cuda_toolchain("nvcc")
    arch = "sm_90a" if re.search(r"\bwgmma\.|\bsetmaxnreg\b", source.code) else "sm_90"
    all_flags = list(flags)
    if arch == "sm_90a" and not any("arch" in flag for flag in flags):
        all_flags.append("-arch=sm_90a")
    return ProbeCompiler(
        language, toolchain, path, source.files[path], scratch, list(include), all_flags, arch
    )
