"""A T1 file's parameters and problem size, and its other expressions in terms of them."""

import ast
from typing import Any

from tuner.init.draft import Draft
from tuner.init.survey.formulas import Formula, call, constant, names_in, simplified, substituted, value_of
from tuner.init.t1.expressions import ValueListReader, formula_of
from tuner.init.t1.format import T1Parameter, T1Problem
from tuner.records.values import Value
from tuner.system.errors import InputError


class T1Space:
    """A T1 file's parameters, conditions and problem size, under the names that they get in the spec."""

    def __init__(self, problem: T1Problem, draft: Draft) -> None:
        self._problem = problem
        self._draft = draft
        self._constants = {
            name: constant(value)
            for name, value in problem.benchmark_config.items()
            if type(value) in (int, float)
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
            value = value_of(size)
            if value:
                name = f"PROBLEM_{axis}"
                self.workload[name] = int(value)
                size = ast.Name(name)
            self.problem_size.append(size)

    def formula(self, text: object, where: str, *further_names: str) -> Formula:
        """The spec's formula for a T1 expression. `where` says in errors which key it is from."""
        names = [*self.parameters, *self.workload, *self._constants, *further_names]
        formula = formula_of(text, where, self.parameters, self.problem_size, names)
        return substituted(formula, self._constants)

    def size(self, text: object, where: str) -> Formula:
        """The formula for an expression that must be an integer. It is truncated, as both tuners do."""
        formula = simplified(self.formula(text, where))
        if isinstance(formula, ast.Constant) and isinstance(formula.value, str):
            raise InputError(f"{where}: {text} is no number")
        is_integer = not any(
            isinstance(node, ast.Div) or isinstance(getattr(node, "value", 0), float)
            for node in ast.walk(formula)
        )
        return formula if is_integer else simplified(call("int", formula))

    def largest(self, size: Formula) -> Formula:
        """The size with each parameter replaced by the one of its values that makes the size largest."""
        values = self._first_values()

        def maximizing_value(name: str) -> Any:
            return max(self.parameters[name], key=lambda value: value_of(size, values | {name: value}) or 0)

        chosen = {
            name: constant(maximizing_value(name)) for name in names_in(size) if name in self.parameters
        }
        return simplified(substituted(size, chosen))

    def write(self) -> None:
        """Adds `parameters`, `constraints`, `default` and `workloads` to the draft."""
        draft = self._draft
        draft.lines.append("")
        draft.section("parameters")
        for name, values in self.parameters.items():
            draft.add(name, values, depth=1)
        conditions = []
        for condition in self._problem.configuration_space.conditions:
            try:
                conditions.append(self.formula(condition.expression, "a condition is left out"))
            except InputError as error:
                draft.note(str(error))
        if conditions:
            draft.section("constraints")
        for formula in conditions:
            draft.add(None, ast.unparse(formula), depth=1)
        self._write_default(conditions)
        if self.workload:
            draft.comment("ProblemSize. A size below that is a plain number does not follow it.")
            draft.add("workloads", [self.workload])

    def _write_default(self, conditions: list[Formula]) -> None:
        default = {}
        for parameter in self._problem.configuration_space.tuning_parameters:
            if not parameter.default:
                continue
            value = parameter.default[0]
            values = self.parameters[parameter.name]
            if value in values:
                default[parameter.name] = values[values.index(value)]  # As the list has it: True for 1.
            else:
                self._draft.note(
                    f"the Default of {parameter.name} is left out, since {value} is not among its values"
                )
        if not default:
            return
        configuration = self._first_values() | default
        broken = [formula for formula in conditions if not value_of(formula, configuration)]
        if broken:
            self._draft.note(f"the Defaults are left out, since they break {ast.unparse(broken[0])}")
        else:
            self._draft.add("default", default)

    def _first_values(self) -> dict[str, Value]:
        """The workload, and the first value of each parameter."""
        return self.workload | {name: values[0] for name, values in self.parameters.items()}

    def _values(self, parameter: T1Parameter) -> list[Value]:
        try:
            return ValueListReader(f"the Values of {parameter.name}").read(parameter.values)
        except InputError as error:
            if not parameter.default:
                raise
            self._draft.note(f"{error}; only its Default is kept")
            return ValueListReader(f"the Default of {parameter.name}").read(parameter.default)
