"""Durations as people write them."""

import re

from tuner.system.errors import InputError

_PART = r"(\d+(?:\.\d+)?)\s*(h|min|m|s|$)\s*"
_UNITS = {"h": 3600, "min": 60, "m": 60}


def seconds(text: str, where: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", text.lower()):
        raise InputError(f"{where}: expected a duration such as 90s, 10m or 1h30m, not '{text}'")
    return sum(float(number) * _UNITS.get(unit, 1) for number, unit in re.findall(_PART, text.lower()))
