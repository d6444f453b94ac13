"""The device that answers from recorded measurements."""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from tuner.backends.gpu.driver import INSTALL_DRIVER, NO_DRIVER
from tuner.problem.space import Space, space_of
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.subject import TABLE_KERNEL, Subject
from tuner.records.build import Build
from tuner.records.codecs import hardware_from_json
from tuner.records.hardware import Hardware, typical_hardware
from tuner.records.measurement import Measurement
from tuner.records.objectives import in_fingerprint
from tuner.records.values import Configuration, Workload, names_in, show_all
from tuner.records.verdict import Verdict
from tuner.replay.energy import ranked_by
from tuner.replay.formats import read_table
from tuner.replay.recordings import list_workloads, rows_of, shipped_recordings, workloads_of
from tuner.system import shipped
from tuner.system.background import finished
from tuner.system.digest import digest
from tuner.system.errors import InputError, MachineError

RECORDING_FORMAT = 1
_UNKNOWN = Hardware("an unnamed device")


_T = TypeVar("_T")
_ONE_MEASURER = [object()]


class ReplayDevice:
    """Answers from a table, at once and in the caller's thread, so a seed gives the same run each time."""

    jobs = 1
    room = 1
    measurers = _ONE_MEASURER

    def __init__(
        self, subject: Subject, rows: Sequence[Measurement], problem: SpecProblem | None = None
    ) -> None:
        self.subject = subject
        self._problem = problem
        self._rows = {row.params: row for row in rows}

    def start(self, measurer: object, work: Callable[[Self], _T]) -> Future[_T]:
        return finished(work(self))

    def prepare(self) -> None:
        pass

    def put_aside(self) -> None:
        pass

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return finished(Build())

    def get_ready(self) -> None:
        pass

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        return replace(self._rows[configuration], params=configuration)

    def notes(self) -> dict[str, Any]:
        return {}

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        return self._problem.launch_sizes(configuration) if self._problem else []

    def consumption(self, configuration: Configuration, best_ms: float) -> None:
        return None

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        return Verdict()

    def rounds(self, best_ms: float) -> None:
        return None

    def vet(self, configuration: Configuration, best_ms: float) -> None:
        pass

    def warnings(self, time_ms: float) -> tuple[str, ...]:
        return ()


def replay_table(path: Path, objective: str = "time") -> ReplayDevice:
    """The table's rows are the legal set."""
    rows = ranked_by(objective, read_table(path, objective), path)
    subject = Subject(
        TABLE_KERNEL,
        {},
        space_of([row.params for row in rows], str(path)),
        _UNKNOWN,
        "",
        _fingerprint(rows, objective),
        replayed_from=path.name,
    )
    return ReplayDevice(subject, rows)


def replay_kernel(path: Path, kernel: Kernel, workload: Workload, objective: str = "time") -> ReplayDevice:
    """The kernel's own legal set, as far as the table has it."""
    problem = SpecProblem(kernel, workload, typical_hardware("sm_90"))
    rows = ranked_by(objective, _rows_for(problem, path, read_table(path, objective)), path)
    device = _within(problem, path, rows, objective=objective)
    if not device.subject.space.size:
        raise InputError(f"{path} has none of the configurations of {kernel.conf or kernel.name}")
    return device


def replay_recordings(kernel: Kernel, workloads: Sequence[Workload]) -> list[ReplayDevice]:
    """For a machine without a driver: what the tuner itself measured of this very kernel on each workload."""
    recordings = shipped_recordings()
    identity = kernel.identity()
    of_kernel = {path: about for path, about in recordings.items() if about["identity"] == identity}
    name = kernel.origin
    if name in shipped.built_in_kernels():
        # A built-in kernel may be edited before anyone can record it again.
        of_kernel |= {
            path: about | {"earlier_build": True}
            for path, about in recordings.items()
            if path.stem.startswith(f"{name}_") and about["kernel"] == kernel.name and path not in of_kernel
        }
    if not of_kernel:
        raise _cannot_replay("this kernel has no recording")
    read_once = cache(read_table)
    return [_from_fullest(of_kernel, read_once, kernel, workload) for workload in workloads]


def _from_fullest(
    recordings: Mapping[Path, Mapping[str, Any]],
    read: Callable[[Path], Sequence[Measurement]],
    kernel: Kernel,
    workload: Workload,
) -> ReplayDevice:
    fitting = {
        path: SpecProblem(kernel, workload, hardware_from_json(about["device"]))
        for path, about in recordings.items()
        if workload in workloads_of(about)
    }
    if not fitting:
        known = list_workloads([*recordings.values()])
        raise _cannot_replay(f"{show_all(workload)} is not recorded (only {known})")
    rows = {path: _rows_for(problem, path, read(path)) for path, problem in fitting.items()}
    path = max(fitting, key=lambda path: len(fitting[path].space.members(row.params for row in rows[path])))
    device = _within(fitting[path], path, rows[path], recordings[path])
    if not device.subject.space.size:
        raise _cannot_replay(f"nothing in {kernel.conf} is recorded")
    return device


def _cannot_replay(why: str) -> MachineError:
    return MachineError(
        f"{NO_DRIVER}, and {why}; {INSTALL_DRIVER} on a machine with a GPU, or pass --replay TABLE"
    )


def _rows_for(problem: SpecProblem, path: Path, table: Sequence[Measurement]) -> list[Measurement]:
    rows = rows_of(problem.variables, table)
    if not rows:
        raise InputError(f"{path} has no row for {show_all(problem.workload)}")
    return rows


def _within(
    problem: SpecProblem,
    path: Path,
    rows: list[Measurement],
    recording: Mapping[str, Any] | None = None,
    objective: str = "time",
) -> ReplayDevice:
    """`recording` is what a shipped table says of itself. Of a user's table, only the name is known."""
    kernel = problem.kernel
    whole = problem.space
    spellings = {name.casefold(): name for name in kernel.parameters}
    found = names_in(row.params for row in rows)
    names = {
        name: name if name in kernel.parameters else spellings.get(name.casefold(), name) for name in found
    }
    # A table need not have a column for a parameter that never varies.
    fixed = {n: c[0] for n, (_, c) in whole.columns.items() if len(set(c)) == 1 and n not in names.values()}
    earlier = bool(recording and recording.get("earlier_build"))
    needed = {name for name, (_, column) in whole.columns.items() if None not in column}
    if earlier:
        # It lacks the parameters that were added since, and has those that were dropped.
        names = {name: known for name, known in names.items() if known in kernel.parameters}
        fixed = {name: problem.first[name] for name in sorted(needed) if name not in names.values()}
    if not needed <= {*names.values(), *fixed} <= set(kernel.parameters):
        raise InputError(
            f"{path} has the parameters {', '.join(found)}, "
            f"but {kernel.name} has {', '.join(whole.columns)}; "
            "without a kernel and a conf, the table's own rows are searched"
        )
    unrecorded = {*kernel.parameters} - {*names.values(), *fixed}

    def of_today(params: Configuration) -> Configuration:
        """A parameter that only some configurations have may be newer than the table, and has its default."""
        given = {names[n]: value for n, value in params.items() if n in names} | fixed
        added = kernel.completed(given, problem.context) if unrecorded else {}
        return Configuration({n: value for n, value in added.items() if n in unrecorded} | given)

    rows = [replace(row, params=of_today(row.params)) for row in rows]
    only = [row.params for row in rows]
    space = Space(whole.axes, whole.constraints, whole.context, only, whole.quantities, whole.estimates)
    total = whole.size or whole.combinations
    default = problem.default if any(row.params == problem.default for row in rows) else None
    origin = path.name
    hardware = _UNKNOWN
    toolchain = ""
    fingerprint = _fingerprint(rows, objective)
    if recording:
        origin = f"the recording {path.stem}"
        hardware = hardware_from_json(recording["device"])
        if earlier:
            origin += " (of an earlier build)"
        toolchain = recording["toolchain"]
        fingerprint["timing"] = recording["timing"]
    invocation = {
        "spec": kernel.origin,
        "backend": "nvrtc",
        "conf": kernel.conf and str(kernel.conf.resolve()),
    }
    subject = Subject(
        kernel.name, problem.workload, space, hardware, toolchain, fingerprint, default,
        flops=problem.flops, bytes=problem.bytes, replayed_from=origin, left_out=total - (space.size or 0),
        invocation=invocation if kernel.document.root else {}, conf=kernel.conf.name if kernel.conf else None,
    )  # fmt: skip
    return ReplayDevice(subject, rows, problem)


def _fingerprint(rows: Sequence[Measurement], objective: str) -> dict[str, str]:
    """Of the table's content, so that saving it again in another form resumes the same study."""
    contents = ([r.params, r.status, r.time_ms, *filter(None, [r.energy_j])] for r in rows)
    table = digest(sorted(json.dumps(content, sort_keys=True) for content in contents))
    return {"replayed table": table} | in_fingerprint(objective)
