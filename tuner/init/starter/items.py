"""A kernel's arguments and the device variables that it uses, taken apart into arrays and numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tuner.init.starter.examine import Examined
from tuner.init.survey.debug_types import CType
from tuner.init.survey.formulas import Formula, constant
from tuner.init.survey.host_code import Text
from tuner.init.survey.ptx import Slot
from tuner.records.dtypes import DTYPES, ELEMENT_TYPES, VECTORS
from tuner.system.errors import InputError

_NULL = (["nullptr"], ["__null"], ["0"])
_BYTE = CType("padding", 1, "uint8")
_NO_WAY = "so a spec cannot give it; `command:` tunes the whole program in its place"


@dataclass(eq=False)
class Item:
    name: str
    kind: CType
    slot: Slot
    form: str = "number"
    """Or `array`, `texture`, `null`, `struct`, `padding`, or `extent`: a tensor's sizes or strides."""
    dtype: str = ""
    text: Text | None = None
    """What the file's launch gives for it."""
    values: list[Formula | None] = field(default_factory=list)
    """A number's; a vector has several. None is yet to be guessed."""
    fields: list["Item"] = field(default_factory=list)
    is_packed: bool = False
    is_const: bool = False
    width: int = 1
    """The elements of `dtype` that one of the source's elements is made of."""
    shape: list[Formula] = field(default_factory=list)
    keys: dict[str, object] = field(default_factory=dict)
    """Further keys of the spec."""
    doubts: list[str] = field(default_factory=list)

    @property
    def item_bytes(self) -> int:
        return ELEMENT_TYPES[self.dtype].dtype.itemsize * ELEMENT_TYPES[self.dtype].lanes

    @property
    def is_whole(self) -> bool:
        return ELEMENT_TYPES[self.dtype].dtype.kind in "iu"

    @property
    def key(self) -> str:
        return str(self.slot)

    def leaves(self) -> Iterator["Item"]:
        yield from (leaf for item in self.fields for leaf in item.leaves()) if self.fields else [self]


def arguments_of(file: Examined) -> list[Item]:
    given, parameters = file.launch.arguments if file.launch else [], file.marked_kernel.parameters or []
    items = []
    for index, kind in enumerate(file.types):
        declared = parameters[index] if len(parameters) == len(file.types) else None
        name = (declared and declared.name) or f"argument_{index + 1}"
        words = given[index] if index < len(given) else declared and declared.default
        text = Text(words, file.launch.site) if words and file.launch else None
        if declared and "cudaTextureObject_t" in declared.kind:
            kind = CType("cudaTextureObject_t", 8)
        items.append(_item(name, kind, (file.entry.parameters[index] if file.entry else name, 0), text, file))
    return items


def symbols_of(file: Examined) -> list[Item]:
    """Those that the kernel uses, and that the source gives no value."""
    items = []
    for variable in file.variables if file.entry else ():
        assert file.entry
        name, kind = variable.name, variable.kind
        if (
            variable.symbol not in file.entry.names - file.entry.initialized
            or name.rpartition(":")[2] not in file.words
        ):
            continue
        if not re.fullmatch(r"[\w:]+", name):
            continue
        if kind.count is not None or (
            variable.space == "device" and not any(k.is_pointer for k in kind.leaves())
        ):
            item = _array(Item(name, kind, (variable.symbol, -1)), kind)
            item.shape, item.width = [constant(kind.nbytes // item.item_bytes)], 1
            item.is_const = variable.space == "constant"
        else:
            item = _item(name, kind, (variable.symbol, 0), file.host.copied_to(name.rpartition(":")[2]), file)
            if item.form in ("array", "texture"):
                item.name = f"{name.rpartition(':')[2]}_data"
                item = Item(name, kind, item.slot, "struct", fields=[item])
        items.append(item)
    return items


def _item(name: str, kind: CType, slot: Slot, text: Text | None, file: Examined) -> Item:
    item = Item(name, kind, slot, text=text)
    if kind.name == "cudaTextureObject_t":
        code = " ".join(word for d in file.host.outline.used_by(file.marked_kernel) for word in d.words)
        read = re.search(r"\btex([123])D(fetch)? < (unsigned )?(\w+) >", code)
        element = {"char": "int8", "short": "int16", "int": "int32"}.get(read[4], read[4]) if read else ""
        element = "u" * bool(read and read[3]) + element
        item.form, item.dtype = "texture", element if element in ELEMENT_TYPES else "float32"
        axes = int(read[1]) if read else 1
        item.shape = [constant({1: 1 << 20, 2: 1024, 3: 128}[axes])] * axes
        item.keys["texture"] = {"memory": "array"} if read and axes == 1 and not read[2] else True
        item.doubts.append("how the texture is read")
    elif kind.name in ("CUtensorMap_st", "cudaSurfaceObject_t"):
        raise InputError(
            f"{name} is a {kind.name.removesuffix('_st')}, which init cannot guess; write the spec by hand"
        )
    elif kind.is_pointer and kind.target:
        if text and list(text.words) in _NULL:
            item.form = "null"
        else:
            _array(item, kind.target)
    elif dtype := _dtype_of(kind):
        item.dtype, lanes = dtype, ELEMENT_TYPES[dtype].lanes
        parts = (
            [text and text.member(axis, at) for at, axis in enumerate("xyzw"[:lanes])]
            if lanes > 1
            else [text]
        )
        item.values = [part.formula() if part else None for part in parts]
    elif kind.count is not None and kind.target and (dtype := _dtype_of(kind.target)):
        item.dtype, item.values = dtype, [None] * (kind.count * ELEMENT_TYPES[dtype].lanes)
    else:
        item.form, item.fields = "struct", list(_fields(item, file))
    return item


def _fields(struct: Item, file: Examined) -> Iterator[Item]:
    """Padding is written out wherever the compiler's layout is not the plain one."""
    kind, (symbol, start), end = struct.kind, struct.slot, 0
    members = [(m.name, m.offset, m.kind) for m in kind.members if not m.is_bit_field]
    if kind.count is not None and kind.target:
        members = [(f"{struct.name}_{at}", at * kind.target.nbytes, kind.target) for at in range(kind.count)]

    def padding(until: int) -> Item:
        item = Item(f"{struct.name}_padding_{end}", _BYTE, (symbol, start + end), "padding", "uint8")
        item.values = [constant(0)] * (until - end)
        item.doubts += ["the bit fields in it"] * any(member.is_bit_field for member in kind.members)
        return item

    widest = 1
    for index, (name, offset, member) in enumerate(members):
        text = struct.text and struct.text.member(name, index)
        item = _item(name, member, (symbol, start + offset), text, file)
        item.is_packed = bool(offset % _alignment(item) or kind.nbytes % _alignment(item))
        alignment = _alignment(item)
        if offset > end + -end % alignment:
            yield padding(offset)
        yield item
        end, widest = offset + member.nbytes, max(widest, alignment)
    if kind.nbytes > end + -end % widest:
        yield padding(kind.nbytes)


def _alignment(item: Item) -> int:
    if item.fields:
        return max(map(_alignment, item.fields))
    return 1 if item.is_packed else ELEMENT_TYPES[item.dtype].alignment if item.values else 8


def _dtype_of(kind: CType) -> str | None:
    vector = re.sub(r"^__(nv_)?|_\d+a$", "", kind.name)
    return kind.dtype if kind.dtype in DTYPES else vector if vector in VECTORS and kind.members else None


def _array(item: Item, element: CType) -> Item:
    leaves = element.leaves()
    if any(leaf.is_pointer for leaf in leaves):
        raise InputError(f"the elements of {item.name} hold pointers, {_NO_WAY}")
    dtypes = {leaf.dtype for leaf in leaves}
    inner = element.target if element.count is not None and element.target else element
    dtype = _dtype_of(inner) or (dtypes.pop() if len(dtypes) == 1 else None)
    item.form, item.is_const, item.dtype = (
        "array",
        element.is_const,
        dtype if dtype in ELEMENT_TYPES else "uint8",
    )
    item.width = max(element.nbytes // item.item_bytes, 1)
    if dtype not in ELEMENT_TYPES:
        item.keys["init"] = "zeros"
        item.doubts.append(f"the data, which are the bytes of {element.name}")
    return item
