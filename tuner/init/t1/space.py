"""A T1 file's parameters and problem size, and its other expressions in terms of them."""

import ast
from typing import Any

from tuner.init.draft import Draft
from tuner.init.survey.formulas import Formula, call, constant, names_in, simplified, substituted, value_of
from tuner.init.t1.expressions import ValueLists, formula_of
from tuner.init.t1.format import Parameter, Problem
from tuner.records.values import Value
from tuner.system.errors import InputError


class Space:
    def __init__(self, problem: Problem, draft: Draft) -> None:
        self._problem, self._draft = problem, draft
        self._constants = {
            n: constant(v) for n, v in problem.benchmark_config.items() if type(v) in (int, float)
        }
        self.parameters: dict[str, list[Value]] = {}
        for parameter in problem.configuration_space.tuning_parameters:
            if parameter.name in self.parameters:
                raise InputError(f"the parameter {parameter.name} is given twice")
            self.parameters[parameter.name] = self._values(parameter)
            self._constants.pop(parameter.name, None)
        self.workload: dict[str, int] = {}
        self.problem_size: list[Formula] = []
        for axis, text in zip("XYZ", problem.kernel_specification.problem_size, strict=False):
            size = self.size(text, "ProblemSize")
            if value := value_of(size):
                self.workload[f"PROBLEM_{axis}"], size = int(value), ast.Name(f"PROBLEM_{axis}")
            self.problem_size.append(size)

    def formula(self, text: object, where: str, *further_names: str) -> Formula:
        names = [*self.parameters, *self.workload, *self._constants, *further_names]
        return substituted(formula_of(text, where, self.parameters, [*self.workload], names), self._constants)

    def size(self, text: object, where: str) -> Formula:
        """A whole number, cut off as both tuners do."""
        formula = simplified(self.formula(text, where))
        if isinstance(formula, ast.Constant) and isinstance(formula.value, str):
            raise InputError(f"{where}: {text} is no number")
        is_whole = not any(
            isinstance(node, ast.Div) or isinstance(getattr(node, "value", 0), float)
            for node in ast.walk(formula)
        )
        return formula if is_whole else simplified(call("int", formula))

    def largest(self, size: Formula) -> Formula:
        """With each parameter at the end of its values that makes the size largest."""
        values = self.workload | {name: values[0] for name, values in self.parameters.items()}
        chosen: dict[str, Any] = {
            name: max(self.parameters[name], key=lambda value: value_of(size, values | {name: value}) or 0)
            for name in names_in(size)
            if name in self.parameters
        }
        return simplified(substituted(size, {name: constant(value) for name, value in chosen.items()}))

    def write(self) -> None:
        draft, given = self._draft, self._problem.configuration_space
        draft.lines.append("")
        draft.section("parameters")
        for name, values in self.parameters.items():
            draft.add(name, values, depth=1)
        conditions = []
        for condition in given.conditions:
            try:
                conditions.append(self.formula(condition.expression, "a condition is left out"))
            except InputError as error:
                draft.note(str(error))
        if conditions:
            draft.section("constraints")
        for formula in conditions:
            draft.add(None, ast.unparse(formula), depth=1)

        default = {}
        for parameter in (parameter for parameter in given.tuning_parameters if parameter.default):
            if (value := parameter.default[0]) in (values := self.parameters[parameter.name]):
                default[parameter.name] = values[values.index(value)]
            else:
                draft.note(
                    f"the Default of {parameter.name} is left out, since {value} is not among its values"
                )
        whole = self.workload | {name: values[0] for name, values in self.parameters.items()} | default
        if default and (broken := [formula for formula in conditions if not value_of(formula, whole)]):
            draft.note(f"the Defaults are left out, since they break {ast.unparse(broken[0])}")
        elif default:
            draft.add("default", default)
        if self.workload:
            draft.comment("ProblemSize. A size below that is a plain number does not follow it.")
            draft.add("workloads", [self.workload])

    def _values(self, parameter: Parameter) -> list[Value]:
        try:
            return ValueLists(f"the Values of {parameter.name}").read(parameter.values)
        except InputError as error:
            if not parameter.default:
                raise
            self._draft.note(f"{error}; only its Default is kept")
            return ValueLists(f"the Default of {parameter.name}").read(parameter.default)
