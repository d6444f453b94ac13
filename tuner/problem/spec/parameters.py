"""A kernel's parameters: their values, from the spec or a conf, and the choices that each exists for."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from tuner.problem.expressions import Expression
from tuner.problem.language import Source
from tuner.problem.space import Axis, Space
from tuner.problem.spec.command import placeholders
from tuner.problem.spec.conf import Rule, read_conf
from tuner.problem.spec.document import Document
from tuner.problem.spec.domains import Domains
from tuner.problem.spec.schema import Range, Spec
from tuner.problem.spec.scope import Scope
from tuner.records.hardware import VARIABLES
from tuner.records.values import IDENTIFIER, Configuration, Value
from tuner.system.errors import did_you_mean

log = logging.getLogger(__name__)


def read_parameters(
    spec: Spec, document: Document, source: Source, conf: Path | None
) -> tuple[list[Axis], Configuration, list[Rule]]:
    """The axes, each parameter's default or else first value, and the conf's rules."""
    where = document.where
    domains, defaults = Domains(spec), Domains(spec)
    for name, values in spec.parameters.items():
        for index, value in enumerate(values):
            domains.add(name, value, where("parameters", name, index))
    for name, value in spec.default.items():
        defaults.add(name, value, where("default", name))
    listed, given = domains.by_parameter(), defaults.by_parameter()
    for name in given:
        if listed and name not in listed and get_close_matches(name, listed.keys() - given.keys()):
            raise document.error(f"unknown parameter{did_you_mean(name, listed)}", "default", name)
    members = [member for group in spec.groups.values() for member in group]
    declared = list(dict.fromkeys([*listed, *given, *members, *spec.limits]))
    fallback = {name: values[0] for name, values in (listed | given).items()}

    required = []
    if conf:
        domains = Domains(spec)
        known = _conf_names(spec, source, {n: listed.get(n, []) + given.get(n, []) for n in declared})
        required = read_conf(conf, known, domains)
    axes = domains.axes(declared, fallback, str(conf or where("parameters")))
    if not axes:
        raise document.error("there is nothing to tune; give 'parameters' or 'space'")
    first = {name: axis.column(name)[0] for axis in axes for name in axis.parameters}
    return axes, Configuration(first | fallback), required


def _conf_names(spec: Spec, source: Source, examples: dict[str, list[Value]]) -> dict[str, list[Value]]:
    for name, limit in spec.limits.items():
        examples[name] += [] if isinstance(limit, Range) else limit
    names = [*spec.groups]
    if not spec.parameters and not spec.limits:
        # The conf alone declares the parameters: any macro-like name that the source or the spec uses.
        parts = spec.kernel.name, spec.launch, spec.arguments, spec.symbols, spec.constraints
        text = " ".join([*map(str, parts), *re.findall(rf"{{({IDENTIFIER})}}", " ".join(spec.kernel.flags))])
        words = {word for word in re.findall(IDENTIFIER, text) if word.isupper()}
        words |= {w for w in source.identifiers if not w.islower() or "_" in w.strip("_")}
        words |= placeholders(spec.command) - {*VARIABLES} if spec.command else set()
        names += sorted(words - {*spec.workloads[0], *spec.workload_options, *spec.defines, *spec.formulas})
    return {name: [] for name in names} | examples


def read_conditions(spec: Spec, scope: Scope, axes: list[Axis]) -> dict[str, Expression]:
    """For each parameter that `only_for` names, when it exists."""
    members = {axis.name: axis.parameters for axis in axes}
    conditions: dict[str, Expression] = {}
    for text, names in spec.only_for.items():
        for name in names:
            if name not in members:
                message = f"unknown parameter or group '{name}'{did_you_mean(name, members)}"
                raise scope.document.error(message, "only_for", text)
            if members[name][0] in conditions:
                raise scope.document.error(f"{name} is given twice; join the two with 'or'", "only_for", text)
            conditions |= dict.fromkeys(members[name], scope.read(text, "only_for", text))
    return conditions


def conditioned(axes: list[Axis], conditions: Mapping[str, Expression]) -> list[Axis]:
    """An axis that some choices lack gets a value for that. One that all choices lack is left out."""
    kept, unused = [], []
    for axis in axes:
        if not (when := conditions.get(axis.parameters[0])):
            kept.append(axis)
            continue
        deciding = [other for other in axes if when.names & set(other.parameters)]
        choices = Space(deciding, [when])
        size = choices.size if deciding and when.names <= choices.columns.keys() else None
        if size == 0:
            unused += [axis.name] * (len(axis.values) > 1)
        elif size == choices.combinations:
            kept.append(axis)
        else:
            kept.append(replace(axis, values=(*axis.values, (None,) * len(axis.parameters)), when=when))
    if unused:
        log.warning("the values of %s are not used: no choice in this space has them", ", ".join(unused))
    return kept
