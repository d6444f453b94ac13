"""Launches the chosen cubin. Choosing and checking happen once for each layout of the arrays."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from threading import get_ident
from typing import Any

from tuner.backends.gpu import launching as _driver

from ._arrays import Layout, current_stream, direct_reader, from_dlpack
from ._choice import Entry, Formula, Refused, Table, Values
from ._slots import FLOATS, Queueing, copying, lending, pack, scalar_type, texturing, writing

_KEPT_LAYOUTS = 4096


@dataclass(frozen=True)
class Array:
    name: str
    dtype: str
    """A type's name, or that of a workload variable."""
    shape: Sequence[Formula]
    variables: Sequence[Formula]
    """For each axis, the workload variable that it equals, if any. That may depend on the options."""


@dataclass(frozen=True)
class Map:
    array: str
    box: Sequence[Formula]
    swizzle_bytes: Formula
    l2_promotion: int


@dataclass(frozen=True)
class Step:
    zero: str | None
    arguments: Sequence[str]
    grid: Sequence[Formula]
    block: Sequence[Formula]
    cluster: Sequence[Formula]
    shared_bytes: Formula
    overlap: Formula
    maps: Mapping[str, Map]
    cooperative: Formula
    workspaces: Sequence[str]


@dataclass(frozen=True)
class Launcher:
    table: Table
    arrays: Sequence[Array]
    workspaces: Sequence[Array]
    scalars: Mapping[str, tuple[str, Formula | None]]
    """Each one's type and value; the caller passes those without a value."""
    steps: Mapping[int, Step]
    types: Mapping[str, tuple[int, int]]
    """Each one's bytes, and its code in a tensor map."""
    packed: Mapping[str, tuple[int, int, Sequence[tuple[int, str]]]]
    """The structs, vectors and null pointers: each one's size, its room, and its slots by offset."""
    textures: Mapping[str, Sequence[int]]
    """By array, the codes that `TextureObjects` takes."""
    written: Sequence[str]
    """The symbols that are copied back to their arrays."""
    alignments: Mapping[str, int]
    """Of the arrays that must start on more than 16 bytes."""
    disjoint: Sequence[tuple[str, str]]
    """The pairs of arrays that must not overlap."""

    def shapes(self, arch: int, /, **workload: Any) -> dict[str, tuple[int, ...]]:
        """Of the arrays that `launch` takes. An output's may depend on the configuration."""
        values = self.table.select(arch, **workload).values({**self.table.options, **workload})
        return {array.name: _shape(array, values) for array in self.arrays}

    def sizes(self, arch: int, /, **workload: Any) -> list[tuple[Any, ...]]:
        """The grid, block, cluster and dynamic shared bytes of each kernel launch."""
        entry = self.table.select(arch, **workload)
        values = entry.values({**self.table.options, **workload})
        self._scalar_values(entry, values)
        return [_sizes(step, values) for index in entry.symbols if not (step := self.steps[index]).zero]

    def make_launch(self) -> Callable[..., None]:
        prepared: dict[Any, tuple[Any, ...]] = {}
        passed = [name for name, (_, value) in self.scalars.items() if value is None]

        def launch(*arrays: Any, stream: Any = None, **named: Any) -> None:
            if stream is not None and not isinstance(stream, int):
                stream = stream.__cuda_stream__()[1]
            first = arrays[0].__class__ if arrays else object
            read_like_first = direct_reader(first, first) if arrays else None
            pointers = []
            layouts = []
            for array in arrays:
                read = read_like_first if array.__class__ is first else direct_reader(array.__class__, first)
                pointer, layout = read(array) if read else from_dlpack(array, first, stream)
                if pointer & 15:
                    raise Refused("an array does not start on 16 bytes, as those that were checked did")
                pointers.append(pointer)
                layouts.append(layout)
            given = [named.pop(name) for name in passed if name in named] if passed else ()
            # A thread has its own argument buffers, since they are filled in place.
            key = (get_ident(), len(given), *layouts, *named.items())
            if (ready := prepared.get(key)) is None:
                if len(arrays) != len(self.arrays) or len(given) != len(passed):
                    wanted = [array.name for array in self.arrays] + [f"{name}=..." for name in passed]
                    raise TypeError(f"launch takes {', '.join(wanted)}")
                if len(prepared) > _KEPT_LAYOUTS:
                    prepared.clear()
                ready = prepared[key] = self._prepare(pointers, layouts, named, passed)
            device, slots, run, _ = ready
            pointers += given
            for slot, value in zip(slots, pointers):  # noqa: B905 (a keyword costs 0.2 µs)
                slot.value = value
            run(current_stream(first)(device) if stream is None else stream)

        return launch

    def _prepare(
        self, pointers: Sequence[int], layouts: Sequence[Layout], named: Values, passed: Sequence[str]
    ) -> tuple[Any, ...]:
        workload, device = self._workload(layouts, named), layouts[0][2]
        arch = _driver.architecture(device)
        entry = self.table.select(arch, **workload)
        if entry.arch // 10 != arch // 10:
            raise Refused(f"there is no cubin for sm_{arch}; tune on such a GPU, merge, and export again")
        values, forms = entry.values(workload), {}
        for array, (shape, dtype, _, _) in zip(self.arrays, layouts, strict=True):
            wanted = _shape(array, values), workload.get(array.dtype, array.dtype)
            if (found := (tuple(shape), _type_name(dtype))) != wanted:
                raise ValueError(
                    f"{array.name} must be {wanted[1]}{list(wanted[0])}, not {found[1]}{list(found[0])}"
                )
            forms[array.name] = wanted[0], *self.types[wanted[1]]

        slots: dict[str, Any] = dict(zip(forms, map(ctypes.c_void_p, pointers), strict=True))
        callers = [*slots, *passed]
        for array in self.workspaces:
            forms[array.name] = _shape(array, values), *self.types[workload.get(array.dtype, array.dtype)]
            slots[array.name] = ctypes.c_void_p(pointers[0])  # Any address will do until the first launch.
        slots |= self._scalar_values(entry, values)
        slots |= {f"{name}.texture": ctypes.c_uint64() for name in self.textures}
        slots |= {name: pack(slots, *form) for name, form in self.packed.items()}
        _driver.check(_driver.library().cuCtxPushCurrent_v2(_driver.context(device)))
        try:
            steps = [self._checking_addresses(slots, forms)] if self.alignments or self.disjoint else []
            steps += [
                texturing(slots[f"{name}.texture"], slots[name], device, name, *forms[name][:2], codes)
                for name, codes in self.textures.items()
            ]
            for name in dict.fromkeys(
                name for index in entry.symbols for name in self.steps[index].workspaces
            ):
                steps.append(lending(slots[name], device, name, math.prod(forms[name][0]) * forms[name][1]))
            uploads, downloads = self._exchanges(entry, device, slots, forms)
            steps += uploads
            for index, symbol in entry.symbols.items():
                if (step := self.steps[index]).zero:
                    shape, item_bytes, _ = forms[step.zero]
                    steps.append(_driver.zeroing(slots[step.zero], math.prod(shape) * item_bytes))
                    continue
                for name, of in step.maps.items():
                    if name not in slots:
                        (shape, item_bytes, code), box = (
                            forms[of.array],
                            [int(size(values)) for size in of.box],
                        )
                        codes = code, int(of.swizzle_bytes(values)), of.l2_promotion
                        slots[name], follow = _driver.tensor_map(
                            slots[of.array], shape, item_bytes, box, codes
                        )
                        steps.append(follow)
                how = _sizes(step, values), bool(step.overlap(values)), [slots[n] for n in step.arguments]
                function = _driver.function_in(device, entry.cubins.get(index, entry.cubin), symbol)
                steps.append(_driver.kernel_launch(function, *how, bool(step.cooperative(values))))
            steps += downloads
        finally:
            _driver.library().cuCtxPopCurrent_v2(None)
        # The last item keeps alive every value whose address a launch holds.
        return device, [slots[name] for name in callers], _driver.in_context(device, steps), slots

    def _checking_addresses(self, slots: Values, forms: Values) -> Queueing:
        nbytes = {name: math.prod(shape) * item_bytes for name, (shape, item_bytes, _) in forms.items()}
        pairs = [(slots[a], slots[b], nbytes[a], nbytes[b], f"{a} and {b}") for a, b in self.disjoint]

        def step(stream: int) -> int:
            for name, alignment in self.alignments.items():
                if slots[name].value % alignment:
                    raise Refused(f"{name} holds tensor descriptors, so it must start on {alignment} bytes")
            for one, other, one_bytes, other_bytes, names in pairs:
                if -other_bytes < other.value - one.value < one_bytes:
                    raise Refused(f"{names} overlap, and the kernel was built for arrays that do not")
            return 0

        return step

    def _exchanges(
        self, entry: Entry, device: int, slots: Values, forms: Values
    ) -> tuple[list[Queueing], list[Queueing]]:
        """The steps that fill the symbols, and those that copy the written ones back."""
        uploads, downloads = [], []
        for name, cubin, symbol, room in entry.variables:
            address, slot = _driver.variable_in(device, cubin, symbol), slots[name]
            nbytes = math.prod(forms[name][0]) * forms[name][1] if name in forms else ctypes.sizeof(slot)
            if nbytes > room:
                raise Refused(f"{name} has {nbytes} bytes, and the kernel's variable only {room}")
            variable = ctypes.c_void_p(address)
            uploads.append(copying(variable, slot, nbytes) if name in forms else writing(address, slot))
            downloads += [copying(slot, variable, nbytes)] * (name in self.written)
        return uploads, downloads

    def _workload(self, layouts: Sequence[Layout], named: Values) -> dict[str, Any]:
        variables = self.table.entries[0].workload
        found: dict[str, Any] = {}
        for array, (shape, dtype, device, contiguous) in zip(self.arrays, layouts, strict=True):
            if device < 0 or device != layouts[0][2] or not contiguous:
                raise ValueError(
                    f"{array.name} must be contiguous, row-major and on the same GPU as the others"
                )
            if len(shape) != len(array.shape) or 0 in shape:
                raise ValueError(
                    f"{array.name} must have {len(array.shape)} axes, none empty, not {list(shape)}"
                )
            names = [variable({**self.table.options, **named}) for variable in array.variables]
            # Where arrays disagree, the first decides, and the other is then named as wrong.
            found = dict(zip([array.dtype, *names], [_type_name(dtype), *shape], strict=True)) | found
        return {n: value for n, value in {**self.table.options, **found}.items() if n in variables} | dict(
            named
        )

    def _scalar_values(self, entry: Entry, values: Values) -> dict[str, Any]:
        held, used = {}, {name for index in entry.symbols for name in self.steps[index].arguments}
        used |= {name for name, *_ in entry.variables}
        used |= {slot for name in used & self.packed.keys() for _, slot in self.packed[name][2]}
        for name, (dtype, formula) in self.scalars.items():
            value = formula(values) if formula and name in used else 0
            exact, held[name] = dtype not in FLOATS, scalar_type(dtype)()
            held[name].value = int(value) if exact else value
            if exact and held[name].value != value:
                raise Refused(f"{name} = {value} does not fit {dtype}")
        return held


def _shape(array: Array, values: Values) -> tuple[int, ...]:
    def size(formula: Formula) -> int:
        try:
            return formula(values)
        except KeyError:  # The configuration lacks a parameter of it.
            return 1

    return tuple(map(size, array.shape))


def _type_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _sizes(step: Step, values: Values) -> tuple[Any, ...]:
    def whole(formula: Formula, least: int, most: int) -> int:
        if (value := formula(values)) % 1 or not least <= value <= most:
            raise Refused(f"a launch size would be {value}, outside {least} to {most}")
        return int(value)

    def triple(formulas: Sequence[Formula], limits: Sequence[int]) -> tuple[int, ...]:
        return (*(whole(formula, 1, most) for formula, most in zip(formulas, limits, strict=False)), 1, 1, 1)[
            :3
        ]

    grid, block = triple(step.grid, (2**31 - 1, 65535, 65535)), triple(step.block, (1024, 1024, 64))
    return grid, block, triple(step.cluster, (16, 16, 16)), whole(step.shared_bytes, 0, 2**31 - 1)
