"""What a launch is given for each argument and symbol."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tuner.problem.spec.arguments import Array
from tuner.problem.spec.document import Document
from tuner.problem.spec.layout import layout_of
from tuner.problem.spec.members import Member, leaves
from tuner.records.dtypes import ElementType, is_exact
from tuner.records.steps import TEXTURE_FORMATS, Field, Null, Scalar, Struct, Texture


def passed(
    member: Member,
    types: Mapping[str, ElementType],
    scalars: Mapping[str, Any],
    textures: Mapping[str, Texture],
    source_aligns: bool,
) -> Field | Struct | None:
    """What a launch is given for `member`; None if that uses a parameter that the configuration lacks."""

    def field(leaf: Member, lane: int) -> Field:
        if leaf.argument.value is None:
            return Null(leaf.name) if leaf.is_null else textures.get(leaf.name, leaf.name)
        value = scalars[leaf.name][lane] if leaf.has_lanes else scalars[leaf.name]
        return Scalar(leaf.name, value.dtype.name, value.tobytes())

    if any(leaf.argument.value is not None and leaf.name not in scalars for leaf in leaves([member])):
        return None
    if not (member.fields or member.has_lanes):
        return field(member, 0)
    layout = layout_of(member, types)
    fields = tuple((offset, field(leaf, lane)) for offset, leaf, lane in layout.places)
    return Struct(member.name, layout.size, fields, source_aligns and bool(member.fields))


def texture_of(array: Array, document: Document) -> Texture:
    """The texture that the spec asks for over `array`. Raises InputError for one that CUDA cannot make."""
    section = array.argument.texture
    assert section
    dtype = array.dtype
    rank = len(array.shape)
    if array.lanes > 1:
        rank -= 1
    interpolates = section.filter == "linear"
    memory = section.memory or ("array" if rank > 1 or interpolates or section.normalized else "linear")
    as_floats = section.read == "normalized_float"
    faults = {
        "a texture has one to three axes": not 1 <= rank <= 3,
        "a texture's element has 1, 2 or 4 numbers": array.lanes == 3,
        f"a texture cannot hold {dtype.name}": dtype.name not in TEXTURE_FORMATS,
        "three axes need 'memory: array'": memory == "linear" and rank == 3,
        "one axis of linear memory is read by index, with no filter and no normalized coordinates": (
            memory == "linear" and rank == 1 and (interpolates or section.normalized)
        ),
        "a layered texture has two or three axes, and 'memory: array'": (
            section.layered and (rank == 1 or memory == "linear")
        ),
        "rows in linear memory must be multiples of 32 bytes; others need 'memory: array'": (
            memory == "linear" and rank == 2 and array.nbytes // array.shape[0] % 32
        ),
        "only integers of 8 or 16 bits are read as normalized floats": as_floats and not _is_narrow(dtype),
        "integers are filtered only with 'read: normalized_float'": (
            interpolates and is_exact(dtype) and not as_floats
        ),
        f"'address: {section.address}' needs 'normalized: true'; without it CUDA clamps, so write 'clamp'": (
            section.address in ("wrap", "mirror") and not section.normalized
        ),
    }
    for message, holds in faults.items():
        if holds:
            raise document.error(message, *array.keys, "texture")
    as_integers = is_exact(dtype) and not as_floats
    return Texture(
        array.argument.name, array.lanes, memory, section.filter, section.address, section.normalized,
        as_integers, section.layered,
    )  # fmt: skip


def _is_narrow(dtype: np.dtype) -> bool:
    return is_exact(dtype) and dtype.itemsize <= 2
