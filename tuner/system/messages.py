"""Messages between a run and its workers. Large arrays go by file: a pipe is slower."""

import os
import pickle
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

LARGE_BYTES = 4 << 20

_Filed = tuple[str, np.dtype, tuple[int, ...]]


def send(pipe: IO[bytes], message: object, folder: Path) -> None:
    _Sender(pipe, folder).dump(message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    return _Receiver(pipe).load()


class _Sender(pickle.Pickler):
    def __init__(self, pipe: IO[bytes], folder: Path) -> None:
        super().__init__(pipe, protocol=5)
        self._folder = folder
        self._filed: dict[int, tuple[np.ndarray, _Filed | None]] = {}

    def persistent_id(self, item: object) -> _Filed | None:
        # Elsewhere a file cannot be deleted while it is mapped.
        if type(item) is not np.ndarray or item.nbytes < LARGE_BYTES or os.name != "posix":
            return None
        if id(item) not in self._filed:
            self._filed[id(item)] = item, self._file(item)
        return self._filed[id(item)][1]

    def _file(self, array: np.ndarray) -> _Filed | None:
        """None where the disk is full, and the pipe must do."""
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder) as file:
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                file.flush()
                os.link(file.name, kept := f"{file.name}.array")
        except OSError:
            return None
        return kept, array.dtype, array.shape


class _Receiver(pickle.Unpickler):
    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(pipe)
        self._mapped: dict[str, np.ndarray] = {}

    def persistent_load(self, filed: _Filed) -> np.ndarray:
        path, dtype, shape = filed
        if path not in self._mapped:
            self._mapped[path] = np.asarray(np.memmap(path, dtype, "c", shape=shape))
            Path(path).unlink()
        return self._mapped[path]
