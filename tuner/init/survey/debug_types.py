"""A kernel's argument types and its file's device variables, from the compiler's debug information."""

import ctypes
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from elftools.elf.elffile import ELFFile

from tuner.init.survey.compiler import PROBE

_ENCODINGS = {2: "bool", 3: "complex", 4: "float", 5: "int", 6: "int", 7: "uint", 8: "uint", 16: "uint"}
_NUMBERS = {
    "__half": "float16", "__nv_bfloat16": "bfloat16", "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2", "complex<float>": "complex64", "complex<double>": "complex128",
}  # fmt: skip
_SPACES = {4: "constant", 5: "device"}


@dataclass(frozen=True)
class CType:
    name: str
    nbytes: int
    dtype: str | None = None
    """A number's."""
    target: "CType | None" = None
    """What a pointer points to, or an array holds."""
    count: int | None = None
    """An array's."""
    members: tuple["Member", ...] = ()
    is_const: bool = False

    @property
    def is_pointer(self) -> bool:
        return self.target is not None and self.count is None

    def leaves(self) -> list["CType"]:
        """The distinct numbers and pointers that it is made of."""
        if self.count is not None and self.target:
            return self.target.leaves()
        return list({leaf: 0 for member in self.members for leaf in member.kind.leaves()}) or [self]


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    kind: CType
    is_bit_field: bool = False


@dataclass(frozen=True)
class Variable:
    symbol: str
    name: str
    kind: CType
    space: str


def read_types(image: bytes) -> tuple[list[CType], list[Variable]]:
    # Only addresses are relocated, and those are of no interest.
    information = ELFFile(io.BytesIO(image)).get_dwarf_info(relocate_dwarf_sections=False)
    arguments, variables = [], []
    for unit in information.iter_CUs():
        for entry in _children(unit.get_top_DIE(), "variable"):
            if (symbol := _name(entry)) == PROBE:
                function = _underlying(_type_of(_underlying(_type_of(entry))))
                arguments = [_read(_type_of(item)) for item in _children(function, "formal_parameter")]
            elif space := _SPACES.get(_value(entry, "address_class")):
                variables.append(Variable(symbol, demangled(symbol), _read(_type_of(entry)), space))
    return arguments, variables


def demangled(symbol: str) -> str:
    """As the source would write it."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()
    return re.sub(r"\(anonymous namespace\)::|_INTERNAL_\w+::", "", name)


def _value(entry: Any, attribute: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return found and found.value


def _name(entry: Any) -> str:
    return (_value(entry, "name") or b"").decode(errors="replace")


def _children(entry: Any, *tags: str) -> Iterator[Any]:
    return (child for child in entry.iter_children() if str(child.tag).removeprefix("DW_TAG_") in tags)


def _type_of(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _underlying(entry: Any) -> Any:
    return _underlying(_type_of(entry)) if entry.tag == "DW_TAG_typedef" else entry


def _read(entry: Any, pointers: int = 0) -> CType:
    """`pointers` counts those followed so far, since a struct may point to its own type."""
    if entry is None or pointers > 2:
        return CType("void", 1)
    name, nbytes = demangled(_name(entry)), _value(entry, "byte_size") or 0
    match entry.tag.removeprefix("DW_TAG_").removesuffix("_type"):
        case "const":
            return replace(_read(_type_of(entry), pointers), is_const=True)
        case "volatile" | "restrict":
            return _read(_type_of(entry), pointers)
        case "typedef":
            meaning = _read(_type_of(entry), pointers)
            return replace(meaning, name=name) if name.endswith("Object_t") or not meaning.name else meaning
        case "pointer" | "reference":
            target = _read(_type_of(entry), pointers + 1)
            return CType(f"{target.name}*", 8, target=target)
        case "array":
            item = _read(_type_of(entry), pointers)
            sizes = [
                _value(size, "count") or (_value(size, "upper_bound") or 0) + 1
                for size in _children(entry, "subrange_type")
            ]
            count = math.prod(sizes)
            return CType(f"{item.name}[{count}]", item.nbytes * count, None, item, count, (), item.is_const)
        case "enumeration":
            return CType(name, nbytes, f"int{8 * nbytes}")
        case "base":
            kind = _ENCODINGS.get(_value(entry, "encoding"))
            return CType(name, nbytes, kind if kind in ("bool", None) else f"{kind}{8 * nbytes}")
        case "structure" | "class" | "union":
            if dtype := _NUMBERS.get(name.rpartition("::")[2]):
                return CType(name, nbytes, dtype)
            members = list(_members(entry, pointers))
            if entry.tag == "DW_TAG_union_type":
                members = sorted(members, key=lambda member: -member.kind.nbytes)[:1]
            return CType(name, nbytes, members=tuple(members))
    return CType(name or "void", nbytes or 1)


def _members(entry: Any, pointers: int) -> Iterator[Member]:
    for child in _children(entry, "member", "inheritance"):
        if _value(child, "declaration"):  # A static member.
            continue
        offset = _value(child, "data_member_location") or 0
        if isinstance(offset, list):  # DWARF 2 has an instruction here: add this LEB128 number.
            offset = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(offset[1:]))
        kind = _read(_type_of(child), pointers)
        if child.tag == "DW_TAG_member" or kind.members:
            yield Member(_name(child) or "base", offset, kind, bool(_value(child, "bit_size")))
