"""A T1 file's arguments: their types, sizes, roles and data."""

import ast
import io
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tuner.init.draft import Draft
from tuner.init.survey.formulas import Formula, constant, product, spec_value, value_of
from tuner.init.survey.outline import Declaration
from tuner.init.t1.format import T1Argument
from tuner.init.t1.space import T1Space
from tuner.problem.expressions import Expression
from tuner.records.dtypes import DTYPES
from tuner.system.errors import InputError, did_you_mean
from tuner.system.files import read_bytes

MAX_ELEMENTS = 1 << 24
"""The most elements that a data file beside the spec may have."""
_TYPES = {name: (name, 1) for name in DTYPES} | {"int": ("int32", 1), "uint": ("uint32", 1)}
_TYPES |= {
    f"{stem}{lanes if lanes > 1 else ''}": (dtype, lanes)
    for stem, dtype in {"half": "float16", "float": "float32", "double": "float64"}.items()
    for lanes in (1, 2, 3, 4, 8, 16)
}
"""The dtype and how many of it make an element: T1's `float16` is a vector of 16 floats."""
Keys = dict[str, Any]


class T1ArgumentWriter:
    """A writer of the spec's `arguments` and `symbols`, and their data files, from a T1 file's Arguments."""

    def __init__(self, space: T1Space, draft: Draft, folder: Path, stem: str) -> None:
        """Data files are looked for in `folder`, and those that are written start with `stem`."""
        self._space = space
        self._draft = draft
        self._folder = folder
        self._stem = stem
        self.shared_bytes: list[Formula] = []
        """The size of each Local argument, which the launch's shared memory must hold."""

    def write(self, given: list[T1Argument], kernel: Declaration | None) -> None:
        """Adds both sections to the draft. The `kernel`, if it was found, gives names and shows writes."""
        declared = (kernel.parameters or []) if kernel else []
        passed = [
            index for index, argument in enumerate(given) if argument.memory_type in ("scalar", "vector")
        ]
        # Kernel Tuner passes a constant array whether or not the kernel takes it.
        without_constants = [index for index in passed if given[index].mem_type != "constant"]
        if len(without_constants) == len(declared):
            passed = without_constants
        code = " ".join(kernel.tokens) if kernel and len(passed) == len(declared) else ""
        declared_names = {index: parameter.name for index, parameter in zip(passed, declared, strict=False)}

        arguments: list[Keys] = []
        symbols: list[Keys] = []
        for index, argument in enumerate(given):
            declared_name = declared_names.get(index)
            name = argument.name or declared_name or f"argument_{index + 1}"
            if argument.memory_type == "local":
                dtype, lanes = self._dtype_and_lanes(name, argument)
                size = self._size(name, argument)
                self.shared_bytes.append(product(size, constant(lanes * DTYPES[dtype].itemsize)))
                continue
            is_passed = index in passed
            is_stored = bool(re.search(rf"\b{declared_name} \[[^;\]]*\] [-+*/|&^]?= ", code))
            keys = self._keys(name, argument, is_passed=is_passed, is_stored=is_stored)
            if _is_symbol(argument):
                symbols.append(keys)
                keys = keys | {"name": f"{name}_argument"}
            if is_passed:
                arguments.append(keys)
        self._write_section("arguments", arguments)
        self._write_section("symbols", symbols)

    def _write_section(self, section: str, items: list[Keys]) -> None:
        if items:
            self._draft.lines.append("")
            self._draft.section(section)
        for keys in items:
            self._draft.add(None, keys, depth=1)

    def _keys(self, name: str, argument: T1Argument, *, is_passed: bool, is_stored: bool) -> Keys:
        """The spec's keys for a scalar or an array. `is_stored` says that the kernel's code writes to it."""
        is_symbol = _is_symbol(argument)
        dtype, lanes = self._dtype_and_lanes(name, argument)
        keys: Keys = {"name": name, "dtype": dtype}
        if argument.memory_type == "scalar" or (is_symbol and argument.size is None):
            keys["value"] = self._value(name, argument, lanes)
            return keys
        size = self._space.largest(self._size(name, argument))
        self._note_problem_parameters(str(argument.size))
        lane_axis = [lanes] if lanes > 1 else []
        keys["shape"] = [spec_value(size), *lane_axis]
        keys["role"] = "input" if is_symbol else self._role(name, argument, is_stored)
        shape = (value_of(size, self._space.workload) or 0, *lane_axis)
        keys |= self._data_keys(name, argument, shape, DTYPES[dtype], is_listed_twice=is_passed and is_symbol)
        if keys["role"] == "output":
            keys.setdefault("init", "random")
        return keys

    def _note_problem_parameters(self, size: str) -> None:
        for name, values in self._space.parameters.items():
            if len(values) > 1 and re.search(rf"\b{name}\b", size):
                self._draft.note(f"{name} is in a Size; if it changes the results, keep one of its values")

    def _dtype_and_lanes(self, name: str, argument: T1Argument) -> tuple[str, int]:
        if argument.type == "custom":
            self._draft.note(f"{name} has a custom type, and is given as bytes; `fields` describes a struct")
            return "uint8", argument.type_size
        if argument.type not in _TYPES:
            raise InputError(
                f"{name} has the unknown Type '{argument.type}'{did_you_mean(argument.type, _TYPES)}"
            )
        return _TYPES[argument.type]

    def _size(self, name: str, argument: T1Argument) -> Formula:
        if argument.size is None:
            raise InputError(f"{name} is an array, and has no Size")
        return self._space.size(argument.size, f"the Size of {name}")

    def _value(self, name: str, argument: T1Argument, lanes: int) -> Any:
        if not argument.fill_value:
            self._draft.note(f"{name} has no FillValue, and is 0")
        if argument.fill_type != "constant":
            self._draft.note(f"{name} is its FillValue, since a scalar has no other FillType")
        values = [
            spec_value(self._space.formula(v, f"the FillValue of {name}")) for v in argument.fill_value or [0]
        ]
        return values[0] if lanes == 1 else (values * lanes)[:lanes]

    def _role(self, name: str, argument: T1Argument, is_stored: bool) -> str:
        if argument.access_type == "readonly" and is_stored:
            self._draft.note(
                f"{name} is checked as a result: it is called ReadOnly, but the kernel writes to it"
            )
        if argument.access_type == "readonly" and not (is_stored or argument.output):
            return "input"
        return "output" if argument.access_type == "writeonly" else "inout"

    def _data_keys(
        self, name: str, argument: T1Argument, shape: tuple[int, ...], dtype: Any, *, is_listed_twice: bool
    ) -> Keys:
        """The `init` or `range` of an array. Data that neither can describe is saved in a file.

        So is random data that `is_listed_twice`, as a symbol and an argument, since both must be the same.
        """
        fill = argument.fill_value[0] if argument.fill_value else 0
        value = value_of(self._space.formula(fill, f"the FillValue of {name}"), self._space.workload)
        if not isinstance(value, int | float):
            raise InputError(f"the FillValue of {name} is no number")
        if argument.fill_type == "constant" and value in (0, 1):
            return {"init": "ones" if value else "zeros"}
        if argument.fill_type == "random" and not is_listed_twice:
            if value > 0:
                return {"range": [0, value if dtype.kind == "f" else math.ceil(value)]}
            return {}
        try:
            data = self._generate(argument, math.prod(shape), dtype, value)
        except InputError as error:
            self._draft.note(f"{name} gets random data: {error}")
            return {}
        saved = io.BytesIO()
        np.save(saved, data.reshape(shape))
        file = f"{self._stem}_{name}.npy"
        self._draft.files[file] = saved.getvalue()
        return {"init": file}

    def _generate(self, argument: T1Argument, count: int, dtype: Any, value: float) -> np.ndarray:
        """The `count` elements that the argument's FillType asks for."""
        if not 0 < count <= MAX_ELEMENTS:
            raise InputError(f"only 1 to {MAX_ELEMENTS:,} elements are saved; `init` may name a function")
        data: Any
        if argument.fill_type == "constant":
            data = value
        elif argument.fill_type == "random":
            data = np.random.default_rng(0).random(count) * (value or 1)
        elif argument.fill_type == "generator":
            text = ast.unparse(self._space.formula(argument.data_source, "its Generator", "i"))
            values = {**self._space.workload, "i": np.arange(count, dtype=object)}
            data = Expression(text, "its Generator", values)(values)
        elif argument.fill_type == "binaryraw":
            raw = read_bytes(self._folder / argument.data_source, limit_mib=256)
            if len(raw) < count * dtype.itemsize:
                raise InputError(f"{argument.data_source} has fewer than {count:,} elements")
            data = np.frombuffer(raw, dtype, count)
        else:
            raise InputError(f"the FillType {argument.fill_type} is not carried over")
        with suppress(TypeError, ValueError, OverflowError):
            return np.full(count, np.array(data, dtype))
        raise InputError(f"its values do not fit {dtype}")


def _is_symbol(argument: T1Argument) -> bool:
    return argument.memory_type == "symbol" or argument.mem_type == "constant"
