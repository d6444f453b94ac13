"""Takes what users' programs printed out of a trial, since a report is made to be sent on."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tuner.records.command import TOOLCHAIN
from tuner.records.measurement import Measurement

LEFT_OUT = "What it printed is left out. `tuner explain` shows that, and `tuner report --logs` includes it."
_USERS_WORDS = re.compile(r"^([\w.]+ at .+?:\d+|[A-Z]+[a-z]\w*|the check fails): .*", re.DOTALL)
"""An exception's message or a check's, after what it is."""


def without_output(measurement: Measurement, attributes: Mapping[str, Any]) -> Measurement:
    """A compiler's messages about a kernel stay, and so do the tuner's own words on a wrong result."""
    is_program = attributes["toolchain"].startswith(TOOLCHAIN)
    is_function = attributes["toolchain"].startswith("Python")
    if measurement.status == "compile_error" and not (is_program or is_function):
        return measurement
    reason = _USERS_WORDS.sub(r"\1", measurement.reason)
    if is_program and measurement.status == "compile_error":
        reason = "the build failed"
    elif is_program and reason.startswith("the program's time is"):
        reason = "the program's time is not a number above 0"
    is_cut = reason != measurement.reason
    if measurement.status == "wrong_result" and not (is_program or is_cut):
        return measurement
    return replace(measurement, reason=reason, log=LEFT_OUT if is_cut or measurement.log else "")
