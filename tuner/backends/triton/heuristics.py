"""Runs a kernel's `triton.heuristics` with no tensors, and notes which sizes and values they looked at."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tuner.records.calls import Assumption, CallValue, Operand
from tuner.records.dtypes import DTYPES

Heuristic = Callable[[Mapping[str, Any]], Any]


class HeuristicArguments(Mapping[str, Any]):
    """What a heuristic is given. `constants` gains each one's result."""

    def __init__(self, names: Sequence[str], operands: Sequence[Operand], constants: dict[str, Any]) -> None:
        self._places = {name: index for index, name in enumerate(names)}
        self._operands = operands
        self._constants = constants
        self.assumptions: list[Assumption] = []

    def __getitem__(self, name: str) -> Any:
        if name not in self._places:
            return self._constants[name]
        index = self._places[name]
        operand = self._operands[index]
        if operand.shape is not None:
            return _Tensor(operand, index, self.assumptions)
        if operand.value is not None:
            self.assumptions.append(Assumption(CallValue(index)))
        return operand.value

    def __iter__(self) -> Iterator[str]:
        return iter([*self._places, *self._constants])

    def __len__(self) -> int:
        return len(self._places) + len(self._constants)


class _Tensor:
    """Answers as a contiguous torch tensor would."""

    def __init__(self, operand: Operand, index: int, assumptions: list[Assumption]) -> None:
        self._operand = operand
        self._index = index
        self._assumptions = assumptions
        self.ndim = len(operand.shape or ())

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self._operand.shape or ()
        self._assumptions += [Assumption(CallValue(self._index, "size", axis)) for axis in range(self.ndim)]
        return shape

    @property
    def dtype(self) -> Any:
        """A heuristic that compares it with one of torch's has imported torch."""
        name = self._operand.dtype
        return getattr(sys.modules["torch"], name) if "torch" in sys.modules else DTYPES[name]

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(math.prod(self.shape[after + 1 :]) for after in range(self.ndim))
        return strides if axis is None else strides[axis]

    def numel(self) -> int:
        return math.prod(self.shape)

    def dim(self) -> int:
        return self.ndim

    def element_size(self) -> int:
        return DTYPES[self._operand.dtype].itemsize

    def is_contiguous(self) -> bool:
        return True

    def data_ptr(self) -> int:
        """As aligned as every launch's arrays are, and no more."""
        return 16
