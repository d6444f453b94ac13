"""The base of every language that ends in a cubin and a list of launches."""

from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.base import Backend
from tuner.backends.gpu.driver import start_driver
from tuner.backends.runtime import Runtime
from tuner.records.build import Build, Program
from tuner.records.hardware import Hardware
from tuner.system.digest import digest

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection


def check_program() -> Program:
    """The kernels with which a runtime looks at arrays."""
    path = Path(__file__).with_name("check.cu")
    text = path.read_bytes()
    return Program("cuda", path, text, (), (), (), ("sweep",), digest(text))


class GpuBackend(Backend):
    """Its toolchain must also build check.cu, which is CUDA C++."""

    on_gpu = True

    def launch_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        if section.zero:
            return None
        return ("this is missing", "grid") if section.grid is None else self.block_fault(section)

    def block_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        return ("this is missing", "block") if section.block is None else None

    def helper_program(self) -> Program:
        return check_program()

    def open_runtime(
        self, gpu: int | None, hardware: Hardware, helpers: Build | None, scratch: Path
    ) -> Runtime:
        from tuner.backends.gpu.runtime import GpuRuntime

        assert gpu is not None and helpers
        start_driver()
        return GpuRuntime(gpu, hardware, helpers)
