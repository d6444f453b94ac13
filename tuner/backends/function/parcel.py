"""Functions and arrays on their way to a worker. Arrays keep their strides and their aliasing."""

import hashlib
import importlib
import io
import linecache
import marshal
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from tuner.backends.function.arrays import Place, is_array, storage_of
from tuner.backends.function.reducers import reduced
from tuner.system.digest import digest
from tuner.system.dlpack import library_of

SMALL_BYTES = 4 << 20
MOST_SMALL_BYTES = 64 << 20
"""A light parcel has the contents of storages up to the first size, as far as the second goes."""
_ALIGNMENT = 64


@dataclass(frozen=True)
class Storage:
    """Memory that arrays of a parcel are views of."""

    library: str
    on_gpu: bool
    nbytes: int
    misalignment: int
    contents: np.ndarray | None
    """None in a light parcel. It then reads as zeros, and takes next to no memory."""


@dataclass(frozen=True)
class Parcel:
    """Any Python value, with the memory of its arrays apart from it."""

    pickled: bytes
    storages: tuple[Storage, ...]
    modules: frozenset[str]
    """Those that it names, and so imports when it is opened."""
    sources: dict[str, Any]
    """Its functions' entries of `linecache`: compilers read a kernel's text, and a notebook has no files."""
    layouts: tuple[str, ...]

    @classmethod
    def of(cls, value: Any, *, light: bool = False) -> "Parcel":
        file = io.BytesIO()
        packer = _Packer(file, light)
        packer.dump(value)
        found = tuple(packer.storages), frozenset(packer.modules), packer.sources, tuple(packer.layouts)
        return cls(file.getvalue(), *found)

    def lightened(self) -> "Parcel":
        allowance = _Allowance()
        return replace(
            self,
            storages=tuple(
                s if allowance.takes(s.nbytes) else replace(s, contents=None) for s in self.storages
            ),
        )

    def data_digest(self) -> str:
        contents = [
            hashlib.sha256(s.contents.data).hexdigest() for s in self.storages if s.contents is not None
        ]
        return digest(contents, self.layouts, [storage.on_gpu for storage in self.storages])

    def open(self) -> Any:
        linecache.cache.update(self.sources)
        if (
            "torch.ops" in self.modules
        ):  # A script imports some modules only for the operators that they define.
            for name in sorted(self._imported_by_script()):
                with suppress(ImportError):
                    importlib.import_module(name)
        return _Unpacker(self).load()

    def _imported_by_script(self) -> Iterator[str]:
        for _, _, lines, _ in self.sources.values():
            yield from re.findall(r"^(?:import|from) +(\w[\w.]*)", "".join(lines), re.MULTILINE)


class _Allowance:
    """Says which storages a light parcel still has room for."""

    def __init__(self) -> None:
        self._left = MOST_SMALL_BYTES

    def takes(self, nbytes: int) -> bool:
        fits = nbytes <= min(SMALL_BYTES, self._left)
        if fits:
            self._left -= nbytes
        return fits


@dataclass(frozen=True)
class _StorageOf:
    """Stands for the memory under an array of NumPy or CuPy."""

    array: Any


class _Packer(cloudpickle.Pickler):
    """Pickles a script's functions by their code, as cloudpickle does, and knows the compilers' objects."""

    def __init__(self, file: io.BytesIO, light: bool) -> None:
        super().__init__(file)
        self._allowance = _Allowance() if light else None
        self._numbers: dict[Place, int] = {}
        self.storages: list[Storage] = []
        self.modules: set[str] = set()
        self.sources: dict[str, Any] = {}
        self.layouts: list[str] = []

    def persistent_id(self, thing: Any) -> tuple[int, str] | None:
        if isinstance(thing, _StorageOf):
            return self._number_of(thing.array), ""
        if type(thing).__name__ in ("TypedStorage", "UntypedStorage") and library_of(type(thing)) == "torch":
            torch = sys.modules["torch"]
            untyped = getattr(thing, "_untyped_storage", thing)
            whole = torch.empty(0, dtype=torch.uint8, device=untyped.device).set_(untyped)
            return self._number_of(whole), str(getattr(thing, "dtype", torch.uint8)).removeprefix("torch.")
        return None

    def _number_of(self, array: Any) -> int:
        place = storage_of(array)
        if place not in self._numbers:
            self._numbers[place] = len(self.storages)
            library = library_of(type(array)) or "numpy"
            is_sent = not self._allowance or self._allowance.takes(place.nbytes)
            contents = _contents(library, array, place) if is_sent else None
            self.storages.append(
                Storage(library, place.on_gpu, place.nbytes, place.address % _ALIGNMENT, contents)
            )
            self.modules.add(library)
        return self._numbers[place]

    def reducer_override(self, thing: Any) -> Any:
        if is_array(thing):
            return self._array(thing)
        if isinstance(thing, CodeType):  # cloudpickle would drop the name of its file.
            self._note_source(thing.co_filename)
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, ModuleType):
            self.modules.add(thing.__name__)
        elif callable(thing) or type(thing).__module__.startswith("triton."):
            self.modules |= {str(getattr(thing, "__module__", None)), type(thing).__module__}
        return reduced(thing) or super().reducer_override(thing)

    def _array(self, array: Any) -> Any:
        library = library_of(type(array))
        if library == "torch":  # It names its storage by itself.
            self.layouts.append(f"{array.dtype} {array.shape} {array.stride()} {array.storage_offset()}")
            return NotImplemented
        if not library and type(array) not in (np.ndarray, np.memmap):
            return NotImplemented
        offset = (array.data.ptr if library else array.ctypes.data) - storage_of(array).address
        self.layouts.append(f"{array.dtype} {array.shape} {array.strides} {offset}")
        return _view, (_StorageOf(array), array.shape, array.dtype, offset, array.strides)

    def _note_source(self, file: str) -> None:
        lines = linecache.getlines(file)
        if lines:
            self.sources[file] = sum(map(len, lines)), None, lines, file


def _contents(library: str, array: Any, place: Place) -> np.ndarray:
    if not place.nbytes:
        return np.empty(0, np.uint8)
    if library == "torch":
        return array.to("cpu", copy=True).numpy()
    if library == "cupy":
        cupy = sys.modules["cupy"]
        return cupy.ndarray(place.nbytes, np.uint8, cupy.cuda.MemoryPointer(array.data.mem, 0)).get()
    return place.on_host().copy()


def _view(memory: Any, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]) -> Any:
    if isinstance(memory, np.ndarray):
        return np.ndarray(shape, dtype, memory, offset, strides) if memory.size else np.empty(shape, dtype)
    return sys.modules["cupy"].ndarray(shape, dtype, memory.data + offset, strides)


class _Unpacker(pickle.Unpickler):
    """Gives each storage new memory, once."""

    def __init__(self, parcel: Parcel) -> None:
        super().__init__(io.BytesIO(parcel.pickled))
        self._storages = parcel.storages
        self._made: dict[int, Any] = {}

    def persistent_load(self, named: tuple[int, str]) -> Any:
        number, dtype = named
        if number not in self._made:
            self._made[number] = _new_bytes(self._storages[number])
        if not dtype:
            return self._made[number]
        torch = sys.modules["torch"]
        untyped = self._made[number].untyped_storage()
        return torch.storage.TypedStorage(wrap_storage=untyped, dtype=getattr(torch, dtype), _internal=True)


def _new_bytes(storage: Storage) -> Any:
    """A flat array of its library."""
    library = importlib.import_module(storage.library)
    if not storage.on_gpu:
        room = np.zeros(storage.nbytes + _ALIGNMENT, np.uint8)  # Pages that are never written take no memory.
        start = (storage.misalignment - room.ctypes.data) % _ALIGNMENT
        values = room[start : start + storage.nbytes]
        if storage.contents is not None:
            values[:] = storage.contents
        return library.from_numpy(values) if storage.library == "torch" else values
    to_gpu: Callable[[Any], Any] = library.asarray
    if storage.library == "torch":
        to_gpu = partial(library.as_tensor, device="cuda")
    if storage.contents is not None:
        return to_gpu(storage.contents)
    from tuner.backends.function.rehearsal import hollow

    interface = {
        "shape": (storage.nbytes,),
        "typestr": "|u1",
        "data": (hollow(storage.nbytes), False),
        "version": 2,
    }
    return to_gpu(SimpleNamespace(__cuda_array_interface__=interface))
