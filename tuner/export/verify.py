"""`tuner verify`: is an export still what today's source and toolchain give, and still right and fast?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tuner.backends.gpu.driver import driver_is_absent
from tuner.backends.registry import backend_of, load_kernel
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.checking.default_results import NoReference
from tuner.export.checks import Check, speed_check
from tuner.export.manifest import Manifest, ManifestEntry, read_manifest, sha256
from tuner.export.verify_ranges import interval_checks
from tuner.export.versions import as_released, identity_among
from tuner.measure.final_rounds import Disqualified, confirm
from tuner.measure.live import LiveDevice
from tuner.measure.machine import Machine
from tuner.measure.of_spec import device_of
from tuner.measure.timing import Policy, l2_of
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import problem_of
from tuner.problem.spec.workloads import Weighted, WorkloadSource, resolve_workloads
from tuner.records.values import Configuration, show_all
from tuner.run.options import Options
from tuner.system import shipped
from tuner.system.errors import InputError


def verify(
    folder: Path,
    spec: str | None,
    workloads: Sequence[WorkloadSource],
    options: Options,
    max_regression: float,
) -> Iterator[Check]:
    manifest = read_manifest(folder)
    yield from _files(folder, manifest)
    if manifest.replayed:
        yield Check("winners", False, "they are replayed, so there is nothing to compare; tune on a GPU")
        return
    if not (spec or manifest.spec):
        raise InputError(f"{folder} does not say where its spec is, or was tuned from Python; pass --spec")
    named = spec or (
        manifest.spec if manifest.spec in shipped.built_in_kernels() else folder / str(manifest.spec)
    )
    kernel = load_kernel(named, folder / manifest.conf if manifest.conf else None)
    kernel = as_released(kernel, [manifest.identity])
    today = identity_among(kernel, [manifest.identity])
    changed = [
        name for name in {**manifest.identity, **today} if manifest.identity.get(name) != today.get(name)
    ]
    yield Check("source", not changed, f"stale: {', '.join(changed)} changed" if changed else "unchanged")

    wanted = resolve_workloads(kernel, workloads) if workloads else None
    entries = [e for e in manifest.entries if wanted is None or any(_is_for(e, item) for item in wanted)]
    if not entries:
        yield Check("workloads", False, "none of the export's matches, so nothing was compared")
        return
    if not all(_fits(kernel, entry) for entry in entries):
        yield Check("spec", False, "stale: its parameters or workload variables changed")
        return
    yield from _builds(kernel, [alike[0] for alike in _by_build(entries)], options)
    on_gpu = kernel.language.on_gpu or (kernel.language.is_function and entries[0].arch)
    if on_gpu and options.device is None and driver_is_absent():
        yield Check("results and speed", None, "not checked: this machine has no NVIDIA driver")
    else:
        yield from _runs(kernel, entries, options, max_regression)


def _is_for(entry: ManifestEntry, wanted: Weighted) -> bool:
    interval = entry.interval
    if not interval:
        return entry.workload == wanted.workload
    high = wanted.workload.get(interval.variable)
    if type(high) is not int or {**entry.workload, interval.variable: high} != wanted.workload:
        return False
    return interval.first <= high and (wanted.range.low if wanted.range else high) <= interval.last


def _fits(kernel: Kernel, entry: ManifestEntry) -> bool:
    workload = kernel.options | entry.workload
    return workload.keys() == kernel.variables.keys() and kernel.has(
        entry.params, workload | entry.device.variables
    )


def _files(folder: Path, manifest: Manifest) -> Iterator[Check]:
    damaged = [
        f"{name} {'was edited' if (folder / name).is_file() else 'is missing'}"
        for name, expected in manifest.files.items()
        if not (folder / name).is_file() or sha256((folder / name).read_bytes()) != expected
    ]
    yield Check("files", not damaged, "; ".join(damaged) or f"all {len(manifest.files)} are as exported")


def _label(entry: ManifestEntry) -> str:
    return f"{show_all(entry.workload)} on {f'sm_{entry.arch}' if entry.arch else 'the host'}".strip()


def _builds(kernel: Kernel, entries: Sequence[ManifestEntry], options: Options) -> Iterator[Check]:
    for (arch, used), group in groupby(entries, key=lambda entry: (entry.arch, entry.toolchain)):
        toolchain = backend_of(kernel).find_toolchain(backend_of(kernel).compiler_of(used))
        same = toolchain.description == used
        yield Check(
            "toolchain", same, "unchanged" if same else f"stale: '{used}' is now '{toolchain.description}'"
        )
        guard = kernel.source.require_unchanged
        with BuildPool(toolchain, f"sm_{arch}", Cache(options.cache_dir), options.jobs, guard) as pool:
            problems = [(entry, problem_of(kernel, entry.workload, entry.device)) for entry in group]
            builds = [
                pool.submit(problem.program(Configuration(e.params)), retry=True) for e, problem in problems
            ]
            for (entry, problem), build in zip(problems, builds, strict=True):
                broken = [f"it breaks '{c.text}'" for c in kernel.broken_by(problem.context | entry.params)]
                fault = build.result().error or "; ".join(broken)
                yield Check(_label(entry), not fault, fault or "builds")


def _runs(
    kernel: Kernel, entries: Sequence[ManifestEntry], options: Options, max_regression: float
) -> Iterator[Check]:
    compiler = backend_of(kernel).compiler_of(entries[0].toolchain)
    with Machine(kernel, replace(options, backend=compiler), entries[0].workload) as machine:
        here = [entry for entry in entries if entry.arch == machine.hardware.arch]
        if not here:
            yield Check(
                "results and speed",
                False,
                f"nothing was tuned for sm_{machine.hardware.arch}",
            )
        for alike in _by_build(here):
            entry = alike[0]
            problem = problem_of(kernel, entry.workload, machine.hardware)
            policy = Policy.of(Policy.warmup, None, l2_of(entry.timing or ""))
            device = device_of(machine, problem, replace(options, policy=policy))
            if entry.interval:
                yield from interval_checks(device, alike, max_regression)
            else:
                yield _run(device, entry, max_regression)


def _by_build(entries: Sequence[ManifestEntry]) -> list[list[ManifestEntry]]:
    """A build may serve several intervals."""
    groups = defaultdict(list)
    for entry in entries:
        groups[_label(entry), show_all(entry.params), bool(entry.interval)].append(entry)
    return list(groups.values())


def _run(device: LiveDevice, entry: ManifestEntry, max_regression: float) -> Check:
    subject = device.subject
    label = _label(entry)
    by_baseline = bool(entry.vs_baseline and subject.baseline)
    default = subject.default if entry.vs_default and not by_baseline else None
    try:
        with device.rounds(float("inf")) as rounds:
            now = confirm(rounds, [Configuration(entry.params)], default, by_baseline)
    except Disqualified as out:
        who = "" if out.contestant == entry.params else "what it is compared with fails: "
        return Check(label, False, f"{who}{out.failure.status}: {out.failure.reason}")
    except NoReference as error:
        return Check(label, False, str(error))
    before = entry.vs_baseline if by_baseline else entry.vs_default
    other_ms = now.baseline_ms or now.default_ms
    if not (before and other_ms):
        return Check(label, True, "right; its speed is not compared, for want of a baseline or a default")
    name = subject.baseline if by_baseline else None
    return speed_check(label, name or "the default", other_ms / now.time_ms, before, max_regression)
