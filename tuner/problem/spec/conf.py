"""The conf file: a parameter and its values a line, and `require` and `skip` lines. See docs/conf.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.problem.spec.domains import Domains
from tuner.records.values import Value, value_like
from tuner.system.errors import InputError, did_you_mean
from tuner.system.files import read_text

_LINE = re.compile(r"([^\s,;:=]*)[\s,;:=]*(.*)")


@dataclass(frozen=True)
class Rule:
    """A `require` or `skip` line of a conf, without its first word."""

    text: str
    where: str
    skips: bool


def read_conf(path: Path, known: Mapping[str, list[Value]], domains: Domains) -> list[Rule]:
    """Adds the file's values to `domains`, and returns its `require` and `skip` lines.

    `known` has the parameters and groups that the file may name, each with examples of its values.
    """
    spellings = {name.casefold(): name for name in sorted(known, reverse=True)}
    constraints = []
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path, limit_mib=1)), start=1):
        where = f"{path}:{number}"
        if "\0" in line:
            raise InputError(f"{where}: not UTF-8 text; save the file as UTF-8")
        match = _LINE.fullmatch(line.partition("#")[0].strip().strip(",;").strip())
        if not match or not match[0]:
            continue
        word, rest = match.groups()
        name = word if word in known else spellings.get(word.casefold())
        if word.casefold() == "require" or (word.casefold() == "skip" and not name):
            constraints.append(Rule(rest, where, word.casefold() == "skip"))
        elif name:
            _add_values(name, rest, known, domains, where)
        else:
            hint = did_you_mean(word, [*map(str.lower, known), "require", "skip"])
            raise InputError(f"{where}: unknown parameter '{word[:60]}'{hint}")
    if not domains.by_parameter():
        raise InputError(f"{path}: no line gives a parameter's values")
    return constraints


def _add_values(name: str, text: str, known: Mapping[str, list[Value]], domains: Domains, where: str) -> None:
    """Adds what follows `name` on a line: any number of values for a parameter, or one value for a group."""
    members = domains.members(name)
    has_fractions = any(isinstance(value, float) for member in members for value in known.get(member, []))
    comma = re.search(r"\d+,\d+", text)
    if comma and (has_fractions or re.search(r"\w[\s;]+\w", text)):
        raise InputError(
            f"{where}: '{comma[0]}' may be one number or two; put spaces between values and none inside one"
        )
    if len(members) > 1:
        text = re.sub(r"(?<=\d)\s*[xX×]\s*(?=\d)", " ", text)
    words = [word for word in re.split(r"[\s,;]+", text) if word]
    if not words:
        raise InputError(f"{where}: {name} has no values")
    if len(members) == 1:
        for word in words:
            domains.add(name, _value(name, word, known, where), where)
    elif len(words) == len(members):
        parts = [_value(member, word, known, where) for member, word in zip(members, words, strict=True)]
        domains.add(name, parts, where)
    else:
        raise InputError(
            f"{where}: {name} takes {len(members)} values ({', '.join(members)}), not {len(words)}"
        )


def _value(name: str, word: str, known: Mapping[str, list[Value]], where: str) -> Value:
    try:
        return value_like(word, known.get(name, []))
    except ValueError as expected:
        raise InputError(f"{where}: {name} takes {expected}, not '{word[:60]}'") from None
