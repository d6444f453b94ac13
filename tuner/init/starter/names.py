"""What a name suggests, where neither the compiler nor the file's own launch tells."""

import re


def _matcher(pattern: str) -> "re.Pattern[str]":
    return re.compile(pattern, re.IGNORECASE)


_BUILD_OR_HARDWARE = _matcher(
    r"^_|debug|verbose|warp_?size|wave\w*size|^warp$|lanes$|trace|profil|check|verif|valid|test|print|assert|seed"
    r"|version|(^|_)(arch|log|logging|device|iterations|repeats|pi|cuda|cudart)(_|$)|_(h|hh|hpp|cuh|included)_*$"
)
TUNING = _matcher(
    r"block|tile|thread|unroll|_per_|stage|warps|vec|chunk|item|split|shmem|smem|shared|prefetch"
)
_PROBLEM = _matcher(
    r"^([nmkdhwc]|n[xyz]|size|len|length|width|height|depth|dim|cols)$|image|filter|mask|radius|bins|head|channel"
    r"|batch|hidden|seq|input|output|matrix|array|data|(num|^n)_?(rows|cols|elem|points)|problem|domain|grid_(w|h)"
    r"|causal|bias|relu|trans|^k?(has|is)_?[a-z]|^do_|kernel_?size|taps|order|epsilon|top_?k"
)
THREADS = _matcher(r"threads|block_?(size|dim|[xyz]$|$)|^b[xyz]$|^bs$|tpb|work_?group")
SWITCH = _matcher(r"(^|_)(use|enable|with|do|no)(_|$)")
INNER_AXIS = _matcher(r"width|col|^n?x$|^w$|dim|hidden|len")
OUTER_AXIS = _matcher(r"height|row|^n?[yz]$|^[hmb]$|batch|depth")
PITCH = _matcher(r"^ld[a-z]?$|pitch|.stride|stride.")
USUALLY_ZERO = _matcher(r"offset|start|begin|first|seed|flag|mode|^pad|axis|shift|^is_|^use_|type|^lo")
USUALLY_ONE = _matcher(r"^stride$|^inc|dilation|^step$|scale|alpha|val|^a$")
SMALL_COUNT = _matcher(
    r"radius|iter|steps|taps|repeat|kernel_?(size|[hw])|filter|window|halo|^top_?k$|^k_?[hw]$"
)
_USUAL_VALUES = {
    r"warp_?size": 32, SWITCH.pattern: 0, r"^b[mn]$": 64, r"^bk$": 8,
    r"^t[mn]$|warps|items|per_thread": 4, r"tile(_?(dim|size|width))?$": 16, r"head|^d$|dim$": 64,
    SMALL_COUNT.pattern: 3,
}  # fmt: skip
"""The first pattern that matches decides."""


def is_tunable(name: str) -> bool:
    """False for a switch of the build, a fact of the hardware, and a size of the problem."""
    return not _BUILD_OR_HARDWARE.search(name) and bool(TUNING.search(name) or not _PROBLEM.search(name))


def is_problem_size(name: str) -> bool:
    return not _BUILD_OR_HARDWARE.search(name) and not is_tunable(name)


def is_block_size(name: str) -> bool:
    return bool(THREADS.search(name)) and not re.search(r"(?i)per_?thread", name)


def axis_of(name: str) -> int:
    """0, 1 or 2 for a name that suggests x, y or z. One that suggests none counts as x."""
    if re.search(r"(?i)z$|_z_", name):
        return 2
    if re.search(r"(?i)y$|_y_|height|rows", name):
        return 1
    return 0


def guess_value(name: str, *, is_1d_block: bool) -> int:
    """A usual value for a macro or a template's parameter that the file gives none."""
    if is_block_size(name):
        if is_1d_block:
            return 128
        return 16 if axis_of(name) == 0 else 8
    for pattern, value in _USUAL_VALUES.items():
        if _matcher(pattern).search(name):
            return value
    return 1024 if is_problem_size(name) else 1


def values_around(name: str, given: int) -> list[int]:
    """The values to try for a parameter: the `given` one first, then a few smaller and larger ones."""
    if not given or (given == 1 and SWITCH.search(name)):
        return [given, 1 - given]
    values = [given, given // 2, 2 * given, 4 * given]
    if THREADS.search(name) and given >= 32:
        if given > 256:
            values.append(given // 4)
        values = [value for value in values if 32 <= value <= max(given, 1024)]
    return [given, *sorted(set(values) - {0, given})]
