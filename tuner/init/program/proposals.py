"""Which constants are worth tuning for a program's heavy kernels, and with which values."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.init.program.dependence import Sources, Use
from tuner.problem.spec.constant_files import LIMIT_MIB
from tuner.problem.spec.definitions import Definition, code_of, definitions_in
from tuner.system.files import MIB

MOST_CONSTANTS = 8
HEAVY_SHARE = 0.03
MOST_THREADS = 1024
LARGEST = 4096
"""A larger constant is taken for the size of the problem."""

_AMOUNT_OF_WORK = re.compile(
    r"(?:\b|_)(?:n|num|max)?_?(?:it(?:er\w*|s)|rep(?:s?|eat\w*|etitions?)|runs?|trials?)(?:\b|_)"
)
"""Fewer of these would be faster, and often give the same results."""
_OF_THE_HARDWARE = re.compile(r"warp_?(?:size|sz|width)|threads_per_warp|log2?_|banks")


@dataclass(frozen=True)
class Proposal:
    """A constant to tune."""

    name: str
    values: list[int]
    files: list[Path]
    kernel: str
    """The heaviest that depends on it."""


def short_name(kernel: str) -> str:
    """`scan` for `void ns::scan<float, 4>(float*)`."""
    return re.split(r"[<(]", kernel)[0].split()[-1].rpartition("::")[2] if kernel.strip("<( ") else kernel


def propose(files: Sequence[Path], time_ns: Counter[str]) -> tuple[list[Proposal], list[str]]:
    """With notes on what was left out."""
    texts = {path: path.read_bytes() for path in files if path.stat().st_size <= LIMIT_MIB * MIB}
    texts = {path: text for path, text in texts.items() if _is_code(text)}
    sources = Sources(map(code_of, texts.values()))
    places: dict[str, list[tuple[Path, Definition]]] = defaultdict(list)
    for path, text in texts.items():
        for definition in definitions_in(text):
            places[definition.name].append((path, definition))
    notes = []
    users: dict[str, tuple[Use, str]] = {}
    for kernel in _heavy(time_ns):
        if not sources.has_kernel(kernel):
            notes.append(f"the source of {kernel} is not among the project's files")
        for name, use in sorted(sources.uses(kernel).items()) if sources.has_kernel(kernel) else ():
            if name in places and (name not in users or use < users[name][0]):
                users[name] = use, kernel
    proposals = []
    for name, (use, kernel) in sorted(users.items(), key=lambda item: item[1][0]):
        values = {definition.value for _, definition in places[name]}
        if not any(_may_be_knob(name, value) for value in values):
            continue
        if len(values) > 1:
            where = ", ".join(f"{path.name}:{definition.line}" for path, definition in places[name][:4])
            notes.append(f"{name} is left out, since it has several values ({where})")
            continue
        own = list(dict.fromkeys(path for path, _ in places[name]))
        proposals.append(Proposal(name, _values_around(int(values.pop()), use), own, kernel))
    if len(proposals) > MOST_CONSTANTS:
        notes.append(f"you could also tune {', '.join(p.name for p in proposals[MOST_CONSTANTS:][:20])}")
    return proposals[:MOST_CONSTANTS], notes


def _is_code(text: bytes) -> bool:
    return b"\0" not in text and bool(
        re.search(rb"#\s*(?:define|include)\b|\b(?:const|constexpr|__global__)\b", text)
    )


def _heavy(time_ns: Counter[str]) -> list[str]:
    """The heaviest first. The instances of a template count as one."""
    merged: Counter[str] = Counter()
    for kernel, time in time_ns.items():
        merged[short_name(kernel)] += time
    return [kernel for kernel, time in merged.most_common() if time >= HEAVY_SHARE * merged.total()]


def _may_be_knob(name: str, value: object) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    is_size = type(value) is int and 1 <= value <= LARGEST
    return is_size and not (_AMOUNT_OF_WORK.search(words) or _OF_THE_HARDWARE.search(words))


def _values_around(value: int, use: Use) -> list[int]:
    """Halves and doubles, which keep whatever divides by it, and reach further up from a small value."""
    smaller = [value // factor for factor in (4, 2) if value % factor == 0]
    factors = (2, 4) if len(smaller) == 2 and use != Use.GRID else (2, 4, 8)
    larger = [value * factor for factor in factors]
    if use == Use.SHAPE and value <= MOST_THREADS:
        larger = [other for other in larger if other <= MOST_THREADS]
        if not larger and value % 8 == 0:
            smaller.insert(0, value // 8)
    return [*smaller, value, *larger]
