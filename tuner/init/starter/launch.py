"""The grid and the block: from the file's own launch, or else from how the kernel computes its indices."""

import ast
import re
from dataclasses import dataclass, field

from tuner.init.starter import names
from tuner.init.starter.indices import Indices
from tuner.init.starter.plan import Plan
from tuner.init.survey.formulas import (
    Formula,
    call,
    constant,
    names_in,
    product,
    tidy,
    value_of,
)

_GRID_SYNC = re.compile(
    r"(\w+) = (\w+ :: )?this_grid \( \).*(\b\1 \. sync \(|sync \( \1 \))|this_grid \( \) (\. sync|\))"
)
_USUAL_BLOCK = (16, 16, 2)
_SM_COUNT = ast.Name("device.sm_count")


@dataclass
class Launch:
    grid: list[Formula] = field(default_factory=list)
    block: list[Formula] = field(default_factory=list)
    shared_bytes: Formula | None = None
    is_cooperative: bool = False
    threads: list[str] = field(default_factory=list)
    """The parameters that only set the block."""
    divisible: list[tuple[Formula, Formula]] = field(default_factory=list)
    """The sizes that the grid divides by a parameter without rounding up, and their divisors."""
    doubts: dict[str, str] = field(default_factory=dict)


def launch_of(plan: Plan) -> Launch:
    launch, file = Launch(), plan.file
    if not file.compiler.on_gpu:
        return launch
    code = " ".join(word for d in file.host.outline.used_by(file.marked_kernel) for word in d.words)
    launch.is_cooperative = bool(_GRID_SYNC.search(code))
    if launch.is_cooperative and file.entry and "%nctaid.x" in file.entry.names:
        plan.given_grid = [_SM_COUNT]
    if None in (*plan.given_grid, *plan.given_block):
        _from_indices(plan, launch, code)
    else:
        _from_file(plan, launch, code)
    if not file.entry:
        launch.block = []
    if plan.given_grid == [_SM_COUNT]:
        launch.grid, launch.doubts["grid"] = [_SM_COUNT], "the grid, all of which must fit on the GPU at once"
    for sizes in (launch.grid, launch.block):
        while len(sizes) > 1 and value_of(sizes[-1]) == 1:
            sizes.pop()
    for name in names_in(*launch.block) if len(launch.block) > 1 else ():
        if name in plan.parameters and name not in file.macros.switches and plan.parameters[name][0] >= 32:
            # One axis of several may be shorter than a warp.
            plan.parameters[name] = names.values_around("", plan.parameters[name][0])
    return launch


def _threads(plan: Plan, launch: Launch, axis: int, given: int, is_flat: bool) -> Formula:
    suffix = "" if is_flat else f"_{'XYZ'[axis]}"
    name = plan.launch_parameter(*(stem + suffix for stem in ("THREADS", "THREADS_PER_BLOCK")), given=given)
    launch.threads.append(name)
    return ast.Name(name)


def _named_threads(plan: Plan, axis: int) -> Formula | None:
    """A parameter of the source whose name says that it is the block's size."""
    named = [n for n in plan.parameters if names.THREADS.search(n) and not re.search("(?i)per_?thread", n)]
    return next((ast.Name(name) for name in named if names.axis_of(name) == axis), None)


def _reads_block_size(plan: Plan, axis: int) -> bool:
    return bool(plan.file.entry and f"%ntid.{'xyz'[axis]}" in plan.file.entry.names)


def _from_file(plan: Plan, launch: Launch, code: str) -> None:
    literals = [plan.size_literals | plan.literals for _ in range(3)]
    block = [size for size in plan.given_block if size]
    for size, index in zip(block[1:], "yz", strict=False):
        if plan.is_unknown(size) and f"threadIdx . {index}" not in code:
            plan.mean(names_in(size)[0], constant(1))
    is_flat = all(not plan.unknowns(size) and value_of(plan.resolved(size)) == 1 for size in block[1:])
    for axis, size in enumerate(block):
        for name in plan.unknowns(size):
            named = _named_threads(plan, axis)
            plan.mean(
                name, named or _threads(plan, launch, axis, 256 if is_flat else _USUAL_BLOCK[axis], is_flat)
            )
        known = plan.resolved(size, plan.literals)
        given = value_of(known)
        is_own = not (
            {str(given), *(name[1:] for name in names_in(size))} & plan.file.words
            and plan.file.entry
            and plan.file.entry.shared
        )
        if type(given) is int and given > 1 and _reads_block_size(plan, axis) and is_own:
            known = _threads(plan, launch, axis, given, is_flat)
            literals[axis][given] = names_in(known)[0]
            if plan.is_open(size):
                plan.mean(names_in(size)[0], known)
        launch.block.append(known)
    for axis, size in enumerate(filter(None, plan.given_grid)):
        grid, threads, index = plan.resolved(size, literals[axis]), launch.block[axis], "xyz"[axis]
        is_global = re.search(
            rf"block(Idx|Dim) \. {index} \)? ?\* (\( [\w ]+ \) )?block(Idx|Dim) \. {index}", code
        )
        is_tuned = isinstance(threads, ast.Name) and threads.id in launch.threads
        if (
            is_tuned
            and is_global
            and names_in(threads)[0] not in names_in(grid)
            and f"gridDim . {index}" not in code
        ):
            grid = call("ceil_div", product(grid, constant(value_of(threads, plan.values))), threads)
        launch.grid.append(grid)
        match tidy(grid):
            case ast.BinOp(whole, ast.FloorDiv(), step) if set(names_in(step)) & plan.parameters.keys():
                launch.divisible.append((whole, step))
    if plan.given_shared:
        launch.shared_bytes = plan.resolved(
            plan.given_shared, plan.literals | (literals[0] if is_flat else {})
        )
    for key, sizes in {"grid": launch.grid, "block": launch.block}.items():
        if taken := [
            f"{value} was taken for {name}"
            for value, name in plan.literals.items()
            if name in names_in(*sizes)
        ]:
            launch.doubts[key] = f"the {key}, where {' and '.join(taken)}"
    in_launch = names_in(*launch.grid, *launch.block)
    if unseen := [
        n for n in plan.parameters if n not in in_launch and re.search(r"(?i)item|tile|per_|block|repeat", n)
    ]:
        launch.doubts.setdefault("grid", f"whether the grid should depend on {', '.join(unseen)}")


def _from_indices(plan: Plan, launch: Launch, code: str) -> None:
    axes = 1 + max(
        (at for at, axis in enumerate("xyz") if re.search(rf"(Idx|bid \( \)) \. {axis}", code)), default=0
    )
    is_flat = not re.search(r"threadIdx \. [yz]", code)
    indices = Indices(plan)
    for axis in range(axes):
        launch.block.append(_block_size(plan, launch, indices, axis, is_flat, code))
    indices.meanings |= {f"blockDim.{axis}": size for axis, size in zip("xyz", launch.block, strict=False)}
    found = [indices.step_and_extent(axis) for axis in range(axes)]
    if not plan.sizes and not any(extent for _, extent in found):
        for name, value in plan.file.macros.extents.items() if axes > 1 else ():
            axis = int(not names.INNER.search(name))
            found[axis] = found[axis][0], found[axis][1] or constant(value)
        if not any(extent for _, extent in found):
            plan.variable("N", None)
    taken = names_in(*(extent for _, extent in found if extent))
    for axis, (step, extent) in enumerate(found):
        if plan.file.entry and f"%ctaid.{'xyz'[axis]}" not in plan.file.entry.names:
            launch.grid.append(constant(1))
            continue
        if not extent:
            is_outer = bool(axis) or (step is not None and value_of(step) == 1)
            free = [name for name in plan.sizes if name not in taken] or plan.sizes
            free.sort(key=lambda name: not (names.OUTER if is_outer else names.INNER).search(name))
            extent = ast.Name(free[0]) if free else plan.variable("N", None)
            taken += names_in(extent)
        if step is None:
            tiles = [ast.Name(name) for name in plan.parameters][axis:] if not plan.file.entry else []
            step = [*tiles, launch.block[axis]][0]
        launch.grid.append(call("ceil_div", extent, step))
    launch.doubts = {key: f"the {key}; the file has no launch to take it from" for key in ("grid", "block")}


def _block_size(plan: Plan, launch: Launch, indices: Indices, axis: int, is_flat: bool, code: str) -> Formula:
    if not plan.file.entry:
        return constant(128)
    if axis and f"threadIdx . {'xyz'[axis]}" not in code:
        return constant(1)
    bounds = plan.file.marked_kernel.attributes.get("launch_bounds", [[]])[0]
    if is_flat and (bound := indices.read(bounds, 0)) and value_of(bound, plan.values):
        return bound
    if named := _named_threads(plan, axis):
        return named
    if _reads_block_size(plan, axis):
        return _threads(plan, launch, axis, 256 if is_flat else _USUAL_BLOCK[axis], is_flat)
    step = indices.step_and_extent(axis)[0]
    if step and 1 < value_of(step, plan.values) <= (1024 if is_flat else 32):
        return step
    return constant(128 if is_flat else _USUAL_BLOCK[axis])
