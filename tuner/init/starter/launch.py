"""The grid and the block: from the file's own launch, or else from how the kernel computes its indices."""

import ast
import re
from dataclasses import dataclass, field

from tuner.init.starter import names
from tuner.init.starter.indices import AxisIndexing, IndexReader
from tuner.init.starter.plan import SpecPlan
from tuner.init.survey.formulas import Formula, call, constant, names_in, product, simplified, value_of

_GRID_SYNC = re.compile(
    r"(\w+) = (\w+ :: )?this_grid \( \).*(\b\1 \. sync \(|sync \( \1 \))|this_grid \( \) (\. sync|\))"
)
_USUAL_BLOCK = (16, 16, 2)
_SM_COUNT = ast.Name("device.sm_count")


@dataclass
class PlannedLaunch:
    """The `launch` section of the spec that is being worked out. A host kernel's is empty."""

    grid: list[Formula] = field(default_factory=list)
    block: list[Formula] = field(default_factory=list)
    shared_bytes: Formula | None = None
    is_cooperative: bool = False
    block_parameters: list[str] = field(default_factory=list)
    """The parameters that only set the block."""
    exact_divisions: list[tuple[Formula, Formula]] = field(default_factory=list)
    """The sizes that the grid divides by a parameter without rounding up, and their divisors."""
    doubts: dict[str, str] = field(default_factory=dict)
    """What the reader is asked to check, by the section's key."""


def plan_launch(plan: SpecPlan) -> PlannedLaunch:
    """Works out the launch, and adds to `plan` the parameters and workload variables that it needs."""
    launch = PlannedLaunch()
    examined = plan.examined
    if not examined.compiler.on_gpu:
        return launch
    code = examined.used_text()
    launch.is_cooperative = bool(_GRID_SYNC.search(code))
    if launch.is_cooperative and _ptx_reads(plan, "%nctaid.x"):
        plan.given_grid = [_SM_COUNT]
    if None in (*plan.given_grid, *plan.given_block):
        _from_indices(plan, launch, code)
    else:
        _from_file(plan, launch, code)
    if not examined.ptx:  # A Tile kernel's compiler chooses its block.
        launch.block = []
    if plan.given_grid == [_SM_COUNT]:
        launch.grid = [_SM_COUNT]
        launch.doubts["grid"] = "the grid, all of which must fit on the GPU at once"
    for sizes in (launch.grid, launch.block):
        while len(sizes) > 1 and value_of(sizes[-1]) == 1:
            sizes.pop()
    if len(launch.block) > 1:
        _allow_short_axes(plan, launch)
    return launch


def _allow_short_axes(plan: SpecPlan, launch: PlannedLaunch) -> None:
    """Chooses the values of the block's parameters anew: one axis of several may be shorter than a warp."""
    for name in names_in(*launch.block):
        if name in plan.parameters and name not in plan.examined.macros.switches:
            default = plan.parameters[name][0]
            if default >= 32:
                plan.parameters[name] = names.values_around("", default)


def _add_block_parameter(
    plan: SpecPlan, launch: PlannedLaunch, axis: int, *, is_1d: bool, default: int | None = None
) -> ast.Name:
    """Adds a parameter for the block's size along an axis."""
    if default is None:
        default = 256 if is_1d else _USUAL_BLOCK[axis]
    suffix = "" if is_1d else f"_{'XYZ'[axis]}"
    name = plan.add_launch_parameter(f"THREADS{suffix}", f"THREADS_PER_BLOCK{suffix}", default=default)
    launch.block_parameters.append(name)
    return ast.Name(name)


def _named_block_size(plan: SpecPlan, axis: int) -> Formula | None:
    """A parameter of the source whose name says that it is the block's size along an axis."""
    for name in plan.parameters:
        if names.is_block_size(name) and names.axis_of(name) == axis:
            return ast.Name(name)
    return None


def _ptx_reads(plan: SpecPlan, register: str) -> bool:
    return plan.examined.ptx is not None and register in plan.examined.ptx.names


def _reads_block_size(plan: SpecPlan, axis: int) -> bool:
    return _ptx_reads(plan, f"%ntid.{'xyz'[axis]}")


def _from_file(plan: SpecPlan, launch: PlannedLaunch, code: str) -> None:
    """Fills in `launch` from the file's own. A constant block size becomes a parameter where that is safe."""
    # For each axis, the names that numbers in the grid stand for.
    literals = [plan.size_literals | plan.parameter_literals for _ in range(3)]
    block = [size for size in plan.given_block if size]
    for size, letter in zip(block[1:], "yz", strict=False):
        if plan.is_unknown(size) and f"threadIdx . {letter}" not in code:
            plan.bind(names_in(size)[0], constant(1))
    is_1d = all(not plan.unknowns(size) and value_of(plan.resolved(size)) == 1 for size in block[1:])

    for axis, size in enumerate(block):
        for name in plan.unknowns(size):
            plan.bind(
                name, _named_block_size(plan, axis) or _add_block_parameter(plan, launch, axis, is_1d=is_1d)
            )
        threads = plan.resolved(size, plan.parameter_literals)
        count = value_of(threads)
        is_constant = type(count) is int and count > 1
        if is_constant and _reads_block_size(plan, axis) and not _may_size_shared_memory(plan, size, count):
            threads = _add_block_parameter(plan, launch, axis, is_1d=is_1d, default=count)
            literals[axis][count] = threads.id
            if plan.is_unbound(size):
                plan.bind(names_in(size)[0], threads)
        launch.block.append(threads)

    for axis, size in enumerate(filter(None, plan.given_grid)):
        blocks = plan.resolved(size, literals[axis])
        threads = launch.block[axis]
        if _must_follow_block(launch, blocks, axis, code):
            total_threads = product(blocks, constant(value_of(threads, plan.values)))
            blocks = call("ceil_div", total_threads, threads)
        launch.grid.append(blocks)
        match simplified(blocks):
            case ast.BinOp(dividend, ast.FloorDiv(), step) if set(names_in(step)) & plan.parameters.keys():
                launch.exact_divisions.append((dividend, step))

    if plan.given_shared:
        shared_literals = plan.parameter_literals | literals[0] if is_1d else plan.parameter_literals
        launch.shared_bytes = plan.resolved(plan.given_shared, shared_literals)
    _add_doubts(plan, launch)


def _may_size_shared_memory(plan: SpecPlan, size: Formula, count: int) -> bool:
    """Whether the kernel has shared memory, and has the block's size in its code as a number or by name."""
    examined = plan.examined
    spellings = {str(count), *(name[1:] for name in names_in(size))}
    return bool(examined.ptx and examined.ptx.shared and spellings & examined.used_tokens)


def _must_follow_block(launch: PlannedLaunch, blocks: Formula, axis: int, code: str) -> bool:
    """Whether the number of `blocks` must be rewritten to keep the total of threads as the block is tuned.

    That total matters if the kernel indexes by `blockIdx.x * blockDim.x` and has no loop over `gridDim.x`.
    """
    threads = launch.block[axis]
    if not isinstance(threads, ast.Name) or threads.id not in launch.block_parameters:
        return False
    letter = "xyz"[axis]
    has_global_index = re.search(
        rf"block(Idx|Dim) \. {letter} \)? ?\* (\( [\w ]+ \) )?block(Idx|Dim) \. {letter}", code
    )
    return bool(has_global_index) and threads.id not in names_in(blocks) and f"gridDim . {letter}" not in code


def _add_doubts(plan: SpecPlan, launch: PlannedLaunch) -> None:
    """Marks where a number was taken for a parameter, and where the grid lacks one that it may need."""
    for key, sizes in {"grid": launch.grid, "block": launch.block}.items():
        taken = [
            f"{value} was taken for {name}"
            for value, name in plan.parameter_literals.items()
            if name in names_in(*sizes)
        ]
        if taken:
            launch.doubts[key] = f"the {key}, where {' and '.join(taken)}"
    in_launch = names_in(*launch.grid, *launch.block)
    lacking = [
        name
        for name in plan.parameters
        if name not in in_launch and re.search(r"(?i)item|tile|per_|block|repeat", name)
    ]
    if lacking:
        launch.doubts.setdefault("grid", f"whether the grid should depend on {', '.join(lacking)}")


def _from_indices(plan: SpecPlan, launch: PlannedLaunch, code: str) -> None:
    """Fills in `launch` with a guess, from how the kernel uses `blockIdx` and `threadIdx`."""
    ptx = plan.examined.ptx
    used_axes = [axis for axis in range(3) if re.search(rf"(Idx|bid \( \)) \. {'xyz'[axis]}", code)]
    axis_count = max(used_axes, default=0) + 1
    reader = IndexReader(plan)
    for axis in range(axis_count):
        launch.block.append(_guess_block_size(plan, launch, reader, axis, code))
    reader.set_block(launch.block)
    axes = [reader.indexing(axis) for axis in range(axis_count)]
    if not plan.sizes and not any(indexing.extent for indexing in axes):
        _guess_extents(plan, axes)

    taken = names_in(*(indexing.extent for indexing in axes))
    for axis, indexing in enumerate(axes):
        if ptx and f"%ctaid.{'xyz'[axis]}" not in ptx.names:
            launch.grid.append(constant(1))
            continue
        extent = indexing.extent
        if not extent:
            has_block_per_row = indexing.step is not None and value_of(indexing.step) == 1
            extent = _likeliest_size(plan, taken, is_outer=axis > 0 or has_block_per_row)
            taken += names_in(extent)
        step = indexing.step
        if step is None:
            # A Tile kernel has no threads to go by, so its parameters are taken for the tile's sizes.
            parameters = list(plan.parameters)
            step = ast.Name(parameters[axis]) if not ptx and axis < len(parameters) else launch.block[axis]
        launch.grid.append(call("ceil_div", extent, step))
    launch.doubts = {key: f"the {key}; the file has no launch to take it from" for key in ("grid", "block")}


def _guess_extents(plan: SpecPlan, axes: list[AxisIndexing]) -> None:
    """Takes the extents of a kernel without sizes from macros such as IMAGE_WIDTH, or else adds a size N."""
    if len(axes) > 1:
        for name, value in plan.examined.macros.extents.items():
            indexing = axes[0] if names.INNER_AXIS.search(name) else axes[1]
            indexing.extent = indexing.extent or constant(value)
    if not any(indexing.extent for indexing in axes):
        plan.add_workload_variable("N", None)


def _likeliest_size(plan: SpecPlan, taken: list[str], *, is_outer: bool) -> Formula:
    """The size whose name best suits an outer or an inner axis; if possible, one that is not `taken`."""
    candidates = [name for name in plan.sizes if name not in taken] or plan.sizes
    if not candidates:
        return plan.add_workload_variable("N", None)
    pattern = names.OUTER_AXIS if is_outer else names.INNER_AXIS
    return ast.Name(next(filter(pattern.search, candidates), candidates[0]))


def _guess_block_size(
    plan: SpecPlan, launch: PlannedLaunch, reader: IndexReader, axis: int, code: str
) -> Formula:
    if not plan.examined.ptx:
        return constant(128)
    if axis > 0 and f"threadIdx . {'xyz'[axis]}" not in code:
        return constant(1)
    is_1d = not re.search(r"threadIdx \. [yz]", code)
    launch_bounds = plan.examined.marked_kernel.attributes.get("launch_bounds", [[]])[0]
    if is_1d:
        bound = reader.read(launch_bounds, 0)
        if bound and value_of(bound, plan.values):
            return bound
    named = _named_block_size(plan, axis)
    if named:
        return named
    if _reads_block_size(plan, axis):
        return _add_block_parameter(plan, launch, axis, is_1d=is_1d)
    step = reader.indexing(axis).step
    if step and 1 < value_of(step, plan.values) <= (1024 if is_1d else 32):
        return step
    return constant(128 if is_1d else _USUAL_BLOCK[axis])
