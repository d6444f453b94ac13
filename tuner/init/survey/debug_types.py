"""A kernel's argument types and its file's device variables, from the compiler's debug information."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from elftools.elf.elffile import ELFFile

from tuner.backends.cxx.symbols import demangled
from tuner.init.survey.compiler import PROBE

_ENCODINGS = {2: "bool", 3: "complex", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
"""The kind of number for each of DWARF's DW_ATE codes."""
_NUMBER_STRUCTS = {
    "__half": "float16", "__nv_bfloat16": "bfloat16", "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2", "complex<float>": "complex64", "complex<double>": "complex128",
}  # fmt: skip
_ADDRESS_CLASSES = {4: "constant", 5: "device"}


@dataclass(frozen=True)
class CType:
    """A C++ type as the compiler laid it out: a number, a pointer, an array or a struct."""

    name: str
    nbytes: int
    dtype: str | None = None
    """Set only for a number."""
    target: "CType | None" = None
    """What a pointer points to, or an array holds."""
    count: int | None = None
    """The length of an array."""
    members: tuple["CMember", ...] = ()
    is_const: bool = False

    @property
    def is_pointer(self) -> bool:
        return self.target is not None and self.count is None

    @property
    def element(self) -> "CType | None":
        """What an array holds; None for any other type."""
        return self.target if self.count is not None else None

    def leaves(self) -> list["CType"]:
        """The distinct numbers and pointers that it is made of."""
        if self.element:
            return self.element.leaves()
        if not self.members:
            return [self]
        return list(dict.fromkeys(leaf for member in self.members for leaf in member.ctype.leaves()))


@dataclass(frozen=True)
class CMember:
    """A field or a base class of a struct, with its offset in bytes."""

    name: str
    offset: int
    ctype: CType
    is_bit_field: bool = False


@dataclass(frozen=True)
class DeviceVariable:
    """A `__device__` or `__constant__` variable."""

    symbol: str
    """The mangled name, which the PTX uses."""
    name: str
    ctype: CType
    space: str
    """`device` or `constant`."""


def read_types(image: bytes) -> tuple[list[CType], list[DeviceVariable]]:
    """From an ELF file, the argument types of the kernel that PROBE points to, and all device variables."""
    # Only addresses are relocated, and those are of no interest.
    information = ELFFile(io.BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False)
    arguments = []
    variables = []
    for unit in information.iter_CUs():
        for entry in _children(unit.get_top_DIE(), "variable"):
            symbol = _name(entry)
            if symbol == PROBE:
                pointer = _without_typedefs(_type_of(entry))
                function = _without_typedefs(_type_of(pointer))
                arguments = [_read_type(_type_of(item)) for item in _children(function, "formal_parameter")]
            elif space := _ADDRESS_CLASSES.get(_attribute(entry, "address_class")):
                variables.append(
                    DeviceVariable(symbol, demangled(symbol), _read_type(_type_of(entry)), space)
                )
    return arguments, variables


def _attribute(entry: Any, name: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return found.value if found else None


def _name(entry: Any) -> str:
    return (_attribute(entry, "name") or b"").decode(errors="replace")


def _children(entry: Any, *tags: str) -> Iterator[Any]:
    return (child for child in entry.iter_children() if str(child.tag).removeprefix("DW_TAG_") in tags)


def _type_of(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _without_typedefs(entry: Any) -> Any:
    return _without_typedefs(_type_of(entry)) if entry.tag == "DW_TAG_typedef" else entry


def _read_type(entry: Any, pointers_followed: int = 0) -> CType:
    """The type that a DWARF entry describes."""
    if entry is None or pointers_followed > 2:  # A struct may point to its own type.
        return CType("void", 1)
    name = demangled(_name(entry))
    nbytes = _attribute(entry, "byte_size") or 0
    match entry.tag.removeprefix("DW_TAG_").removesuffix("_type"):
        case "const":
            return replace(_read_type(_type_of(entry), pointers_followed), is_const=True)
        case "volatile" | "restrict":
            return _read_type(_type_of(entry), pointers_followed)
        case "typedef":
            aliased = _read_type(_type_of(entry), pointers_followed)
            # Only its name tells a texture or a surface object from an integer.
            if name.endswith("Object_t") or not aliased.name:
                return replace(aliased, name=name)
            return aliased
        case "pointer" | "reference":
            target = _read_type(_type_of(entry), pointers_followed + 1)
            return CType(f"{target.name}*", 8, target=target)
        case "array":
            item = _read_type(_type_of(entry), pointers_followed)
            count = math.prod(_axis_length(axis) for axis in _children(entry, "subrange_type"))
            return CType(
                f"{item.name}[{count}]", item.nbytes * count, target=item, count=count, is_const=item.is_const
            )
        case "enumeration":
            return CType(name, nbytes, f"int{8 * nbytes}")
        case "base":
            kind = _ENCODINGS.get(_attribute(entry, "encoding"))
            dtype = kind if kind in ("bool", None) else f"{kind}{8 * nbytes}"
            return CType(name, nbytes, dtype)
        case "structure" | "class" | "union":
            dtype = _NUMBER_STRUCTS.get(name.rpartition("::")[2])
            if dtype:
                return CType(name, nbytes, dtype)
            members = list(_members(entry, pointers_followed))
            if entry.tag == "DW_TAG_union_type" and members:
                members = [max(members, key=lambda member: member.ctype.nbytes)]
            return CType(name, nbytes, members=tuple(members))
    return CType(name or "void", nbytes or 1)


def _axis_length(subrange: Any) -> int:
    return _attribute(subrange, "count") or (_attribute(subrange, "upper_bound") or 0) + 1


def _members(entry: Any, pointers_followed: int) -> Iterator[CMember]:
    for child in _children(entry, "member", "inheritance"):
        if _attribute(child, "declaration"):  # A static member.
            continue
        offset = _attribute(child, "data_member_location") or 0
        if isinstance(offset, list):  # DWARF 2 has an instruction here: add this LEB128 number.
            offset = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(offset[1:]))
        ctype = _read_type(_type_of(child), pointers_followed)
        if child.tag == "DW_TAG_member" or ctype.members:  # An empty base class takes no room.
            yield CMember(_name(child) or "base", offset, ctype, bool(_attribute(child, "bit_size")))
