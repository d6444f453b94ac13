"""How a kernel computes its place in the problem from its block's index."""

import ast
from dataclasses import dataclass

from tuner.init.starter.plan import SpecPlan
from tuner.init.survey.formulas import Formula, constant, names_in, simplified, substituted, value_of
from tuner.init.survey.host_code import CExpression, FunctionPosition, HostCode
from tuner.init.survey.tokens import Tokens, find_outermost, occurrences

_BLOCK_INDICES = ["blockIdx.x", "blockIdx.y", "blockIdx.z"]
_INDICES = [*_BLOCK_INDICES, "threadIdx.x", "threadIdx.y", "threadIdx.z"]
_BLOCK_SIZES = ["blockDim.x", "blockDim.y", "blockDim.z"]


@dataclass
class AxisIndexing:
    """How the blocks along one axis of the grid divide the problem. None is unknown."""

    step: Formula | None
    """How much one block covers: `TILE` in `i = blockIdx.x * TILE + threadIdx.x`."""
    extent: Formula | None
    """The size that the index is compared with: `n` in `if (i < n)`."""


class IndexReader:
    """A reader of the kernel's own variables, as formulas of the block's and the thread's index."""

    def __init__(self, plan: SpecPlan) -> None:
        examined = plan.examined
        self._plan = plan
        self._kernel = examined.marked_kernel
        self._meanings: dict[str, Formula] = {}
        """What each name that the kernel gets from outside is in the spec."""
        for name in (*plan.parameters, *plan.defines):
            self._meanings[name] = ast.Name(name)
        for name, value in examined.macros.values.items():
            if name not in plan.values:
                self._meanings[name] = constant(value)
        for leaf in plan.leaves:
            if leaf.values and leaf.values[0]:
                self._meanings[leaf.name] = leaf.values[0]
        for argument in examined.template.arguments:
            if argument.value is not None:
                self._meanings.setdefault(argument.parameter.name, constant(argument.value))
        untraced = [*self._meanings, *_INDICES, *_BLOCK_SIZES]
        self._code = HostCode(examined.host.outline, examined.macros.marks, untraced)

    def set_block(self, block: list[Formula]) -> None:
        """Gives `blockDim` its sizes in the formulas that are read from now on."""
        self._meanings.update(zip(_BLOCK_SIZES, block, strict=False))

    def read(self, tokens: Tokens, at: int) -> Formula | None:
        """The formula, in the spec's names, for an expression that stands at token `at` of the kernel."""
        formula = CExpression(tokens, FunctionPosition(self._code, self._kernel, at)).formula()
        if not formula:
            return None
        variables = {}
        for name, value in self._code.values.items():
            member = name.rpartition(".")[2]  # The field `rows` of an argument is read as `params.rows`.
            if value:
                variables[name] = value
            elif member in self._meanings:
                variables[name] = self._meanings[member]
        return substituted(substituted(formula, variables), self._meanings)

    def indexing(self, axis: int) -> AxisIndexing:
        """Reads an axis's indexing from the assignments that use `blockIdx`.

        Of several, one whose variable is compared with a size is preferred, and then the largest step.
        """
        tokens = self._kernel.tokens
        values = self._plan.values
        block_index = _BLOCK_INDICES[axis]
        zeros = dict.fromkeys(_INDICES, constant(0))
        steps: list[tuple[AxisIndexing, float]] = []
        for at in occurrences(tokens, "="):
            if at <= self._kernel.body_start:
                continue
            end = find_outermost(tokens, (";", ",", ")"), at, default=at)
            formula = self.read(tokens[at + 1 : end], at - 1)
            if not formula or block_index not in names_in(formula):
                continue
            step = simplified(substituted(formula, zeros | {block_index: constant(1)}))
            starts_at_zero = value_of(simplified(substituted(formula, zeros)), values) == 0
            step_value = value_of(step, values)
            if starts_at_zero and step_value and not self._depends_on_sizes(step):
                steps.append((AxisIndexing(step, self._upper_bound(tokens[at - 1], at)), step_value))
        if not steps:
            return AxisIndexing(self._factor_of_block_index(axis), None)
        best, _ = max(steps, key=lambda found: (found[0].extent is not None, found[1]))
        return best

    def _factor_of_block_index(self, axis: int) -> Formula | None:
        """The `TILE` of a `blockIdx.x * TILE`. It is 1 if the factor is a size: a block then has one row."""
        tokens = self._kernel.tokens
        uses = occurrences(tokens, "blockIdx", ".", "xyz"[axis], "*")
        read = [self.read(tokens[at + 4 : at + 5], at) for at in uses]
        factors = [factor for factor in read if factor and value_of(factor, self._plan.values)]
        if not factors:
            return None
        return next((factor for factor in factors if not self._depends_on_sizes(factor)), constant(1))

    def _depends_on_sizes(self, formula: Formula) -> bool:
        return any(name in self._plan.sizes for name in names_in(formula))

    def _upper_bound(self, name: str, start: int) -> Formula | None:
        """The `n` of the first `name < n` or `name >= n` after `start` for which the workload gives `n`."""
        tokens = self._kernel.tokens
        for at in occurrences(tokens, name):
            if at > start and tokens[at + 1] in ("<", ">="):
                end = find_outermost(tokens, (";", ")", "&&", "||", "?"), at + 2, default=at)
                bound = self.read(tokens[at + 2 : end], at)
                if bound and value_of(bound, self._plan.workload) is not None:
                    return bound
        return None
