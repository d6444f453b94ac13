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
from tuner.problem.spec.constant_files import ConstantFiles
from tuner.problem.spec.document import Document
from tuner.problem.spec.domains import Domains
from tuner.problem.spec.schema import Range, Spec
from tuner.problem.spec.scope import Scope
from tuner.records.hardware import VARIABLES
from tuner.records.values import IDENTIFIER, Configuration, Value, show
from tuner.system.errors import did_you_mean

log = logging.getLogger(__name__)


def read_parameters(
    spec: Spec, document: Document, source: Source, conf: Path | None, constants: ConstantFiles | None
) -> tuple[list[Axis], Configuration, list[Rule]]:
    """The axes, each parameter's default or else first value, and the conf's rules."""
    where = document.where
    domains = Domains(spec)
    defaults = Domains(spec)
    for name, values in spec.parameters.items():
        for index, value in enumerate(values):
            domains.add(name, value, where("parameters", name, index))
    for name, value in spec.default.items():
        defaults.add(name, value, where("default", name))
    listed = domains.by_parameter()
    given = defaults.by_parameter()
    for name in given:
        if listed and name not in listed and get_close_matches(name, listed.keys() - given.keys()):
            raise document.error(f"unknown parameter{did_you_mean(name, listed)}", "default", name)
    members = [member for group in spec.groups.values() for member in group]
    declared = list(dict.fromkeys([*listed, *given, *members, *spec.limits]))
    fallback = {name: values[0] for name, values in (listed | given).items()}

    required = []
    if conf:
        domains = Domains(spec)
        examples = {name: listed.get(name, []) + given.get(name, []) for name in declared}
        known = _conf_names(spec, source, examples)
        if constants and not spec.parameters:
            known = {name: [] for name in constants.names} | known
        required = read_conf(conf, known, domains)
    axes = domains.axes(declared, fallback, str(conf or where("parameters")))
    if not axes:
        raise document.error("there is nothing to tune; give 'parameters' or 'space'")
    first = {name: axis.column(name)[0] for axis in axes for name in axis.parameters}
    if constants and spec.command:
        in_formulas = re.findall(IDENTIFIER, " ".join(map(str, [*spec.formulas.values(), *spec.only_for])))
        in_files = constants.defaults(axes, {*placeholders(spec.command), *in_formulas})
        for name, value in in_files.items():
            if name in given and given[name] != [value]:
                raise document.error(f"its default is the {show(value)} that the source has", "default", name)
        fallback |= in_files
    return axes, Configuration(first | fallback), required


def _conf_names(spec: Spec, source: Source, examples: dict[str, list[Value]]) -> dict[str, list[Value]]:
    """The parameters and groups that a conf may name, each with examples of its values, if there are any."""
    for name, limit in spec.limits.items():
        if not isinstance(limit, Range):
            examples[name] += limit
    names = [*spec.groups]
    if not spec.parameters and not spec.limits:
        # The conf alone declares the parameters: any macro-like name that the source or the spec uses.
        parts = spec.kernel.name, spec.launch, spec.arguments, spec.symbols, spec.constraints
        in_flags = re.findall(rf"{{({IDENTIFIER})}}", " ".join(spec.kernel.flags))
        text = " ".join([*map(str, parts), *in_flags])
        words = {word for word in re.findall(IDENTIFIER, text) if word.isupper()}
        words |= {w for w in source.identifiers if not w.islower() or "_" in w.strip("_")}
        if spec.command:
            words |= placeholders(spec.command) - {*VARIABLES}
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
    """`axes`, with the conditions of `only_for` applied.

    An axis that only some configurations have gets one more value, None, for the others. An axis that no
    configuration has is left out.
    """
    kept = []
    unused = []
    for axis in axes:
        when = conditions.get(axis.parameters[0])
        if not when:
            kept.append(axis)
            continue
        deciding = [other for other in axes if when.names & set(other.parameters)]
        choices = Space(deciding, [when])
        size = choices.size if deciding and when.names <= choices.columns.keys() else None
        if size == 0:
            if len(axis.values) > 1:
                unused.append(axis.name)
        elif size == choices.combinations:
            kept.append(axis)
        else:
            absent = (None,) * len(axis.parameters)
            kept.append(replace(axis, values=(*axis.values, absent), when=when))
    if unused:
        log.warning("the values of %s are not used: no choice in this space has them", ", ".join(unused))
    return kept
