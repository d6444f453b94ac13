"""What a study's results were compared with, in the words of its summary and its manifest."""

from collections.abc import Mapping
from typing import Any

from tuner.records.command import TOOLCHAIN

ATTRIBUTE = "checked_against"
STAND_IN = "stand_in"
REFERENCE = "a reference"
DEFAULTS_RESULTS = "the default configuration"
OWN_CHECK = "nothing: only the spec's check has judged the results"
EXIT_STATUS = "nothing: only the program's exit status has judged the results"


def checked_against(attributes: Mapping[str, Any]) -> str:
    if ATTRIBUTE in attributes:
        return attributes[ATTRIBUTE]
    if attributes["toolchain"].startswith(TOOLCHAIN):
        return EXIT_STATUS
    return REFERENCE if attributes["has_reference"] else DEFAULTS_RESULTS


def doubt_about(attributes: Mapping[str, Any]) -> str:
    """Follows the word "checked". Empty where there is a reference."""
    basis = checked_against(attributes)
    if basis == DEFAULTS_RESULTS and STAND_IN in attributes:
        return f"only against the outputs of {attributes[STAND_IN]}: there is no reference"
    if basis == DEFAULTS_RESULTS:
        return "against the default configuration's outputs only: there is no reference"
    return "" if basis == REFERENCE else f"against {basis}"
