"""The measuring worker on shared memory. What a launch should leave is not known ahead, so the worker keeps
one result and compares others with it, by the tolerances that a spec's reference gets."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuner.backends.gpu.context import real_type
from tuner.backends.gpu.shared import SharedRuntime, count_of
from tuner.backends.runtime import Launcher
from tuner.checking import tolerance
from tuner.checking.comparison import describe, errors_of, is_right
from tuner.checking.patterns import NUDGE
from tuner.checking.tolerance import Arithmetic, Energies, widened
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence, Found, Inspector
from tuner.measure.worker import MeasuringWorker
from tuner.records.buffers import Buffer, Dataset, Errors, Expected, SharedBuffer
from tuner.records.changes import Agreement, Change
from tuner.records.dtypes import is_exact
from tuner.system.digest import digest
from tuner.system.process import Deadline

_SEARCH_FOR_A_RACE = 4
"""A result that has varied once gets this many times the launches to do so again, and show by how much."""
_MOST_ROWS = 1 << 14
_WIDEST_ROW = 1 << 16
"""These keep the sums that give the tolerance quick to fetch and to work on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedDataset(Dataset):
    """The arrays of one launch, and how its results are to be compared."""

    rounding: float = 0.0
    """That of the kernel's coarsest instruction."""
    rtol: float | None = None
    atol: float | None = None
    """The user's own, in place of the default tolerance."""
    may_vary: Collection[str] = ()
    """Arrays that may rightly differ from one launch to the next."""
    any_order: bool = False
    """Whether the order of any array's values may differ too."""


@dataclass(frozen=True)
class Kept:
    """A result that others are compared with."""

    digest: int
    nbytes: int


class SharedInspector(Inspector):
    """Looks at shared arrays. The caller's oracles say what is right, so no launch fails here."""

    def __init__(
        self, runtime: SharedRuntime, deadline: Deadline, dataset: SharedDataset, memory: "Remembered"
    ) -> None:
        super().__init__(runtime, deadline, [dataset])
        self._shared = runtime
        self._dataset = dataset
        self._memory = memory
        self._written = {buffer.name: buffer for buffer in dataset.buffers if buffer.is_written}

    def look(self, evidence: Evidence) -> None:
        self._deadline.allow(HOUSEKEEPING_S)

    def changes(self) -> dict[str, Change]:
        """What the last launch did to each array that it may write, and to any other that it has changed."""
        changes = {}
        surveys = self._shared.survey()
        for buffer in self.buffers:
            survey = surveys[buffer.name]
            if buffer.is_written:
                is_poisoned = buffer.name in self._shared.poisoned
                changes[buffer.name] = Change(
                    survey.digest, survey.differences, count_of(buffer), is_poisoned
                )
            elif survey.digest != self._shared.loaded[buffer.name].digest:
                changes[buffer.name] = Change(survey.digest, 1, count_of(buffer), is_stray=True)
        return changes

    def keep(self) -> None:
        surveys = self._shared.survey()
        self._shared.keep(list(self._written))
        self._memory.kept = {n: Kept(surveys[n].digest, b.nbytes) for n, b in self._written.items()}
        self._memory.energies.clear()

    def note_response(self) -> None:
        """The last launch had nudged inputs, so its change from what is kept shows where sums cancel."""
        for name, buffer in self._written.items():
            if self._is_comparable(buffer) and not is_exact(buffer.dtype):
                rows, columns = self._shared.energies(name, _rows_of(buffer)[0], of_change=True)
                self._memory.responses[name] = Energies(rows / NUDGE**2, columns / NUDGE**2)

    def agreements(self, rounding: float) -> dict[str, Agreement]:
        """How well each array agrees with what is kept."""
        surveys = self._shared.survey()
        return {name: self._agreement(name, surveys[name].digest, rounding) for name in self._written}

    def explain(self, name: str, rounding: float, other: str) -> str:
        """Says how an array differs from what is kept, which is the result of `other`."""
        buffer = self._written[name]
        if not self._is_comparable(buffer):
            return f"{name} has another size than {other}"
        found = self._shared.read(name)
        expected = self._expected(buffer, rounding)
        errors = errors_of(found, expected)
        if is_right(errors, expected):
            return f"{name} differs from {other}"
        return describe(name, found, expected, errors, buffer.poison, other)[0]

    def rtol(self, name: str, rounding: float) -> float:
        buffer = self._written[name]
        if self._dataset.rtol is not None or is_exact(buffer.dtype):
            return self._dataset.rtol or 0.0
        return self._by_rounding(buffer, rounding, tolerance.Scale(np.zeros(1), np.ones(1), 0, 1)).rtol

    def run_repeatedly(self, launch: Launcher, launches: int, evidence: Evidence) -> None:
        """Stops at the first result that differs from the first, and leaves it for the oracles to see."""
        dataset = self._dataset
        ignored = set(dataset.may_vary)
        self.run(launch, 0, evidence)
        self.keep()
        self._deadline.allow(2 * evidence.timeout_s)
        if self._shared.repeats_itself(launch, launches):
            return
        has_varied = False
        for done in range(_SEARCH_FOR_A_RACE * launches):
            if has_varied and done >= launches:
                return
            self.run(launch, 0, evidence, again=True)
            surveys = self._shared.survey()
            has_varied |= any(surveys[name].digest != kept.digest for name, kept in self._memory.kept.items())
            differing = {
                name
                for name in self._written.keys() - ignored
                if self._agreement(name, surveys[name].digest, dataset.rounding) != Agreement.CLOSE
            }
            if dataset.any_order:
                ignored |= set(filter(self._is_reordered, differing))
            if differing - ignored:
                how = {n: self.explain(n, dataset.rounding, "an earlier launch") for n in differing - ignored}
                evidence.found.append(Found(0, {}, b"", how))
                return

    def _is_comparable(self, buffer: Buffer) -> bool:
        kept = self._memory.kept.get(buffer.name)
        return kept is not None and kept.nbytes == buffer.nbytes

    def _agreement(self, name: str, found: int, rounding: float) -> Agreement:
        buffer = self._written[name]
        if not self._is_comparable(buffer):
            return Agreement.FAR
        if found == self._memory.kept[name].digest:
            return Agreement.CLOSE
        errors: Errors
        if not is_exact(buffer.dtype):
            allowed = self._allowed(buffer, rounding)
            errors = self._shared.errors(name, allowed)
        elif self._dataset.rtol or self._dataset.atol:
            allowed = self._expected(buffer, rounding)
            errors = errors_of(self._shared.read(name), allowed)
        else:
            return Agreement.FAR
        if errors.wrong:
            return Agreement.FAR
        return Agreement.CLOSE if is_right(errors, allowed) else Agreement.ROUGH

    def _is_reordered(self, name: str) -> bool:
        buffer = self._written[name]
        if is_exact(buffer.dtype):  # Slots and offsets that were handed out in another order.
            return True
        found = np.sort(widened(self._shared.read(name), buffer.dtype))
        kept = np.sort(widened(self._shared.read_kept(name), buffer.dtype))
        return bool(np.allclose(found, kept, self.rtol(name, self._dataset.rounding), 0, equal_nan=True))

    def _expected(self, buffer: Buffer, rounding: float) -> Expected:
        """With the kept values, for the CPU."""
        values = widened(self._shared.read_kept(buffer.name), buffer.dtype)
        if is_exact(buffer.dtype):
            return tolerance.plain(values, self._dataset.rtol or 0.0, self._dataset.atol or 0.0)
        return replace(self._allowed(buffer, rounding), values=values)

    def _allowed(self, buffer: Buffer, rounding: float) -> Expected:
        name = buffer.name
        width, has_rows = _rows_of(buffer)
        if name not in self._memory.energies:
            self._memory.energies[name] = Energies(*self._shared.energies(name, width, of_change=False))
        energies = self._memory.energies[name]
        response = self._memory.responses.get(name)
        if response and (len(response.rows), len(response.columns)) != (len(energies.rows), width):
            response = None
        scale = tolerance.scale_from(energies, response, count_of(buffer), has_rows)
        usual = self._by_rounding(buffer, rounding, scale)
        return tolerance.overridden(usual, scale, self._dataset.rtol, self._dataset.atol)

    def _by_rounding(self, buffer: Buffer, rounding: float, scale: tolerance.Scale) -> Expected:
        read = [b for b in self.buffers if isinstance(b, SharedBuffer) and b.is_read]
        floats = [b for b in read if not is_exact(b.dtype)]
        arithmetic = Arithmetic(floats, tolerance.terms_of([buffer.size], read), coarsest=rounding)
        return tolerance.allowance(count_of(buffer), real_type(buffer.dtype), arithmetic, scale, scale)


class Remembered:
    """What outlasts the loading of another configuration's arrays."""

    def __init__(self) -> None:
        self.kept: dict[str, Kept] = {}
        self.energies: dict[str, Energies] = {}
        """Of what is kept. They are worked out when a result first differs from it."""
        self.responses: dict[str, Energies] = {}


def _rows_of(buffer: Buffer) -> tuple[int, bool]:
    """As `tolerance.rows_of`, but a large array has several of its rows taken as one."""
    count = count_of(buffer)
    width, has_rows = tolerance.rows_of(count, buffer.shape)
    if width > _WIDEST_ROW:
        width, has_rows = tolerance.rows_of(count, [buffer.size])
    return width * math.ceil(count / width / _MOST_ROWS), has_rows


class SharedMemoryWorker(MeasuringWorker):
    """A measuring worker that also keeps and compares results, for the caller's oracles."""

    _inspector: SharedInspector
    _runtime: SharedRuntime
    _memory: Remembered | None = None

    def load(self, datasets: Sequence[Dataset]) -> str:
        """Returns a digest of what the arrays hold."""
        (dataset,) = datasets
        assert isinstance(dataset, SharedDataset)
        self._memory = self._memory or Remembered()
        self._inspector = SharedInspector(self._runtime, self._deadline, dataset, self._memory)
        return digest({name: survey.digest for name, survey in self._runtime.loaded.items()})

    def unload(self) -> None:
        self.release()
        self._memory = None
        self._runtime.unload()

    def changes(self) -> dict[str, Change]:
        return self._inspector.changes()

    def keep(self) -> None:
        self._inspector.keep()

    def note_response(self) -> None:
        self._inspector.note_response()

    def forget_response(self) -> None:
        if self._memory:
            self._memory.responses.clear()

    def agreements(self, rounding: float) -> dict[str, Agreement]:
        return self._inspector.agreements(rounding)

    def explain(self, name: str, rounding: float, other: str) -> str:
        return self._inspector.explain(name, rounding, other)

    def rtol(self, name: str, rounding: float) -> float:
        return self._inspector.rtol(name, rounding)
