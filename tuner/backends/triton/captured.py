"""The language of a call that the drop-in has captured. It is built into Triton's own cache, where the
program then finds the winner, and launched as any other cubin is."""

import os
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.backends.gpu import launching
from tuner.backends.gpu.cubin import read_functions
from tuner.backends.runtime import Runtime
from tuner.backends.triton.backend import Triton
from tuner.backends.triton.errors import reason_of
from tuner.records.build import Build, CompileFailure, Program, Toolchain
from tuner.records.changes import Access
from tuner.records.hardware import Hardware

DID_NOT_TRAVEL = "the kernel did not reach the compiler as it was sent"


@dataclass(frozen=True)
class Order:
    """A captured call on its way to a build worker."""

    packed: bytes
    """Its source, target and options."""
    source_hash: str
    installation_key: str
    environment: dict[str, str]


@dataclass(frozen=True)
class CallBuild(Build):
    """A cubin, with what Triton says of it."""

    metadata: dict[str, Any] = field(default_factory=dict)
    access: Access[int] = field(default_factory=lambda: Access(frozenset(), frozenset()))
    """By the positions of the cubin's parameters."""


class CapturedCalls(Triton):
    """Its programs hold a pickled `Order`."""

    name = "triton call"

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        from tuner.backends.triton.internals import adopt_installation_key

        order: Order = pickle.loads(program.text)
        for name in os.environ.keys() - order.environment.keys():
            del os.environ[name]
        os.environ.update(order.environment)
        adopt_installation_key(order.installation_key)
        try:
            source, target, options = pickle.loads(order.packed)
            is_whole = source.hash() == order.source_hash
        except Exception:  # noqa: BLE001
            is_whole = False
        return compile_source(source, target, options) if is_whole else Build(error=DID_NOT_TRAVEL)

    def open_runtime(
        self, gpu: int | None, hardware: Hardware, helpers: Build | None, scratch: Path
    ) -> Runtime:
        from tuner.backends.gpu.shared import SharedRuntime

        assert gpu is not None and helpers
        launching.library()  # It starts the driver, which may be as old as PyTorch allows.
        return SharedRuntime(gpu, hardware, helpers)


def compile_source(source: Any, target: Any, options: dict[str, Any], with_access: bool = True) -> Build:
    """Without access, it is quick for what Triton has cached, and the build cannot be launched."""
    import triton

    from tuner.backends.triton.access import access_of, with_arithmetic
    from tuner.backends.triton.internals import operations_of

    try:
        compiled = triton.compile(source, target=target, options=options)
    except Exception as error:  # noqa: BLE001
        reason = reason_of(error) or type(error).__name__
        return Build(error=reason[:300], log=str(error), repeatable=CompileFailure(str(error)).repeatable)
    cubin = compiled.asm["cubin"]
    metadata = compiled.metadata._asdict() | {"target": None}
    if not with_access:
        return CallBuild(cubin, metadata=metadata)
    (function,) = read_functions(cubin, [compiled.metadata.name])
    # Triton can be told to keep neither its IR nor the PTX. The worst is then assumed.
    everything = frozenset(range(len(function.parameter_bytes)))
    access = Access(everything, everything, everything, everything)
    described = operations_of(compiled)
    if described:
        pointers = _pointers_in(compiled.asm["ttir"], compiled.metadata.name)
        access = access_of(*described, pointers)
    access = with_arithmetic(access, compiled.asm.get("ptx", ".bf16 cvt.s8.f32"))
    return CallBuild(cubin, (function,), metadata=metadata, access=access)


def _pointers_in(ttir: str, kernel: str) -> set[int]:
    """The positions of the kernel's pointers and descriptors."""
    signature = ttir[ttir.index(f"tt.func public @{kernel}") :].partition("\n")[0]
    types = re.findall(r"%[^\s:]+: (\S+)", signature)
    return {position for position, kind in enumerate(types) if kind.startswith("!")}
