"""Each array's role and first contents, from what the kernel does with it."""

import re
from collections.abc import Mapping

from tuner.init.draft import Draft
from tuner.init.starter.items import SpecItem
from tuner.init.starter.launch import PlannedLaunch
from tuner.init.starter.plan import SpecPlan
from tuner.init.survey.footprint import MemoryUse
from tuner.init.survey.formulas import names_in, product, value_of
from tuner.records.dtypes import ELEMENT_TYPES

_NEED_POSITIVE_INPUT = {"log", "logf", "log2f", "__logf", "sqrt", "sqrtf", "pow", "powf"}


def assign_roles(
    plan: SpecPlan, launch: PlannedLaunch, memory_uses: Mapping[str, MemoryUse], draft: Draft
) -> None:
    """Gives each array its `role` and, where it needs one, an `init` or a `range`."""
    examined = plan.examined
    uses_in_ptx = examined.ptx.uses(plan.array_keys) if examined.ptx else None
    needs_positive_input = bool(_NEED_POSITIVE_INPUT & examined.used_tokens)
    for array in plan.arrays:
        uses = (
            _uses_in_text(array.name, examined.body_text()) if uses_in_ptx is None else uses_in_ptx[array.key]
        )
        role = _role(array, uses)
        array.keys = {"role": role, **array.keys}
        if role == "output":
            memory_use = memory_uses.get(array.key, MemoryUse())
            is_overwritten = uses == {"write"} and memory_use.written == [0, plan.array_bytes(array)]
            if not is_overwritten:
                array.keys["init"] = "zeros"
            if _has_result_per_tuned_block(plan, launch, array, memory_use):
                draft.note(
                    f"{array.name} holds a result for each block, which another grid changes; give a `check:`"
                )
        elif needs_positive_input and ELEMENT_TYPES[array.dtype].dtype.kind not in "biuc":
            array.keys["range"] = [0.1, 1]
    if plan.arrays and all(array.keys["role"] == "input" for array in plan.arrays):
        plan.arrays[-1].keys["role"] = "inout"
        plan.arrays[-1].doubts.append("the role, since the kernel seems to write nothing")


def _role(array: SpecItem, uses: set[str]) -> str:
    if array.is_const or uses <= {"read"}:
        return "input"
    return "inout" if uses & {"read", "escapes"} else "output"


def _has_result_per_tuned_block(
    plan: SpecPlan, launch: PlannedLaunch, array: SpecItem, use: MemoryUse
) -> bool:
    """Whether the array has one element for each block, and a parameter changes the number of blocks."""
    if not set(names_in(*launch.grid)) & plan.parameters.keys():
        return False
    blocks = value_of(product(*launch.grid), plan.values)
    return use.end == blocks * array.item_bytes * array.width and use.end > use.first_block_end


def _uses_in_text(name: str, code: str) -> set[str]:
    """How a kernel without PTX uses an array. Any use but a plain subscript counts as reading and writing."""
    element = rf"(?<!& )\b{name} \[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    mentions = len(re.findall(rf"\b{name}\b", code))
    if mentions == len(re.findall(element + " = ", code)):
        return {"write"}
    is_changed = re.search(element + r"(?: \. \w+| \[[^\]]*\])* (?:(?:[-+*/|&^%]|<<|> >)?= |\+\+|--)", code)
    if mentions == len(re.findall(element, code)) and not is_changed:
        return {"read"}
    return {"read", "write"}
