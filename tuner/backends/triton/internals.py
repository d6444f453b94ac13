"""Every private name of Triton's that the tuner uses. `versions.py` says which releases have them.

To take on a new release, make tests/triton_autotune and tests/backends/test_triton.py pass with it.
"""

import copy
import functools
import inspect
import re
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError, make_backend
from triton.runtime import cache
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.errors import PTXASError
from triton.runtime.jit import JITCallable, JITFunction, KernelInterface

__all__ = [
    "Autotuner",
    "CompilationError",
    "GPUTarget",
    "Heuristics",
    "JITCallable",
    "JITFunction",
    "PTXASError",
]

TRITONS_RUN = Autotuner.run
_TRITONS_BENCH = Autotuner._bench

_OF_THE_PROCESS = {
    *("__globals__", "_hash_lock", "hash", "used_global_vals", "device_caches", "kernel"),
    *("pre_run_hooks", "launch_metadata", "compile", "CompiledKernel", "ASTSource", "run"),
}
"""Attributes of a JIT function that a compiler does without, or makes again."""


# Kernels and their sources


def layers_of(kernel: Any) -> list[Any]:
    """The heuristics under an autotuner, outermost first, and last what they wrap."""
    return [kernel, *layers_of(kernel.fn)] if isinstance(kernel, Heuristics) else [kernel]


def source_class(function: Any) -> Any:
    if not function.is_gluon():
        return ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


def visible_names(function: Any) -> Mapping[str, Any]:
    """The globals and nonlocals of a JIT function."""
    return function.get_capture_scope()


def portable_state(function: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(function).items() if name not in _OF_THE_PROCESS}


def set_portable_state(function: Any, state: dict[str, Any]) -> None:
    vars(function).update(state, __globals__=state["fn"].__globals__, hash=None, used_global_vals={})
    function._hash_lock = threading.RLock()
    function.launch_metadata = None


def reduced_for_launching(function: Any) -> tuple[Any, ...]:
    """For pickle: the JIT function as it was before its first launch."""
    # Only its source names some globals, such as those of annotations.
    words = set(re.findall(r"\w+", function.src))
    names = {name: value for name, value in function.__globals__.items() if name in words}
    names = {name: value for name, value in names.items() if isinstance(value, ModuleType | tl.constexpr)}
    return (
        object.__new__,
        (type(function),),
        (portable_state(function), names),
        None,
        None,
        _set_launchable_state,
    )


def _set_launchable_state(function: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, names = state
    set_portable_state(function, attributes)
    function.__globals__.update(names)
    if isinstance(function, JITFunction):
        function.device_caches = defaultdict(function.create_binder)
        function.kernel = None
        function.pre_run_hooks = []


def written_by_user(thing: Any) -> Any:
    """What stands inside one of Triton's wrappers."""
    if isinstance(thing, Autotuner):
        return [thing.fn, [config.all_kwargs() for config in thing.configs], thing.keys]
    if isinstance(thing, Heuristics):
        return [thing.fn, thing.values]
    if isinstance(thing, tl.constexpr):
        return written_by_user(thing.value)
    return thing.fn if isinstance(thing, JITCallable | KernelInterface) else thing


def members_of_aggregate(kind: type) -> Sequence[Any] | None:
    """None for a class that is none of Triton's aggregates."""
    return getattr(kind, "hash_attrs", None)


# Calls


@dataclass(frozen=True)
class Captured:
    """What Triton would compile and launch for one call."""

    source: Any
    """Triton's `ASTSource`: the kernel, and how it is specialised."""
    target: Any
    options: dict[str, Any]
    grid: tuple[int, int, int]
    arguments: dict[str, tuple[Any, Any]]
    """Triton's type and the value, for each parameter of the kernel."""

    @property
    def key(self) -> tuple[str, ...]:
        """Equal for calls that get the same binary from one installation."""
        return self.source.hash(), repr(self.options), repr(sorted(get_cache_invalidating_env_vars().items()))


class Recorder:
    """Runs Triton's own launcher on a copy of a kernel, with itself as compiler and as compiled kernel."""

    function = None
    packed_metadata = None

    def __init__(self, kernel: Any) -> None:
        *heuristics, self._original = layers_of(kernel)
        twin = copy.copy(self._original)
        vars(twin).pop("run", None)  # A profiler's wrapper there would launch the original.
        twin.device_caches = defaultdict(twin.create_binder)
        twin._do_compile = self._compile
        twin.pre_run_hooks = []
        self._twin = twin
        self._outermost = twin
        for layer in map(copy.copy, reversed(heuristics)):
            layer.fn = self._outermost
            self._outermost = layer
        self._captured: list[Captured] = []

    def capture(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Captured:
        """Runs the heuristics and the grid's function, and neither compiles nor launches."""
        self._outermost.run(*arguments, **keywords)
        return self._captured.pop()  # The recorder is part of a cycle, which must not hold the tensors.

    def _compile(
        self,
        key: str,
        signature: Any,
        device: int,
        constants: Any,
        options: Any,
        attributes: Any,
        warmup: bool,
    ) -> "Recorder":
        self._source = self._twin.ASTSource(self._original, signature, constants, attributes)
        self._target = self._twin.device_caches[device][2]
        self._options = vars(options)
        return self

    def launch_metadata(self, *_: Any) -> None:
        return None

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        types = self._source.signature
        values = rest[len(rest) - len(types) :]
        arguments = {name: (kind, value) for (name, kind), value in zip(types.items(), values, strict=True)}
        grid = int(x), int(y), int(z)
        self._captured.append(Captured(self._source, self._target, self._options, grid, arguments))


def targets_cuda() -> bool:
    return triton.runtime.driver.active.get_current_target().backend == "cuda"


def interprets() -> bool:
    return triton.knobs.runtime.interpret


def prepare_driver() -> None:
    """Has Triton make its helpers for the CUDA driver, which takes a C compiler once for each cache."""
    from triton.backends.nvidia.driver import CudaUtils

    CudaUtils()


def prepare_launcher(source: Any) -> None:
    """Has Triton make the launcher of a kernel without descriptors. Up to 3.6 that runs a C compiler, whose
    result is cached and depends on the signature alone."""
    unused = ["launch_cooperative_grid", "launch_pdl"]
    unused += [f"{kind}_scratch_{what}" for kind in ("global", "profile") for what in ("size", "align")]
    triton.runtime.driver.active.launcher_cls(source, SimpleNamespace(**dict.fromkeys(unused, 0)))


def tensor_map_type(element_type: int) -> int:
    """The driver's number for the element type of one of a build's descriptors."""
    from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

    return TMA_DTYPE_DEVICE_TO_HOST[element_type]


def decomposed(descriptor: Any) -> list[Any]:
    """The arguments that stand for a tensor descriptor on a GPU without tensor maps."""
    from triton.backends.nvidia import driver

    if hasattr(driver, "decompose_descriptor"):
        return driver.decompose_descriptor(descriptor)
    return driver.make_tensordesc_arg(descriptor, None)


# The autotuner


def in_progress(autotuner: Any, positional: Sequence[Any]) -> Any:
    """A copy of the autotuner in the state in which Triton prunes and times. It shares the winners."""
    twin = copy.copy(autotuner)
    twin.nargs = dict(zip(twin.arg_names, positional, strict=False))
    return twin


def given_timer(autotuner: Any) -> Any:
    """What `do_bench=`, `warmup=`, `rep=` or `use_cuda_graph=` have made the timer, or None."""
    return autotuner._do_bench


def own_bench(autotuner: Any) -> Any:
    """The method by which a library times its configurations in a way of its own, or None."""
    method = getattr(autotuner._bench, "__func__", autotuner._bench)
    return None if method is _TRITONS_BENCH else method


def bench(autotuner: Any, config: Any, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return in_progress(autotuner, positional)._bench(*positional, config=config, **keywords)


def has_own_hooks(autotuner: Any) -> tuple[bool, bool]:
    """Whether the user gave a `pre_hook`, and a `post_hook`. Triton makes its own from `restore_value`."""
    return autotuner.user_defined_pre_hook, autotuner.user_defined_post_hook


@functools.cache
def times_a_single_survivor() -> bool:
    """Whether Triton times a configuration that pruning has left alone, and so zeroes `reset_to_zero`."""
    return "len(pruned_configs) == 1" not in inspect.getsource(TRITONS_RUN)


def prints_winners() -> bool:
    return triton.knobs.autotuning.print


# Builds


def installation_key() -> str:
    """The part of Triton's cache keys that stands for its own files. Hashing those takes half a second."""
    return cache.triton_key()


def adopt_installation_key(key: str) -> None:
    """Spares this process the hashing, where another has done it."""
    cache.triton_key = lambda: key


@dataclass(frozen=True)
class Operation:
    """One of Triton's IR. Values, blocks and regions are known by numbers."""

    name: str
    operands: list[int]
    results: list[int]
    regions: list[int]
    region: int
    """The one that it lies in."""
    block_arguments: list[int]
    """Those of the block that it lies in."""


def operations_of(compiled: Any) -> tuple[list[Operation], list[int]] | None:
    """Those of a compiled kernel, inner ones first, and its parameters. None if Triton has kept no IR."""
    paths = [path for name, path in compiled.metadata_group.items() if name.endswith(".ttir")]
    if not paths:
        return None
    context = ir.context()
    ir.load_dialects(context)
    make_backend(compiled.metadata.target).load_dialects(context)
    module = ir.parse_mlir_module(paths[0], context)
    module.context = context
    operations = []
    arguments_of: dict[int, list[int]] = {}

    def note(operation: Any) -> None:
        block = operation.get_block()
        if block is None:
            return
        if block.id() not in arguments_of:
            arguments_of[block.id()] = [block.get_argument(i).id() for i in range(block.get_num_arguments())]
        operands = [operation.get_operand(i).id() for i in range(operation.get_num_operands())]
        results = [operation.get_result(i).id() for i in range(operation.get_num_results())]
        regions = [operation.get_region(i).id() for i in range(operation.get_num_regions())]
        place = block.get_parent().id(), arguments_of[block.id()]
        operations.append(Operation(operation.get_name(), operands, results, regions, *place))

    module.walk(note)
    kernel = module.get_function(compiled.metadata.name)
    return operations, [kernel.args(i).id() for i in range(kernel.get_num_args())]
