"""Sorts the names around a kernel into parameters, workload variables and constants."""

import ast
import re
from collections.abc import Iterable

from tuner.init.starter import names
from tuner.init.starter.accessors import Accessor, accessors_among
from tuner.init.starter.examine import Examined
from tuner.init.starter.items import Item, arguments_of, symbols_of
from tuner.init.starter.template import Argument
from tuner.init.survey.formulas import (
    Formula,
    Number,
    constant,
    filled,
    names_in,
    tidy,
    value_of,
    with_names,
    written,
)
from tuner.init.survey.host_code import Text
from tuner.records.hardware import typical_hardware

LEAST_SIZE = 32
"""A smaller number in the file is not taken for a size of the problem."""


class Plan:
    def __init__(self, file: Examined) -> None:
        self.file = file
        self.parameters: dict[str, list[int]] = {}
        """The first value of each is its default."""
        self.workload: dict[str, int] = {}
        self.guessed: list[str] = []
        """The workload variables that the file gives no value."""
        self.defines: dict[str, int | str] = {}
        self.literals: dict[Number, str] = {}
        """The parameter that a number in the file's launch is taken to stand for; below, the size."""
        self.size_literals: dict[Number, str] = {}
        self._meanings: dict[str, Formula] = {}
        self._device = typical_hardware("sm_90").variables

        self.arguments, self.symbols = arguments_of(file), symbols_of(file)
        accessors = accessors_among(self.arguments)
        self.leaves = [leaf for item in (*self.arguments, *self.symbols) for leaf in item.leaves()]
        self.arrays = [leaf for leaf in self.leaves if leaf.form == "array"]
        self.allocated = {array: array.text and array.text.allocated_bytes() for array in self.arrays}
        texts = [Text(words, file.launch.site) for words in file.launch.sizes] if file.launch else []
        axes: list[list[Formula | None]] = [text.axes() for text in texts[:2]] + [[None], [None]]
        self.given_grid, self.given_block = axes[:2]
        self.given_shared = texts[2].formula() if texts[2:] else None

        self._sort_macros()
        self.function = file.template.named([self._template_argument(a) for a in file.template.arguments])
        self._sort_numbers()
        self._shape_tensors(accessors)

    @property
    def values(self) -> dict[str, object]:
        """Those of the default configuration, on a typical device."""
        return {
            **self._device,
            **self.workload,
            **{name: values[0] for name, values in self.parameters.items()},
        }

    @property
    def sizes(self) -> list[str]:
        return [name for name in self.workload if not names.FEW.search(name)]

    def fresh(self, *wanted: str) -> str:
        """A name that the spec does not have yet."""
        taken = {*self.parameters, *self.workload, *self.defines, "weight"}
        return next(
            n for n in (*wanted, *(wanted[0] + "_" * count for count in range(1, 999))) if n not in taken
        )

    def launch_parameter(self, *wanted: str, given: int) -> str:
        """One that the source does not mention, and that so becomes no macro."""
        unused = [name for name in wanted if name not in self.file.source.identifiers]
        name = self.fresh(*unused, f"TUNED_{wanted[0]}")
        self.parameters[name] = names.values_around("threads", given)
        return name

    def variable(self, name: str, value: int | None) -> Formula:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", self.file.host.labels.get(name, name))
        name = self.fresh(name.lstrip("_0123456789").rstrip("_").upper() or "N")
        self.workload[name] = value or 3
        self.guessed += [name] * (not value and not names.FEW.search(name))
        return ast.Name(name)

    def mean(self, name: str, formula: Formula) -> None:
        self._meanings[name] = formula

    def is_open(self, formula: Formula | None) -> bool:
        """Whether it is a host variable that stands for nothing of the spec yet."""
        return isinstance(formula, ast.Name) and formula.id[0] == "$" and formula.id not in self._meanings

    def is_unknown(self, formula: Formula) -> bool:
        """Whether it is open, and the file gives it no value either."""
        return self.is_open(formula) and bool(self.unknowns(formula))

    def unknowns(self, formula: Formula) -> list[str]:
        values = self.file.host.values
        return [name for name in names_in(formula) if self.is_open(ast.Name(name)) and values[name] is None]

    def resolved(self, formula: Formula, literals: dict[Number, str] | None = None) -> Formula:
        """In the spec's names. A host variable with no value becomes a workload variable."""
        for name in self.unknowns(formula):
            self.mean(name, self.variable(name, None))
        return with_names(self.file.host.known(filled(formula, self._meanings)), literals or {})

    def _sort_macros(self) -> None:
        file, macros = self.file, self.file.macros
        in_kernel = {macros.marks.get(word, word) for word in file.words}
        in_block = _names(*self.given_block, *(argument.formula for argument in file.template.arguments))
        in_data = _names(*(value for leaf in self.leaves for value in leaf.values)) - in_block
        in_launch = in_block | _names(*self.given_grid)
        for name, value in macros.values.items():
            is_supplied = name in macros.supplied
            if name in macros.switches:
                self.parameters[name] = macros.switches[name]
            elif (
                names.is_tunable(name)
                and name in in_kernel | in_launch
                and (name not in in_data or name in in_kernel)
            ):
                self.parameters[name] = names.values_around(name, value)
            elif is_supplied and names.is_problem_size(name):
                self.workload[name], self.defines[name] = value, name
            else:
                self.defines |= {name: value} if is_supplied else {}
                self.mean(name, constant(value))
            self.mean(f"${name}", self._meanings.get(name, ast.Name(name)))

    def _template_argument(self, argument: Argument) -> str:
        name, value = argument.parameter.name, self.file.template.value_of(argument, self.file.macros.values)
        if value is None:
            return argument.text
        formula = argument.formula
        if (
            formula
            and not self.unknowns(formula)
            and set(names_in(known := self.resolved(formula))) & self.values.keys()
        ):
            text = str(written(known))
            if not re.search(r"[,<>]|\w\(| if ", text):
                return text.replace("//", "/")
        if not name or not names.is_tunable(name) or value < 0:
            meaning: Formula = constant(value)
        else:
            source = self.file.source
            is_free = name in source.template_parameters and not source.overrides(name)
            name = self.fresh(name if is_free else f"{name}_")
            is_switch = "bool" in argument.parameter.kind
            self.parameters[name] = [value, 1 - value] if is_switch else names.values_around(name, value)
            meaning = ast.Name(name)
            if not self.is_open(formula) and value > 1:
                self.literals[value] = "" if value in self.literals else name
        if self.is_open(formula):
            self.mean(names_in(formula or meaning)[0], meaning)
        return ast.unparse(meaning)

    def _sort_numbers(self) -> None:
        """The whole numbers that the kernel is given are the workload."""
        host, file = self.file.host, self.file
        numbers = [leaf for leaf in self.leaves if leaf.form == "number"]
        own = {parameter.name for parameter in file.kernel.parameters or []}
        # Neither a constant that the kernel is compiled with nor the block's size is a size of the problem.
        fixed = {name for name in host.globals if name[1:] in file.words - own}
        fixed |= {
            n
            for n in names_in(*filter(None, self.given_block))
            if host.values.get(n) and not self._is_passed(n)
        }
        for leaf in numbers:
            is_size = leaf.is_whole and leaf.item_bytes > 1 and leaf.kind.count is None
            is_size = is_size and not names.ZERO.search(leaf.name) and not names.ONE.search(leaf.name)
            for lane, value in enumerate(leaf.values):
                label = leaf.name.rpartition(":")[2] + f"_{'xyzw'[lane % 4]}" * (len(leaf.values) > 1)
                if value is None or (self.unknowns(value) and (not is_size or self._is_pitch(leaf, value))):
                    is_free = is_size and not self._is_pitch(leaf, value)
                    leaf.values[lane] = self.variable(label, None) if is_free else None
                    if value and self.is_open(value) and not is_size and not self._is_pitch(leaf, value):
                        self.mean(names_in(value)[0], _usual_value(leaf))  # The grid may depend on it too.
                elif is_size:
                    leaf.values[lane] = self._size(label, value, fixed)
        for leaf in numbers:
            literals = self.size_literals if leaf.is_whole else {}
            leaf.values = [value and self.resolved(value, literals) for value in leaf.values]

    def _shape_tensors(self, accessors: Iterable[Accessor]) -> None:
        """A size that nothing else decides is that of the first tensor with as many axes."""
        firsts: dict[int, list[Formula]] = {}
        for accessor in accessors:
            rank = len(accessor.sizes.values)
            given = accessor.given or [self.file.host.named(f"size_{axis}", None) for axis in range(rank)]
            for size, other in zip(given, firsts.get(rank, []), strict=False):
                if self.is_unknown(size):
                    self.mean(names_in(size)[0], other)
                    accessor.data.doubts = ["the shape"]
            accessor.take([self.resolved(size) for size in given])
            firsts.setdefault(rank, accessor.data.shape)

    def _is_passed(self, name: str) -> bool:
        return any(isinstance(v, ast.Name) and v.id == name for leaf in self.leaves for v in leaf.values)

    def _size(self, label: str, value: Formula, fixed: set[str]) -> Formula:
        """Makes workload variables of the host's variables in `value`, or of the number that it is."""
        host, is_plain = self.file.host, isinstance(value, ast.Name)
        if not is_plain and set(names_in(value)) <= fixed:
            value = tidy(host.known(value))
            if (size := value_of(value) or 0) >= LEAST_SIZE and str(size) not in self.file.words:
                self.size_literals[size] = (
                    self.size_literals.get(size) or names_in(self.variable(label, size))[0]
                )
        match value:  # The kernel's own size makes the plainer variable.
            case ast.BinOp(ast.Name(whole), ast.FloorDiv(), ast.Constant() as parts) if self.unknowns(value):
                value = self.variable(label, None)
                self.mean(whole, ast.BinOp(value, ast.Mult(), parts))
        for name in (n for n in names_in(value) if self.is_open(ast.Name(n)) and n not in fixed):
            size = (known := host.values[name]) and value_of(known)
            if size is None or (type(size) is int and size > 1):
                self.mean(name, variable := self.variable(label if is_plain else name, size))
                if size and size >= LEAST_SIZE and str(size) not in self.file.words:
                    self.size_literals[size] = "" if size in self.size_literals else names_in(variable)[0]
        return value

    def _is_pitch(self, leaf: Item, value: Formula | None) -> bool:
        return bool(names.PITCH.search(leaf.name)) and (value is None or self.is_open(value))

    def guess_numbers(self) -> None:
        """The numbers that are no sizes, once the sizes are known."""
        for leaf in self.leaves:
            if None in leaf.values:
                guess = _usual_value(leaf)
                if leaf.is_whole and value_of(guess) and names.PITCH.search(leaf.name) and self.sizes:
                    sizes = ", ".join(self.sizes)
                    guess = ast.parse(f"max({sizes})" if "," in sizes else sizes, mode="eval").body
                leaf.values = [value or guess for value in leaf.values]
                leaf.doubts.append("the value")


def _usual_value(leaf: Item) -> Formula:
    if leaf.dtype == "bool" or (leaf.is_whole and names.ZERO.search(leaf.name)):
        return constant(0)
    return constant(1e-5 if "eps" in leaf.name.lower() and not leaf.is_whole else 1)


def _names(*formulas: Formula | None) -> set[str]:
    given: Iterable[Formula] = filter(None, formulas)
    return {name.lstrip("$") for name in names_in(*given)}
