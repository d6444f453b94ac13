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
    head: str
    """Its statement, with `{}` for its body."""
    members: dict[str, str]
    """Each one's statement."""


def with_alignments(members: Sequence[Member], written: Sequence[Argument], source: Source) -> list[Member]:
    """`written` has them as the spec does, with the fields' own names."""
    if not any(member.fields for member in members) or ALIGNING_WORDS.isdisjoint(source.identifiers):
        return list(members)
    declarations = [found for data in source.files.values() for found in _declarations(data)]

    def aligned(member: Member, argument: Argument) -> Member:
        if not (fields := argument.fields):
            return member
        readings = {
            (_alignment(found.head), *(_alignment(found.members[field.name]) for field in fields))
            for found in declarations
            if all(field.name in found.members for field in fields)
        }
        whole, *each = readings.pop() if len(readings) == 1 else [1] * (1 + len(fields))
        parts = zip(member.fields, fields, each, strict=True)
        inner = tuple(replace(aligned(part, field), starts_on=step) for part, field, step in parts)
        return replace(member, fields=inner, rounds_to=whole)

    return list(map(aligned, members, written))


def _alignment(statement: str) -> int:
    return max([1, *map(int, _ALIGNMENT.findall(statement))])


def _declarations(data: bytes) -> list[_Declaration]:
    found, body = [], list[str]()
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
                own = [text.strip() for text in body]
                found.append(_Declaration(head, {n: text for text in own for n in _DECLARED.findall(text)}))
            statements.append("")
        else:
            statements[-1] += token
    return found
