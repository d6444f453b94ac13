"""A kernel's arguments and the device variables that it uses, taken apart into arrays and numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from tuner.init.starter.examine import ExaminedKernel
from tuner.init.survey.debug_types import CMember, CType, DeviceVariable
from tuner.init.survey.formulas import Formula, constant
from tuner.init.survey.host_code import CExpression
from tuner.init.survey.ptx import ADDRESS_OF_SYMBOL, PtxSlot
from tuner.records.dtypes import DTYPES, ELEMENT_TYPES, VECTORS
from tuner.system.errors import InputError

_NULL_POINTERS = (["nullptr"], ["__null"], ["0"])
_BYTE = CType("padding", 1, "uint8")
_TEXTURE_SIDES = {1: 1 << 20, 2: 1024, 3: 128}
"""The length of each axis of a texture, by the number of axes."""


@dataclass(eq=False)
class SpecItem:
    """An entry under a spec's `arguments`, `symbols` or `fields`, while its keys are being worked out."""

    name: str
    ctype: CType
    slot: PtxSlot
    form: Literal["number", "array", "texture", "null", "struct", "padding", "extent"] = "number"
    """An `extent` is the sizes or the strides of a tensor."""
    dtype: str = ""
    expression: CExpression | None = None
    """What the file's launch gives for it."""
    values: list[Formula | None] = field(default_factory=list)
    """The value of a number; a vector has several. None is yet to be guessed."""
    fields: list["SpecItem"] = field(default_factory=list)
    is_packed: bool = False
    is_const: bool = False
    width: int = 1
    """How many elements of `dtype` make one of the source's elements: 2 for a struct of two floats."""
    shape: list[Formula] = field(default_factory=list)
    keys: dict[str, object] = field(default_factory=dict)
    """Further keys of the spec."""
    doubts: list[str] = field(default_factory=list)
    """What the reader is asked to check."""

    @property
    def item_bytes(self) -> int:
        return ELEMENT_TYPES[self.dtype].dtype.itemsize * ELEMENT_TYPES[self.dtype].lanes

    @property
    def is_integer(self) -> bool:
        return ELEMENT_TYPES[self.dtype].dtype.kind in "iu"

    @property
    def key(self) -> str:
        """A name that is unique, which `name` is not among the fields of several structs."""
        return str(self.slot)

    def leaves(self) -> Iterator["SpecItem"]:
        """The items without fields that it is made of; itself, unless it is a struct."""
        if not self.fields:
            yield self
        for item in self.fields:
            yield from item.leaves()


def arguments_of(examined: ExaminedKernel) -> list[SpecItem]:
    launch = examined.launch
    parameters = examined.marked_kernel.parameters or []
    items = []
    for index, ctype in enumerate(examined.argument_types):
        declared = parameters[index] if len(parameters) == len(examined.argument_types) else None
        name = declared.name if declared and declared.name else f"argument_{index + 1}"
        expression = None
        if launch:
            default = declared.default if declared else []
            tokens = launch.arguments[index] if index < len(launch.arguments) else default
            if tokens:
                expression = CExpression(tokens, launch.position)
        if declared and "cudaTextureObject_t" in declared.type_tokens:
            ctype = CType("cudaTextureObject_t", 8)
        symbol = examined.ptx.parameters[index] if examined.ptx else name
        items.append(_item(name, ctype, (symbol, 0), expression, examined))
    return items


def symbols_of(examined: ExaminedKernel) -> list[SpecItem]:
    """The device variables that the kernel uses, and that the source gives no value."""
    if not examined.ptx:
        return []
    uninitialized = examined.ptx.names - examined.ptx.initialized
    return [
        _symbol(variable, examined)
        for variable in examined.device_variables
        if variable.symbol in uninitialized
        and variable.name.rpartition(":")[2] in examined.used_tokens
        and re.fullmatch(r"[\w:]+", variable.name)
    ]


def _symbol(variable: DeviceVariable, examined: ExaminedKernel) -> SpecItem:
    ctype = variable.ctype
    holds_pointers = any(leaf.is_pointer for leaf in ctype.leaves())
    # The kernel may write a `__device__` variable, so even a single one is given as an array.
    if ctype.count is not None or (variable.space == "device" and not holds_pointers):
        item = SpecItem(variable.name, ctype, (variable.symbol, ADDRESS_OF_SYMBOL))
        _make_array(item, ctype)
        item.shape = [constant(ctype.nbytes // item.item_bytes)]
        item.width = 1
        item.is_const = variable.space == "constant"
        return item
    unqualified = variable.name.rpartition(":")[2]
    copied_value = examined.host.value_copied_to(unqualified)
    item = _item(variable.name, ctype, (variable.symbol, 0), copied_value, examined)
    if item.form in ("array", "texture"):  # The variable holds the pointer or the handle, and not the data.
        item.name = f"{unqualified}_data"
        return SpecItem(variable.name, ctype, item.slot, "struct", fields=[item])
    return item


def _item(
    name: str, ctype: CType, slot: PtxSlot, expression: CExpression | None, examined: ExaminedKernel
) -> SpecItem:
    item = SpecItem(name, ctype, slot, expression=expression)
    if ctype.name == "cudaTextureObject_t":
        _make_texture(item, examined.used_text())
    elif ctype.name == "cudaSurfaceObject_t" or _holds_tensor_map(ctype):
        kind = "CUtensorMap" if _holds_tensor_map(ctype) else ctype.name
        raise InputError(f"{name} is a {kind}, which init cannot guess; write the spec by hand")
    elif ctype.is_pointer and ctype.target:
        if expression and list(expression.tokens) in _NULL_POINTERS:
            item.form = "null"
        else:
            _make_array(item, ctype.target)
    elif dtype := _dtype_of(ctype):
        item.dtype = dtype
        item.values = _lane_values(expression, ELEMENT_TYPES[dtype].lanes)
    elif ctype.count is not None and ctype.target and (dtype := _dtype_of(ctype.target)):
        item.dtype = dtype
        item.values = [None] * (ctype.count * ELEMENT_TYPES[dtype].lanes)
    else:
        item.form = "struct"
        item.fields = list(_fields(item, examined))
    return item


def _holds_tensor_map(ctype: CType) -> bool:
    """Itself, or as what it points to."""
    return "CUtensorMap_st" in (ctype.name, ctype.target and ctype.target.name)


def _lane_values(expression: CExpression | None, lanes: int) -> list[Formula | None]:
    """The value of a number, or of each member of a vector such as `int2`."""
    members = "xyzw"[:lanes]
    if not expression:
        return [None] * len(members)
    if lanes == 1:
        return [expression.formula()]
    return [expression.member(name, index).formula() for index, name in enumerate(members)]


def _make_texture(item: SpecItem, code: str) -> None:
    """Makes `item` a texture with the type and the axes of the first `tex2D<float>` or the like in `code`."""
    item.form = "texture"
    item.dtype = "float32"
    item.keys["texture"] = True
    item.doubts.append("how the texture is read")
    axes = 1
    if read := re.search(r"\btex([123])D(fetch)? < (unsigned )?(\w+) >", code):
        digit, fetch, unsigned, c_type = read.groups()
        axes = int(digit)
        dtype = {"char": "int8", "short": "int16", "int": "int32"}.get(c_type, c_type)
        if unsigned:
            dtype = f"u{dtype}"
        if dtype in ELEMENT_TYPES:
            item.dtype = dtype
        if axes == 1 and not fetch:  # Only tex1Dfetch reads linear memory.
            item.keys["texture"] = {"memory": "array"}
    item.shape = [constant(_TEXTURE_SIDES[axes])] * axes


def _make_array(item: SpecItem, element: CType) -> None:
    """Makes `item` an array of `element`. If that has no single dtype, the array is one of bytes."""
    leaves = element.leaves()
    if any(leaf.is_pointer for leaf in leaves):
        raise InputError(
            f"the elements of {item.name} hold pointers, so a spec cannot give it; "
            "`command:` tunes the whole program in its place"
        )
    dtype = _dtype_of(element.element or element)
    leaf_dtypes = {leaf.dtype for leaf in leaves}
    if not dtype and len(leaf_dtypes) == 1:
        dtype = leaf_dtypes.pop()
    item.form = "array"
    item.is_const = element.is_const
    if dtype in ELEMENT_TYPES:
        item.dtype = dtype
    else:
        item.dtype = "uint8"
        item.keys["init"] = "zeros"
        item.doubts.append(f"the data, which are the bytes of {element.name}")
    item.width = max(element.nbytes // item.item_bytes, 1)


def _fields(struct: SpecItem, examined: ExaminedKernel) -> Iterator[SpecItem]:
    """A struct's fields, with padding written out wherever alignment alone would not give its layout."""
    ctype = struct.ctype
    symbol, start = struct.slot
    members = [member for member in ctype.members if not member.is_bit_field]
    if ctype.count is not None and ctype.target:  # An array of structs or pointers: a field an element.
        element = ctype.target
        members = [CMember(f"{struct.name}_{at}", at * element.nbytes, element) for at in range(ctype.count)]

    end = 0
    struct_alignment = 1
    for index, member in enumerate(members):
        expression = struct.expression.member(member.name, index) if struct.expression else None
        item = _item(member.name, member.ctype, (symbol, start + member.offset), expression, examined)
        natural_alignment = _alignment(item)
        item.is_packed = member.offset % natural_alignment != 0 or ctype.nbytes % natural_alignment != 0
        alignment = _alignment(item)
        if member.offset > _round_up(end, alignment):
            yield _padding(struct, end, member.offset)
        yield item
        end = member.offset + member.ctype.nbytes
        struct_alignment = max(struct_alignment, alignment)
    if ctype.nbytes > _round_up(end, struct_alignment):
        yield _padding(struct, end, ctype.nbytes)


def _padding(struct: SpecItem, start: int, end: int) -> SpecItem:
    """A field of zeros for the bytes from `start` to `end` of a struct."""
    symbol, offset = struct.slot
    item = SpecItem(f"{struct.name}_padding_{start}", _BYTE, (symbol, offset + start), "padding", "uint8")
    item.values = [constant(0)] * (end - start)
    if any(member.is_bit_field for member in struct.ctype.members):
        item.doubts.append("the bit fields in it")
    return item


def _round_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _alignment(item: SpecItem) -> int:
    if item.fields:
        return max(map(_alignment, item.fields))
    if item.is_packed:
        return 1
    if item.values:
        return ELEMENT_TYPES[item.dtype].alignment
    return 8  # A pointer or a handle.


def _dtype_of(ctype: CType) -> str | None:
    """The spec's dtype for a number or one of CUDA's vectors; None for any other type."""
    if ctype.dtype in DTYPES:
        return ctype.dtype
    vector = re.sub(r"^__(nv_)?|_\d+a$", "", ctype.name)
    return vector if vector in VECTORS and ctype.members else None
