"""Which parameters reach the compiler, and so need a build for each of their values."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches

from tuner.problem.expressions import Expression
from tuner.problem.language import Source
from tuner.problem.spec.scope import applies
from tuner.records.hardware import typical_hardware
from tuner.records.values import Value, macro_text
from tuner.system.errors import InputError

log = logging.getLogger(__name__)


def sample_values(
    parameters: Mapping[str, Value], variables: Mapping[str, Value], defines: Mapping[str, Expression]
) -> dict[str, Value]:
    """Values to read a source with before there is a device. They need not meet the constraints."""
    values = {**typical_hardware("sm_90").variables, **variables, **parameters}
    for name, formula in defines.items():
        with suppress(InputError):
            if applies(formula, values):
                values[name] = formula(values)
    return values


def fill_flags(flags: Sequence[str], values: Mapping[str, Value]) -> tuple[str, ...]:
    """`flags`, with each `{NAME}` that `values` has replaced by its value."""
    filled = (re.sub(r"\{(\w+)\}", lambda m: macro_text(values.get(m[1], m[0])), flag) for flag in flags)
    return tuple(flag for flag in filled if flag)


def is_macro(
    name: str, where: str, source: Source, *, in_template: bool, in_launch: bool, taken: Collection[str]
) -> bool:
    """Whether a parameter is passed as a macro: not if it only fills in a launch or a template.

    If the source never uses it, this warns, or raises for what looks like a typo. `taken` has the spec's
    other names, which are not offered as the intended spelling.
    """
    if source.overrides(name):
        raise InputError(f"{where}: the source's own #define {name} would win; put it under #ifndef {name}")
    if name in source.identifiers:
        return not (in_template and name in source.template_parameters)
    unclaimed = source.identifiers - {*taken, *source.template_parameters, *source.constants}
    free = sorted(word for word in unclaimed if word.isupper() or not name.isupper())
    close = get_close_matches(name, free, 1, 0.8) or get_close_matches(name.upper(), free, 1, 0.8)
    used = in_template or in_launch
    message = f"{where}: {source.path.name} never uses {name}"
    if close and not used:
        raise InputError(f"{message}; did you mean '{close[0]}'?")
    if close:
        log.warning("%s, so it changes only the launch; did you mean '%s'?", message, close[0])
    elif not used:
        log.warning("%s, and neither does the launch", message)
    return not used
