"""A baseline that is given as a Python callable. It is pickled to the measuring worker, and runs there on
views of the worker's arrays."""

import importlib
import inspect
import io
import keyword
import math
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tuner.backends.runtime import Launcher
from tuner.checking.foreign import Library, first_that_works, libraries_for, to_numpy
from tuner.problem.functions import NamedFunction, users_code
from tuner.problem.spec.kernel import Kernel
from tuner.records.buffers import Buffer
from tuner.system.digest import digest
from tuner.system.errors import InputError


@dataclass(frozen=True)
class GivenBaseline(NamedFunction):
    """A baseline that was passed as a callable, in a form that a worker can load."""

    pickled: bytes = field(repr=False)
    library: str
    on_gpu: bool
    variables: tuple[str, ...]

    def digest(self) -> str:
        return digest(self.pickled)

    def load(self) -> Callable[..., Launcher]:
        """Returns what a spec's baseline is: it takes the arguments, and returns what runs once."""

        def bind(tuner_buffers: Sequence[Buffer], **arguments: Any) -> Launcher:
            if self.library != "numpy":
                importlib.import_module(self.library)
            return (self._on_gpu if self.on_gpu else self._on_cpu)(tuner_buffers, arguments)

        names = [name for name in ("tuner_buffers", *self.variables) if not keyword.iskeyword(name)]
        asked = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        vars(bind)["__signature__"] = inspect.Signature(asked)
        return bind

    def _bound(self, buffers: Sequence[Buffer], arguments: Mapping[str, Any]) -> Callable[[], Any]:
        class Unpickler(pickle.Unpickler):
            """Reads what `Pickler` wrote."""

            def persistent_load(self, name: str) -> Any:
                return arguments[name]

        function = Unpickler(io.BytesIO(self.pickled)).load()
        inputs = [arguments[buffer.name] for buffer in buffers if buffer.role in ("input", "inout")]
        names = _names_for(function, arguments)
        if names is None:
            return lambda: function(*inputs)
        named = {name: arguments[name] for name in names}
        return lambda: function(**named)

    def _on_cpu(self, buffers: Sequence[Buffer], arguments: Mapping[str, Any]) -> Launcher:
        def attempt(library: Library) -> Launcher:
            call = self._bound(buffers, {name: library.convert(value) for name, value in arguments.items()})
            launch = call()
            if callable(launch):
                return launch

            def run() -> None:
                for name, values in _outputs(call(), buffers).items():
                    arguments[name][...] = to_numpy(values).reshape(arguments[name].shape)

            return run

        return first_that_works(libraries_for(attempt, Library(self.library)), attempt)

    def _on_gpu(self, buffers: Sequence[Buffer], arguments: Mapping[str, Any]) -> Launcher:
        from tuner.backends.gpu.binding import Bound

        views = _GpuViews(self.library, arguments["stream"])
        arrays = {buffer.name: views.of(buffer, arguments[buffer.name]) for buffer in buffers}
        scalars = {name: getattr(value, "tolist", lambda v=value: v)() for name, value in arguments.items()}
        call = self._bound(buffers, scalars | arrays)
        latest = list[Any]()

        def run() -> None:
            latest.clear()  # So that its memory is used again, and a graph needs no more.
            with views.on_stream():
                latest.append(call())

        def download() -> None:
            """What it returns is copied to the outputs only to be checked, so the copy is not timed."""
            with views.on_stream():
                for name, values in _outputs(latest[0], buffers).items():
                    arrays[name][...] = views.plain(values).reshape(arrays[name].shape)

        return Bound([run], downloads=[download])


class _GpuViews:
    """Arrays of PyTorch or CuPy over the worker's own memory."""

    def __init__(self, library: str, stream: int) -> None:
        from cuda.bindings import driver

        self._library = sys.modules[library]
        self._is_torch = library == "torch"
        self._gpu = int(driver.cuCtxGetDevice()[1])
        if self._is_torch:
            self._library.cuda.set_device(self._gpu)
        self._stream = self._library.cuda.ExternalStream(stream)

    def of(self, buffer: Buffer, pointer: int) -> Any:
        nbytes = buffer.dtype.itemsize * math.prod(buffer.shape)
        interface = {"shape": (nbytes,), "typestr": "|u1", "data": (pointer, False), "version": 2}
        memory = SimpleNamespace(__cuda_array_interface__=interface)
        if self._is_torch:
            whole = self._library.as_tensor(memory, device=f"cuda:{self._gpu}")
            return whole.view(getattr(self._library, buffer.dtype.name)).view(buffer.shape)
        return self._library.asarray(memory).view(buffer.dtype).reshape(buffer.shape)

    def on_stream(self) -> AbstractContextManager[Any]:
        return self._library.cuda.stream(self._stream) if self._is_torch else self._stream

    def plain(self, values: Any) -> Any:
        return values.detach() if self._is_torch else values


def given_baseline(function: Callable[..., Any], kernel: Kernel, inputs: Mapping[str, Any]) -> GivenBaseline:
    """Where the callable holds one of `inputs` itself, the worker's array takes its place."""
    import cloudpickle

    if not callable(function):
        raise InputError(f"baseline: expected a callable, not {type(function).__name__}")
    names = {id(array): name for name, array in inputs.items()}

    class Pickler(cloudpickle.Pickler):
        """Writes a baseline with what it has captured."""

        def persistent_id(self, value: Any) -> str | None:
            return names.get(id(value))

    with users_code("baseline: it cannot be sent to the measuring process"):
        pickled = io.BytesIO()
        Pickler(pickled).dump(function)
    name = getattr(function, "__name__", type(function).__name__)
    on_gpu = kernel.language.on_gpu
    library = Library.of(inputs.values()).name
    if on_gpu and library == "numpy":
        usual = sorted(("torch", "cupy"), key=lambda name: name not in sys.modules)
        library = next(filter(find_spec, usual), "")
        if not library:
            raise InputError(
                "baseline: on a GPU it is given PyTorch's or CuPy's arrays, and neither is installed; "
                "a spec's `baseline` is given addresses"
            )
    elif not on_gpu and library == "cupy":
        library = "numpy"
    return GivenBaseline(
        Path(__file__), name if name.isidentifier() else "baseline", "baseline",
        pickled.getvalue(), library, on_gpu, tuple(kernel.variables),
    )  # fmt: skip


def _names_for(function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[str] | None:
    """What it takes by name. None if its parameters have other names, and it takes the inputs in order."""
    with suppress(TypeError, ValueError):  # Many compiled functions have no signature.
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.name in arguments and p.kind is not p.POSITIONAL_ONLY]
        unmet = [p for p in parameters if p.name not in names and p.default is p.empty]
        if all(p.kind is p.VAR_KEYWORD for p in unmet):
            return list(arguments) if unmet else names
    return None


def _outputs(returned: Any, buffers: Sequence[Buffer]) -> Mapping[str, Any]:
    """Nothing if it wrote them in place."""
    if returned is None or isinstance(returned, Mapping):
        return returned or {}
    names = [buffer.name for buffer in buffers if buffer.is_result]
    values = returned if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(names):
        raise ValueError(f"it must return {', '.join(names)}, and returned {len(values)} arrays")
    return dict(zip(names, values, strict=True))
