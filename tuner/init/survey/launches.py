"""Finds where a file launches a kernel, with `<<<…>>>` or `cudaLaunchCooperativeKernel`."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tuner.init.survey.formulas import Formula, value_of
from tuner.init.survey.host_code import CExpression, FunctionPosition, HostCode
from tuner.init.survey.outline import Declaration
from tuner.init.survey.tokens import Tokens, closing, items_inside, occurrences, split_at_commas

MAX_LAUNCHES = 16


@dataclass(frozen=True)
class SourceLaunch:
    """A launch of a kernel as the source has it."""

    position: FunctionPosition
    template_arguments: list[Tokens]
    sizes: list[Tokens]
    """The grid, the block and perhaps the shared bytes."""
    arguments: list[Tokens]


def find_launch(host: HostCode, kernel: Declaration) -> SourceLaunch | None:
    """The launch of `kernel` that a spec should follow, if the file has any.

    Where the file chooses among a template's instances, it is the one instantiated with the block's size.
    """
    launches = list(islice(_launches(host, kernel), MAX_LAUNCHES))
    if not launches:
        return None
    # A launch with another number of arguments may be that of an overload.
    matching = [launch for launch in launches if len(launch.arguments) == len(kernel.parameters or [])]
    candidates = matching or launches
    return next((launch for launch in candidates if _has_block_in_template(host, launch)), candidates[0])


def _has_block_in_template(host: HostCode, launch: SourceLaunch) -> bool:
    """Whether one of the launch's template arguments equals the x size of its block."""

    def value(formula: Formula | None) -> object:
        return value_of(host.with_known_values(formula)) if formula else None

    block = launch.sizes[1] if len(launch.sizes) > 1 else []
    threads = value(CExpression(block, launch.position).axes()[0])
    if not threads:
        return False
    return any(
        value(CExpression(argument, launch.position).formula()) == threads
        for argument in launch.template_arguments
    )


def _launches(host: HostCode, kernel: Declaration) -> Iterator[SourceLaunch]:
    for position in host.mentions(kernel):
        tokens = position.tokens
        template_arguments, after = position.template_arguments()
        if tokens[after : after + 1] == ["<<<"]:
            sizes_end = after + next(occurrences(tokens[after:], ">", ">", ">", "("), 0)
            sizes = split_at_commas(tokens[after + 1 : sizes_end])
            yield SourceLaunch(position, template_arguments, sizes, items_inside(tokens, sizes_end + 3))
        for start in occurrences(tokens[: position.at], "cudaLaunchCooperativeKernel", "("):
            if position.at >= closing(tokens, start + 1):
                continue
            passed = items_inside(tokens, start + 1)  # The kernel, grid, block, arguments and shared bytes.
            if len(passed) > 3:
                sizes = passed[1:3] + passed[4:5]
                arguments = _listed_arguments(tokens, array=passed[3][-1])
                yield SourceLaunch(position, template_arguments, sizes, arguments)


def _listed_arguments(tokens: Tokens, array: str) -> list[Tokens]:
    """The variables `a` and `b` of `void* array[] = {&a, &b}`."""
    declared_at = next(occurrences(tokens, array, "["), 0)
    if not declared_at or "{" not in tokens[declared_at:]:
        return []
    return [item[-1:] for item in items_inside(tokens, tokens.index("{", declared_at))]
