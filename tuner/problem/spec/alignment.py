"""Gives structs the `alignas` that their declarations have, found by the names of their fields.

A struct with no such declaration keeps the plain layout. Either way its size is checked against the binary.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuner.problem.language import Source
from tuner.problem.spec.bare_code import bare_code
from tuner.problem.spec.members import Member
from tuner.problem.spec.schema import Argument

ALIGNING_WORDS = frozenset({"alignas", "__align__", "aligned", "__aligned__", "__builtin_align__"})
_ALIGNMENT = re.compile(rf"\b(?:{'|'.join(sorted(ALIGNING_WORDS))})\s*\(\s*(\d{{1,3}})\s*\)")
_DECLARED = re.compile(r"\b(\w+)\s*(?:[\[,={]|__attribute__|$)")


@dataclass(frozen=True)
class _Declaration:
    """A struct or a class as the source declares it."""

    head: str
    """Its statement, with `{}` for its body."""
    members: dict[str, str]
    """The statement that declares each member, by the member's name."""


def with_alignments(members: Sequence[Member], written: Sequence[Argument], source: Source) -> list[Member]:
    """`members`, with the `alignas` that the source gives each struct and field.

    `written` is the same list as the spec has it, where the fields still have their names in the source.
    """
    if not any(member.fields for member in members) or ALIGNING_WORDS.isdisjoint(source.identifiers):
        return list(members)
    declarations = [found for data in source.files.values() for found in _declarations(data)]

    def aligned(member: Member, argument: Argument) -> Member:
        fields = argument.fields
        if not fields:
            return member
        readings = {
            (_alignment(found.head), *(_alignment(found.members[field.name]) for field in fields))
            for found in declarations
            if all(field.name in found.members for field in fields)
        }
        if len(readings) == 1:
            of_struct, *of_fields = readings.pop()
        else:  # No declaration has these fields, or several do and disagree.
            of_struct = 1
            of_fields = [1] * len(fields)
        parts = zip(member.fields, fields, of_fields, strict=True)
        inner = tuple(replace(aligned(part, field), starts_on=step) for part, field, step in parts)
        return replace(member, fields=inner, rounds_to=of_struct)

    return list(map(aligned, members, written))


def _alignment(statement: str) -> int:
    return max([1, *map(int, _ALIGNMENT.findall(statement))])


def _declarations(data: bytes) -> list[_Declaration]:
    """The structs and classes that a source file declares."""
    found = []
    body: list[str] = []
    blocks = [[""]]  # The statements of each block that is open. Its last is not yet complete.
    for token in re.split(r"([{};])", bare_code(data)):
        statements = blocks[-1]
        if token == "{":
            blocks.append([""])
        elif token == "}" and len(blocks) > 1:
            body = blocks.pop()
            blocks[-1][-1] += "{}"
        elif token == ";":
            # A function that came before ends with no semicolon.
            head = "{}".join(statements[-1].split("{}")[-2:])
            if "{}" in head and re.search(r"\b(?:struct|class)\b", head):
                members = {}
                for statement in map(str.strip, body):
                    for name in _DECLARED.findall(statement):
                        members[name] = statement
                found.append(_Declaration(head, members))
            statements.append("")
        else:
            statements[-1] += token
    return found
