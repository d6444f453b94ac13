"""The cubins of an export. They must be the very bytes that were checked and timed."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache
from itertools import chain
from pathlib import Path

from tuner.backends.registry import backend_of
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.export.entry import TableEntry
from tuner.problem.spec.problem import SpecProblem
from tuner.records.build import Build
from tuner.study.kept import kept_builds
from tuner.system.errors import InputError


def measured_builds(
    entries: Sequence[TableEntry], problems: Sequence[SpecProblem], cache_dir: Path | None
) -> list[Build]:
    """From the studies. Those that none has kept come from the cache, or are built again."""
    builds_of = cache(lambda position: kept_builds(entries[position].stored))
    builds: dict[int, Build] = {}
    for position, (entry, problem) in enumerate(zip(entries, problems, strict=True)):
        # With --max-variants, an entry may be served by another workload's finalist.
        others = (build for other in range(len(entries)) for build in builds_of(other))
        is_winner = entry.chosen.params == entry.winner.params
        build = _measured_among(chain(builds_of(position), () if is_winner else others), entry, problem)
        if build:
            builds[position] = build
    with ExitStack() as stack:
        rebuilder = _Rebuilder(stack, cache_dir)
        missing = [position for position in range(len(entries)) if position not in builds]
        futures = {position: rebuilder.submit(entries[position], problems[position]) for position in missing}
        for position, future in futures.items():
            entry = entries[position]
            build = _measured_among([future.result()], entry, problems[position])
            if not build:
                raise InputError(
                    f"today's toolchain does not build the cubin that {entry.study.name} measured with "
                    f"{entry.study.attributes['toolchain']}; tune again, or export json or csv"
                )
            builds[position] = build
    return [builds[position] for position in range(len(entries))]


def _measured_among(builds: Iterable[Build], entry: TableEntry, problem: SpecProblem) -> Build | None:
    for build in builds:
        with suppress(InputError, IndexError):  # Another configuration's build need not suit its launches.
            if problem.candidate(entry.chosen.params, build).key == entry.chosen.binary:
                return build
    return None


class _Rebuilder:
    """Opens a pool for each architecture and compiler."""

    def __init__(self, stack: ExitStack, cache_dir: Path | None) -> None:
        self._stack = stack
        self._cache_dir = cache_dir
        self._pools: dict[tuple[int, str], BuildPool] = {}

    def submit(self, entry: TableEntry, problem: SpecProblem) -> Future[Build]:
        kernel = problem.kernel
        if not kernel.document.is_on_disk:
            raise InputError(
                f"{entry.study.name} has not kept this cubin, and its source has changed; tune again, "
                "export without --max-variants, or export json or csv"
            )
        backend = backend_of(kernel)
        compiler = backend.compiler_of(entry.study.attributes["toolchain"])
        key = entry.arch, compiler
        if key not in self._pools:
            toolchain = backend.find_toolchain(compiler)
            guard = kernel.source.require_unchanged
            pool = BuildPool(toolchain, f"sm_{entry.arch}", Cache(self._cache_dir), None, guard)
            self._pools[key] = self._stack.enter_context(pool)
        return self._pools[key].submit(problem.program(entry.chosen.params))
