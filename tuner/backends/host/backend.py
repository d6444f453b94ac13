"""C++ for the CPU, built into a shared library."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.base import Backend
from tuner.backends.cxx.building import build_cxx
from tuner.backends.cxx.source import CxxSource, read_source
from tuner.backends.cxx.toolchains import host_toolchain
from tuner.backends.cxx.unit import options_of, run_compiler
from tuner.backends.host.runtime import HostRuntime
from tuner.records.build import Build, Function, Program, Toolchain
from tuner.records.hardware import Hardware

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection

# Exports the kernel under a fixed name, with a letter and a size for each of its parameters.
_EXPORTS = """
template <class tuner_T> struct tuner_kind { static constexpr char letter = 'i'; };
template <class tuner_T> struct tuner_kind<tuner_T*> { static constexpr char letter = 'p'; };
template <class tuner_T> struct tuner_kind<tuner_T* __restrict__> : tuner_kind<tuner_T*> {};
template <> struct tuner_kind<float> { static constexpr char letter = 'f'; };
template <> struct tuner_kind<double> : tuner_kind<float> {};
template <class tuner_R, class... tuner_A>
static const unsigned char* tuner_describe(tuner_R (*)(tuner_A...)) {
  static const unsigned char text[] = {
      sizeof...(tuner_A), tuner_kind<tuner_A>::letter..., sizeof(tuner_A)...};
  return text;
}
extern "C" void* tuner_function() { return (void*)&KERNEL; }
extern "C" const unsigned char* tuner_signature() { return tuner_describe(&KERNEL); }
"""


class Host(Backend):
    """C++ for the CPU, built as a shared library."""

    name = "host"
    on_gpu = False

    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> CxxSource:
        return read_source(path, include, flags)

    def source_from(self, path: Path, files: dict[Path, bytes]) -> CxxSource:
        return CxxSource(path, (), files)

    def launch_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        return ("a host kernel has no launch",) if section.model_fields_set else None

    def find_toolchain(self, compiler: str) -> Toolchain:
        return host_toolchain()

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        (function,) = program.functions
        command = [toolchain.compiler, "-O2", "-shared", "-fPIC", "-Wl,--no-undefined", "-x", "c++", "-"]

        def compile_unit(program: Program, unit: bytes) -> Build:
            image, log = run_compiler([*command, *options_of(program)], toolchain, scratch, unit)
            return Build(image, (Function(function),), log)

        return build_cxx(program, _EXPORTS.replace("KERNEL", function), scratch, compile_unit)

    def open_runtime(
        self, gpu: int | None, hardware: Hardware, helpers: Build | None, scratch: Path
    ) -> HostRuntime:
        return HostRuntime(scratch)
