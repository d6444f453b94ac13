"""Decides which of the names around a kernel become parameters, workload variables and constants."""

import ast
import re
from collections.abc import Iterable

from tuner.init.starter import names
from tuner.init.starter.accessors import TorchAccessor, accessors_among
from tuner.init.starter.examine import ExaminedKernel
from tuner.init.starter.items import SpecItem, arguments_of, symbols_of
from tuner.init.starter.template import TemplateArgument
from tuner.init.survey.formulas import (
    Formula,
    Number,
    constant,
    names_in,
    product,
    simplified,
    spec_value,
    substituted,
    value_of,
    with_named_constants,
)
from tuner.init.survey.host_code import CExpression
from tuner.records.hardware import typical_hardware

LEAST_SIZE = 32
"""A smaller number in the file is not taken for a size of the problem."""


class SpecPlan:
    """The parameters, workload, arguments and symbols of the spec that is being worked out for a kernel.

    The formulas that come from the source have host variables in them, such as `$n`; see HostCode. The plan
    binds each of those to a formula in the spec's own names, such as `N`.
    """

    def __init__(self, examined: ExaminedKernel) -> None:
        self.examined = examined
        self.parameters: dict[str, list[int]] = {}
        """The first value of each is its default."""
        self.workload: dict[str, int] = {}
        self.guessed: list[str] = []
        """The workload variables that the file gives no value."""
        self.defines: dict[str, int | str] = {}
        self.parameter_literals: dict[Number, str] = {}
        """The parameter that a number in the file's launch is taken to stand for; empty if several could."""
        self.size_literals: dict[Number, str] = {}
        """The same for workload variables."""
        self._bindings: dict[str, Formula] = {}
        self._device = typical_hardware("sm_90").variables

        self.arguments = arguments_of(examined)
        self.symbols = symbols_of(examined)
        accessors = accessors_among(self.arguments)
        self.leaves = [leaf for item in (*self.arguments, *self.symbols) for leaf in item.leaves()]
        self.arrays = [leaf for leaf in self.leaves if leaf.form == "array"]
        self.array_keys = {array.slot: array.key for array in self.arrays}
        self.allocated_bytes = {
            array: array.expression.allocated_bytes() if array.expression else None for array in self.arrays
        }

        # The sizes of the file's own launch, with None for what is unknown.
        launch = examined.launch
        sizes = [CExpression(tokens, launch.position) for tokens in launch.sizes] if launch else []
        self.given_grid: list[Formula | None] = sizes[0].axes() if len(sizes) > 0 else [None]
        self.given_block: list[Formula | None] = sizes[1].axes() if len(sizes) > 1 else [None]
        self.given_shared = sizes[2].formula() if len(sizes) > 2 else None

        self._classify_macros()
        template_arguments = [self._classify_template_argument(a) for a in examined.template.arguments]
        self.kernel_name = examined.template.name_with(template_arguments)
        self._classify_numbers()
        self._shape_tensors(accessors)

    @property
    def values(self) -> dict[str, object]:
        """The value of every name in the spec, for the default configuration on a typical device."""
        defaults = {name: values[0] for name, values in self.parameters.items()}
        return {**self._device, **self.workload, **defaults}

    @property
    def sizes(self) -> list[str]:
        """The workload variables, but for small counts such as a radius."""
        return [name for name in self.workload if not names.SMALL_COUNT.search(name)]

    def array_bytes(self, array: SpecItem) -> int:
        return (value_of(product(*array.shape), self.values) or 0) * array.item_bytes

    def add_launch_parameter(self, *wanted: str, default: int) -> str:
        """Adds a parameter under a name that the source does not use, so that it changes no macro."""
        unused = [name for name in wanted if name not in self.examined.source.identifiers]
        name = self._free_name(*unused, f"TUNED_{wanted[0]}")
        self.parameters[name] = names.values_around("threads", default)
        return name

    def add_workload_variable(self, source_name: str, value: int | None) -> ast.Name:
        """Adds a variable named after one in the source, `NUM_ROWS` for `numRows`. None is guessed later."""
        source_name = self.examined.host.result_names.get(source_name, source_name)
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", source_name)
        name = self._free_name(snake_case.lstrip("_0123456789").rstrip("_").upper() or "N")
        self.workload[name] = value or 3
        if not value and not names.SMALL_COUNT.search(name):
            self.guessed.append(name)
        return ast.Name(name)

    def bind(self, name: str, formula: Formula) -> None:
        """Says what a host variable or a macro stands for in the spec."""
        self._bindings[name] = formula

    def is_unbound(self, formula: Formula | None) -> bool:
        """Whether it is a host variable that stands for nothing of the spec yet."""
        return isinstance(formula, ast.Name) and formula.id[0] == "$" and formula.id not in self._bindings

    def is_unknown(self, formula: Formula) -> bool:
        """Whether it is an unbound host variable that the file gives no value either."""
        return self.is_unbound(formula) and bool(self.unknowns(formula))

    def unknowns(self, formula: Formula) -> list[str]:
        """The unbound host variables in a formula that the file gives no value."""
        values = self.examined.host.values
        return [
            name for name in names_in(formula) if self.is_unbound(ast.Name(name)) and values[name] is None
        ]

    def resolved(self, formula: Formula, literals: dict[Number, str] | None = None) -> Formula:
        """The formula in the spec's names, with the numbers in `literals` replaced by theirs.

        Each of its `unknowns` becomes a new workload variable.
        """
        for name in self.unknowns(formula):
            self.bind(name, self.add_workload_variable(name, None))
        formula = self.examined.host.with_known_values(substituted(formula, self._bindings))
        return with_named_constants(formula, literals or {})

    def guess_missing_values(self) -> None:
        """Guesses each number that has no value yet. Call it once the sizes are known: a pitch needs them."""
        for leaf in self.leaves:
            if None not in leaf.values:
                continue
            guess = _usual_value(leaf)
            if leaf.is_integer and value_of(guess) and names.PITCH.search(leaf.name) and self.sizes:
                largest = f"max({', '.join(self.sizes)})" if len(self.sizes) > 1 else self.sizes[0]
                guess = ast.parse(largest, mode="eval").body
            leaf.values = [value or guess for value in leaf.values]
            leaf.doubts.append("the value")

    def _free_name(self, *wanted: str) -> str:
        """The first of the `wanted` names that the spec does not have yet, or else one with underscores."""
        taken = {*self.parameters, *self.workload, *self.defines, "weight"}
        with_underscores = [wanted[0] + "_" * count for count in range(1, 999)]
        return next(name for name in (*wanted, *with_underscores) if name not in taken)

    def _classify_macros(self) -> None:
        """Makes each macro that can be set a parameter, a workload variable or a constant."""
        examined = self.examined
        macros = examined.macros
        in_kernel = {macros.marks.get(token, token) for token in examined.used_tokens}
        template_formulas = [argument.formula for argument in examined.template.arguments]
        in_block = _source_names(*self.given_block, *template_formulas)
        in_arguments = _source_names(*(value for leaf in self.leaves for value in leaf.values))
        # One that is passed to the kernel and sets the grid is more likely a size of the problem.
        in_grid = _source_names(*self.given_grid) - in_arguments
        affects_kernel = in_kernel | in_block | in_grid
        for name, value in macros.values.items():
            is_supplied = name in macros.supplied
            if name in macros.switches:
                self.parameters[name] = macros.switches[name]
            elif names.is_tunable(name) and name in affects_kernel:
                self.parameters[name] = names.values_around(name, value)
            elif is_supplied and names.is_problem_size(name):
                self.workload[name] = value
                self.defines[name] = name
            else:
                if is_supplied:
                    self.defines[name] = value
                self.bind(name, constant(value))
            self.bind(f"${name}", self._bindings.get(name, ast.Name(name)))

    def _classify_template_argument(self, argument: TemplateArgument) -> str:
        """Returns the argument's text for the spec's `name`. A tunable integer becomes a parameter."""
        value = self.examined.template.value_of(argument, self.examined.macros.values)
        if value is None:
            return argument.text
        formula = argument.formula
        text = self._as_template_text(formula) if formula else None
        if text:
            return text
        name = argument.parameter.name
        meaning = constant(value)
        if name and names.is_tunable(name) and value >= 0:
            source = self.examined.source
            keeps_name = name in source.template_parameters and not source.overrides(name)
            name = self._free_name(name if keeps_name else f"{name}_")
            is_switch = "bool" in argument.parameter.type_tokens
            self.parameters[name] = [value, 1 - value] if is_switch else names.values_around(name, value)
            meaning = ast.Name(name)
            if not self.is_unbound(formula) and value > 1:
                self.parameter_literals[value] = "" if value in self.parameter_literals else name
        if self.is_unbound(formula):
            self.bind(names_in(formula)[0], meaning)
        return ast.unparse(meaning)

    def _as_template_text(self, formula: Formula) -> str | None:
        """The C++ for a formula of the spec's names, if it has some and is plain enough to go in `<…>`."""
        if self.unknowns(formula):
            return None
        formula = self.resolved(formula)
        if not set(names_in(formula)) & self.values.keys():
            return None
        text = str(spec_value(formula))
        if re.search(r"[,<>]|\w\(| if ", text):
            return None
        return text.replace("//", "/")

    def _classify_numbers(self) -> None:
        """Makes workload variables of the integers that the kernel is given, if they look like sizes."""
        numbers = [leaf for leaf in self.leaves if leaf.form == "number"]
        not_sizes = self._host_variables_that_are_no_sizes()
        for leaf in numbers:
            is_size = _looks_like_size(leaf)
            for lane, value in enumerate(leaf.values):
                label = leaf.name.rpartition(":")[2]
                if len(leaf.values) > 1:
                    label += f"_{'xyzw'[lane % 4]}"
                is_pitch = bool(names.PITCH.search(leaf.name)) and (value is None or self.is_unbound(value))
                if value is None:
                    if is_size and not is_pitch:
                        leaf.values[lane] = self.add_workload_variable(label, None)
                elif self.unknowns(value) and (is_pitch or not is_size):
                    leaf.values[lane] = None  # `guess_missing_values` fills it in.
                    if self.is_unbound(value) and not is_pitch:
                        self.bind(names_in(value)[0], _usual_value(leaf))  # The grid may depend on it too.
                elif is_size:
                    leaf.values[lane] = self._classify_size(label, value, not_sizes)
        for leaf in numbers:
            literals = self.size_literals if leaf.is_integer else {}
            leaf.values = [self.resolved(value, literals) if value else None for value in leaf.values]

    def _host_variables_that_are_no_sizes(self) -> set[str]:
        """The constants that the kernel is compiled with, and those that only give the block's size."""
        examined = self.examined
        host = examined.host
        parameter_names = {parameter.name for parameter in examined.kernel.parameters or []}
        compiled_in = examined.used_tokens - parameter_names
        found = {name for name in host.globals if name[1:] in compiled_in}
        for name in names_in(*self.given_block):
            if host.values.get(name) and not self._is_passed(name):
                found.add(name)
        return found

    def _is_passed(self, name: str) -> bool:
        values = (value for leaf in self.leaves for value in leaf.values)
        return any(isinstance(value, ast.Name) and value.id == name for value in values)

    def _classify_size(self, label: str, value: Formula, not_sizes: set[str]) -> Formula:
        """Makes workload variables of the host variables in `value`, or of the number that it is."""
        host = self.examined.host
        is_one_variable = isinstance(value, ast.Name)
        if not is_one_variable and set(names_in(value)) <= not_sizes:
            value = simplified(host.with_known_values(value))
            size = value_of(value) or 0
            if self._may_stand_for_size(size) and not self.size_literals.get(size):
                self.size_literals[size] = self.add_workload_variable(label, size).id
        match value:  # If the kernel gets `n / 4`, that quotient makes a plainer variable than `n`.
            case ast.BinOp(ast.Name(dividend), ast.FloorDiv(), ast.Constant() as divisor):
                if self.unknowns(value):
                    value = self.add_workload_variable(label, None)
                    self.bind(dividend, ast.BinOp(value, ast.Mult(), divisor))
        for name in names_in(value):
            if not self.is_unbound(ast.Name(name)) or name in not_sizes:
                continue
            known = host.values[name]
            size = value_of(known) if known else None
            if size is None or (type(size) is int and size > 1):
                variable = self.add_workload_variable(label if is_one_variable else name, size)
                self.bind(name, variable)
                if size and self._may_stand_for_size(size):
                    self.size_literals[size] = "" if size in self.size_literals else variable.id
        return value

    def _may_stand_for_size(self, number: Number) -> bool:
        """False for a number that is small, or that the kernel's code has too and so cannot change."""
        return number >= LEAST_SIZE and str(number) not in self.examined.used_tokens

    def _shape_tensors(self, accessors: Iterable[TorchAccessor]) -> None:
        """Shapes each accessor's tensor. An unknown size is taken from the first tensor with as many axes."""
        host = self.examined.host
        first_shapes: dict[int, list[Formula]] = {}
        for accessor in accessors:
            rank = len(accessor.sizes.values)
            shape = accessor.given_shape or [host.add_variable(f"size_{axis}", None) for axis in range(rank)]
            for size, first_size in zip(shape, first_shapes.get(rank, []), strict=False):
                if self.is_unknown(size):
                    self.bind(names_in(size)[0], first_size)
                    accessor.data.doubts = ["the shape"]
            accessor.set_shape([self.resolved(size) for size in shape])
            first_shapes.setdefault(rank, accessor.data.shape)


def _looks_like_size(number: SpecItem) -> bool:
    has_size_type = number.is_integer and number.item_bytes > 1 and number.ctype.count is None
    has_usual_value = names.USUALLY_ZERO.search(number.name) or names.USUALLY_ONE.search(number.name)
    return has_size_type and not has_usual_value


def _usual_value(number: SpecItem) -> Formula:
    if number.dtype == "bool" or (number.is_integer and names.USUALLY_ZERO.search(number.name)):
        return constant(0)
    if "eps" in number.name.lower() and not number.is_integer:
        return constant(1e-5)
    return constant(1)


def _source_names(*formulas: Formula | None) -> set[str]:
    """The names in the formulas as the source spells them, without the `$` of a host variable."""
    return {name.lstrip("$") for name in names_in(*formulas)}
