"""The warning for a kernel that synchronises its grid in a plain launch, where it would only crash."""

import logging
import re

from tuner.problem.language import Source
from tuner.problem.spec.bare_code import bare_code

log = logging.getLogger(__name__)

_GRID = r"this_grid\s*\(\s*\)"
_NAMED_GRID = re.compile(rf"\b(\w+)\s*=\s*(?:\w+::)?{_GRID}\s*;")


def warn_of_grid_sync(source: Source, kernel: str, where: str) -> None:
    if "this_grid" not in source.identifiers:
        return
    name = kernel.partition("<")[0].strip().rpartition("::")[2]
    for data in source.files.values():
        for definition in bare_code(data).split("__global__")[1:]:
            head, _, body = definition.partition("{")
            grid = "|".join([_GRID, *_NAMED_GRID.findall(body)])
            syncs = re.search(rf"\b(?:{grid})\s*\.\s*sync\b|\bsync\s*\(\s*(?:\w+::)?(?:{grid})\s*\)", body)
            if syncs and ";" not in head and name in re.findall(r"\w+", head):
                log.warning("%s: %s synchronises its grid, which needs 'cooperative: true'", where, name)
                return
