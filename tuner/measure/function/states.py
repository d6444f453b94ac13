"""What inputs hold beside their arrays' bytes: members, layouts, and the states of random generators."""

import random
from collections import deque
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from typing import Any

import numpy as np

from tuner.backends.function.arrays import is_array, is_module, is_plain_object, key_text
from tuner.system.dlpack import library_of

_MISSING = object()


class HeldMembers:
    """The members that a list, a dict, a set or an object had at the start.

    An object's private attributes are its own caches, and stay as calls leave them.
    """

    def __init__(self, holder: Any) -> None:
        self._holder = holder
        self._is_object = not isinstance(holder, MutableMapping | list | deque | set | bytearray)
        self._tables = [holder]
        if self._is_object:
            self._tables = [vars(holder)]
        if is_module(holder):
            self._tables += [holder._parameters, holder._buffers, holder._modules]
        self._saved = [self._copy(table) for table in self._tables]

    @staticmethod
    def can_change(value: Any) -> bool:
        is_collection = isinstance(value, MutableMapping | list | deque | set | bytearray)
        return is_collection or (is_plain_object(value) and hasattr(value, "__dict__"))

    def has_changed(self) -> bool:
        return any(True for _ in self.changed(""))

    def changed(self, name: str) -> Iterator[tuple[str, Any]]:
        """Each new member, by its name within `name`. A list or a set counts as a whole."""
        for table, saved in zip(self._tables, self._saved, strict=True):
            now = self._copy(table)
            if not isinstance(now, dict):
                if len(now) != len(saved) or not all(map(_is_same, now, saved)):
                    yield name, self._holder if isinstance(self._holder, list | set) else now
                continue
            for position, (key, member) in enumerate(now.items()):
                if not _is_same(member, saved.get(key, _MISSING)):
                    yield f"{name}.{key}" if self._is_object else name + key_text(key, position), member
            lost = saved.keys() - now.keys()
            if lost:
                yield f"the number of members that {name} has lost", len(lost)

    def restore(self) -> None:
        for table, saved in zip(self._tables, self._saved, strict=True):
            if isinstance(saved, dict):
                for key in self._copy(table):
                    del table[key]
                table.update(saved)
            else:
                table.clear()
                (table.update if isinstance(table, set) else table.extend)(saved)

    def _copy(self, table: Any) -> Any:
        if isinstance(table, set):
            return sorted(table, key=hash)
        if not isinstance(table, MutableMapping):
            return list(table)
        return {k: member for k, member in table.items() if not (self._is_object and k.startswith("_"))}


def _is_same(one: Any, other: Any) -> bool:
    is_value = type(one) is type(other) and isinstance(one, int | float | str)
    return one is other or (is_value and one == other)


def resetter_of(value: Any) -> Callable[[], None] | None:
    """What puts a generator or an array's layout back as it is now. Neither is a result."""
    if isinstance(value, np.random.Generator):
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, random.Random):
        return partial(value.setstate, value.getstate())
    is_torchs = library_of(type(value)) == "torch"
    if isinstance(value, np.random.RandomState) or (is_torchs and type(value).__name__ == "Generator"):
        return partial(value.set_state, value.get_state())
    if is_torchs and is_array(value):
        return partial(_reset_tensor, value, value.data)
    if isinstance(value, np.ndarray):
        return partial(_reset_shape, value, value.shape)
    return None


def _reset_tensor(tensor: Any, data: Any) -> None:
    """`module.to(…)` and `tensor.t_()` keep the tensor, and give it other memory or other strides."""

    def layout(of: Any) -> tuple[Any, ...]:
        return of.data_ptr(), of.dtype, of.shape, of.stride()

    if layout(tensor) != layout(data):
        tensor.data = data


def _reset_shape(array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        array.resize(shape, refcheck=False)  # It has the same number of elements, so no memory moves.
