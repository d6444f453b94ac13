"""Loads a candidate's cubins, fills their variables, and packs the arguments of its launches."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from cuda.bindings import driver

from tuner.backends.gpu.calls import BoundLaunch, CudaError, as_cuda_errors, encode, encode_strided, ok, word
from tuner.backends.gpu.launching import check
from tuner.backends.gpu.textures import TextureObjects
from tuner.backends.gpu.variables import Variable, locate, read_variables
from tuner.backends.signature import check_arguments
from tuner.records.buffers import GUARD_BYTES, Buffer
from tuner.records.candidate import Candidate
from tuner.records.measurement import Failure
from tuner.records.steps import (
    Allocation,
    Launch,
    Null,
    Offset,
    Passed,
    Scalar,
    Step,
    StridedMap,
    Struct,
    Symbol,
    TensorMap,
    Texture,
)

Queueing = Callable[[], object]


@dataclass(frozen=True)
class DeviceArray:
    """A buffer, and where it lies on the GPU."""

    buffer: Buffer
    pointer: int

    @property
    def nbytes(self) -> int:
        return self.buffer.end - GUARD_BYTES


@dataclass(frozen=True)
class Bound:
    """Calling it queues one run. All three queue their work on the stream, and can be captured in a graph."""

    steps: Sequence[Queueing]
    uploads: Sequence[Queueing] = ()
    downloads: Sequence[Queueing] = ()
    steps_on: Callable[[Mapping[str, DeviceArray]], Sequence[Queueing]] | None = None
    """The same steps on other arrays. Variables and textures stay as they are."""

    def __call__(self) -> None:
        for step in self.steps:
            step()

    def upload(self) -> None:
        """Comes after the arrays were filled or restored, outside the timed region."""
        for upload in self.uploads:
            upload()

    def download(self) -> None:
        """Comes before the arrays are inspected."""
        for download in self.downloads:
            download()


@contextmanager
def failures(detail: str = "") -> Iterator[None]:
    """An error that the context survives is a refused launch. One that sticks is a crash."""
    try:
        yield
    except CudaError as error:
        status = driver.cuCtxSynchronize()[0]
        if status != driver.CUresult.CUDA_SUCCESS:
            raise Failure("crash", str(CudaError(status)), fatal=True) from error
        raise Failure("launch_error", f"{error}{detail}") from error


@contextmanager
def bind(candidate: Candidate, arrays: Mapping[str, DeviceArray], stream: driver.CUstream) -> Iterator[Bound]:
    launches = [step for step in candidate.steps if isinstance(step, Launch)]
    check_arguments(candidate, {name: array.buffer.dtype.name for name, array in arrays.items()})
    with ExitStack() as held:
        with failures():
            binder = _Binder(candidate, arrays, stream, held)
            binder.fill(launches[0].symbols if launches else ())
        with failures(f" ({'; '.join(_needs(candidate, launch) for launch in launches)})"):
            yield Bound(binder.steps_on(arrays), binder.uploads, binder.downloads, binder.steps_on)


class _Binder:
    """A variable or a CUDA array is a copy of one of `arrays`, which is all that checking ever sees."""

    def __init__(
        self,
        candidate: Candidate,
        arrays: Mapping[str, DeviceArray],
        stream: driver.CUstream,
        held: ExitStack,
    ) -> None:
        self._build = candidate.build
        self._arrays = arrays
        self._stream = stream
        self._held = held
        self._steps = candidate.steps
        self._parts = candidate.build.parts or [candidate.build]
        self._modules = [self._load(part.image) for part in self._parts]
        self._homes = [m for m, part in zip(self._modules, self._parts, strict=True) for _ in part.functions]
        self._textures: dict[Texture, int] = {}
        self.uploads: list[Queueing] = []
        self.downloads: list[Queueing] = []

    def steps_on(self, arrays: Mapping[str, DeviceArray]) -> list[Queueing]:
        self._arrays = arrays
        return list(map(self._step, self._steps))

    def _step(self, step: Step) -> Queueing:
        if not isinstance(step, Launch):
            return partial(_zero, self._arrays[step.array], self._stream)
        built = self._build.functions[step.function]
        function = ok(driver.cuModuleGetFunction(self._homes[step.function], built.symbol.encode()))
        arguments = [self._packed(argument) for argument in step.arguments]
        for index, size in enumerate(built.parameter_bytes[: len(arguments)]):
            arguments[index] = arguments[index].ljust(size, b"\0")
        shape = step.grid, step.block, step.shared_bytes, step.cluster, step.overlap, step.cooperative
        if not math.prod(step.grid):  # Triton launches nothing then, where the driver would refuse.
            return lambda: None
        return BoundLaunch(function, self._stream, arguments, *shape)

    def fill(self, symbols: Sequence[Symbol]) -> None:
        variables = [read_variables(part.image) for part in self._parts if symbols]
        for symbol in symbols:
            for part, variable in locate(symbol, variables):
                status, address, _ = driver.cuModuleGetGlobal(self._modules[part], variable.symbol.encode())
                ok((status,))
                self._mirror(symbol, variable, int(address))

    def _mirror(self, symbol: Symbol, variable: Variable, address: int) -> None:
        content = symbol.content
        if isinstance(content, str):
            source = self._arrays[content].pointer
            nbytes = self._arrays[content].nbytes
            self.downloads.append(partial(_copy, source, address, nbytes, self._stream))
        else:
            data = self._packed(content)
            source = int(ok(driver.cuMemAlloc(len(data))))
            nbytes = len(data)
            self._held.callback(driver.cuMemFree, source)
            ok(driver.cuMemcpyHtoD(source, data, nbytes))
        if nbytes > variable.nbytes:  # The variable's size may depend on the configuration.
            message = f"{variable.name} has {variable.nbytes} bytes, but the spec's symbol has {nbytes}"
            raise Failure("launch_error", message)
        self.uploads.append(partial(_copy, address, source, nbytes, self._stream))

    def _load(self, image: bytes) -> driver.CUmodule:
        module = ok(driver.cuModuleLoadData(image))
        self._held.callback(driver.cuModuleUnload, module)
        return module

    def _packed(self, argument: Passed) -> bytes:
        match argument:
            case Scalar():
                return argument.data
            case Null():
                return word(0)
            case Texture():
                return word(self._textures.get(argument) or self._texture(argument))
            case TensorMap():
                array = self._arrays[argument.array]
                return encode(argument, array.pointer, array.buffer.shape, array.buffer.dtype)
            case Offset():
                return word(self._address(argument))
            case StridedMap():
                return encode_strided(argument, self._address(argument.start))
            case Allocation():
                pointer = int(ok(driver.cuMemAlloc(argument.nbytes)))
                self._held.callback(driver.cuMemFree, pointer)
                return word(pointer)
            case Struct():
                data = b""
                for offset, field in argument.fields:
                    data = data.ljust(offset, b"\0") + self._packed(field)
                return data.ljust(argument.size, b"\0")
        return word(self._arrays[argument].pointer)

    def _address(self, offset: Offset) -> int:
        return self._arrays[offset.array].pointer + offset.nbytes

    def _texture(self, texture: Texture) -> int:
        array = self._arrays[texture.array]
        stream = int(self._stream)
        shape = array.buffer.shape
        dtype = array.buffer.dtype
        with as_cuda_errors():
            objects = TextureObjects(shape, dtype.itemsize, texture.codes(dtype.name))
            self._held.callback(objects.close)
            self._textures[texture] = objects.handle(array.pointer)
        self.uploads.append(as_cuda_errors()(lambda: check(objects.fill(array.pointer, stream))))
        return self._textures[texture]


def _needs(candidate: Candidate, launch: Launch) -> str:
    function = candidate.build.functions[launch.function]
    return (
        f"grid {launch.grid}, {math.prod(launch.block)} threads of {function.registers} registers, "
        f"{function.shared_bytes + launch.shared_bytes} bytes of shared memory"
    )


def _copy(target: int, source: int, nbytes: int, stream: driver.CUstream) -> None:
    ok(driver.cuMemcpyDtoDAsync(target, source, nbytes, stream))


def _zero(array: DeviceArray, stream: driver.CUstream) -> None:
    ok(driver.cuMemsetD8Async(array.pointer, 0, array.nbytes, stream))
