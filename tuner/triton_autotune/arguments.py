"""The tensors in a kernel's arguments, which may be tuples, tensor descriptors and other wrappers."""

import copy
from collections.abc import Callable, Iterator
from typing import Any


def is_wrapper(value: Any) -> bool:
    """A tensor descriptor, or what `triton.reinterpret` returns."""
    return hasattr(getattr(value, "base", None), "data_ptr")


def with_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    """An argument with each tensor in it replaced. A wrapper is copied, since hooks change descriptors."""
    if is_wrapper(value):
        value = copy.copy(value)
        value.base = replace(value.base)
        if hasattr(value, "data"):
            value.data = value.base
        return value
    if hasattr(value, "data_ptr"):
        return replace(value)
    if type(value) in (tuple, list) or hasattr(value, "_make"):
        make = getattr(value, "_make", type(value))
        return make(with_tensors(item, replace) for item in value)
    return value


def leaves_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors and scalars in an argument, with names such as `pair[1]`."""
    if isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves_of(f"{name}[{index}]", item)
    else:
        yield name, value.base if is_wrapper(value) else value
