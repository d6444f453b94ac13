"""How a kernel computes its place in the problem from its block's index."""

import ast

from tuner.init.starter.plan import Plan
from tuner.init.survey.formulas import Formula, constant, filled, names_in, tidy, value_of
from tuner.init.survey.host_code import HostCode, Site, Text
from tuner.init.survey.tokens import Words, outermost, places

_INDICES = [f"{name}.{axis}" for name in ("blockIdx", "threadIdx") for axis in "xyz"]


class Indices:
    """The kernel's own variables, as formulas of the block's and the thread's index."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._kernel = plan, plan.file.marked_kernel
        self.meanings: dict[str, Formula] = {
            name: ast.Name(name) for name in (*plan.parameters, *plan.defines)
        }
        self.meanings |= {
            name: constant(v) for name, v in plan.file.macros.values.items() if name not in plan.values
        }
        self.meanings |= {leaf.name: leaf.values[0] for leaf in plan.leaves if leaf.values and leaf.values[0]}
        for argument in plan.file.template.arguments:
            if argument.value is not None:
                self.meanings.setdefault(argument.parameter.name, constant(argument.value))
        kept = [*self.meanings, *_INDICES, *(f"blockDim.{axis}" for axis in "xyz")]
        self._code = HostCode(plan.file.host.outline, plan.file.macros.marks, kept)

    def read(self, words: Words, at: int) -> Formula | None:
        formula = Text(words, Site(self._code, self._kernel, at)).formula()
        members = {
            name: self.meanings[last]
            for name in self._code.values
            if (last := name.rpartition(".")[2]) in self.meanings
        }
        constants = {name: value for name, value in self._code.values.items() if value}
        return formula and filled(filled(formula, members | constants), self.meanings)

    def step_and_extent(self, axis: int) -> tuple[Formula | None, Formula | None]:
        """What one block covers along an axis, and the size that the kernel compares its place with."""
        words, values, found = self._kernel.words, self._plan.values, []
        zeros = dict.fromkeys(_INDICES, constant(0))
        for at in (at for at in places(words, "=") if at > self._kernel.body):
            end = next((i for i in outermost(words, at) if words[i] in (";", ",", ")")), at)
            formula = self.read(words[at + 1 : end], at - 1)
            if not formula or _INDICES[axis] not in names_in(formula):
                continue
            stride = tidy(filled(formula, zeros | {_INDICES[axis]: constant(1)}))
            starts_at_zero = value_of(tidy(filled(formula, zeros)), values) == 0
            is_fixed = not set(names_in(stride)) & set(self._plan.sizes)
            if starts_at_zero and is_fixed and (size := value_of(stride, values)):
                found.append((stride, self._bound(words[at - 1], at), size))
        step, extent, _ = max(found, key=lambda item: (bool(item[1]), item[2]), default=(None, None, 0))
        if step is None:
            uses = [*places(words, "blockIdx", ".", "xyz"[axis], "*")]
            factors = [self.read(words[at + 4 : at + 5], at) for at in uses]
            steps = [f for f in factors if f and value_of(f, values)]
            step = (
                next((f for f in steps if not set(names_in(f)) & set(self._plan.sizes)), constant(1))
                if steps
                else None
            )
        return step, extent

    def _bound(self, name: str, start: int) -> Formula | None:
        words = self._kernel.words
        for at in places(words, name):
            if at > start and words[at + 1] in ("<", ">="):
                end = next(
                    (i for i in outermost(words, at + 2) if words[i] in (";", ")", "&&", "||", "?")), at
                )
                bound = self.read(words[at + 2 : end], at)
                if bound and value_of(bound, self._plan.workload) is not None:
                    return bound
        return None
