"""Takes what users' programs printed out of a trial, since a report is made to be sent on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tuner.records.command import TOOLCHAIN
from tuner.records.measurement import Measurement

LEFT_OUT = "What it printed is left out. `tuner explain` shows that, and `tuner report --logs` includes it."


def without_output(measurement: Measurement, attributes: Mapping[str, Any]) -> Measurement:
    """A compiler's messages about a kernel stay, and so do the tuner's own words on a wrong result."""
    is_program = attributes["toolchain"].startswith(TOOLCHAIN)
    if not is_program and measurement.status in ("compile_error", "wrong_result"):
        return measurement
    reason = measurement.reason
    if is_program and measurement.status == "compile_error":
        reason = "the build failed"
    elif is_program and reason.startswith("the program's time is"):
        reason = "the program's time is not a number above 0"
    return replace(measurement, reason=reason, log=measurement.log and LEFT_OUT)
