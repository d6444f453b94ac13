"""Launches configurations on shared memory and has the worker compare what they leave, for the oracles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

from tuner.checking.patterns import NUDGE
from tuner.checking.vote.differences import Written
from tuner.checking.vote.voters import LaunchFailed, Voter
from tuner.measure.arguments import Runner
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.measure.shared.arguments import Nudge, SharedArguments
from tuner.measure.shared.layout import Stretch
from tuner.records.changes import Access, Agreement
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.records.values import Configuration

STEADY_LAUNCHES = 4
_MANY = 256
_TIE_NUDGES = [Nudge(sign * 2.0**-12, seed) for seed in range(1, 11) for sign in (1, -1)]
"""In opposite pairs, so that a value on the edge between two results falls on each side."""


class Configurations(Protocol):
    """What a vote asks of the problem, beside running it."""

    def options_of(self, configuration: Configuration) -> Configuration:
        """The parameters that only the compiler sees."""

    def blocks_of(self, configuration: Configuration) -> int: ...

    def derived(self, configuration: Configuration, changes: Mapping[str, Any]) -> Configuration:
        """One like it, which can be built and run though it is not in the space. None unsets a value."""


class SharedResults:
    """The worker keeps one result at a time, so each comparison is remembered."""

    def __init__(self, runner: Runner, arguments: SharedArguments, configurations: Configurations) -> None:
        self._runner = runner
        self._arguments = arguments
        self._configurations = configurations
        self._voters: dict[Configuration, Voter] = {}
        self._stretches: dict[str, Stretch] = {}
        self._roles = arguments.roles
        self._last_kept: Configuration | None = None
        self._kept_by = 0
        self._has_response = False
        self._probed: set[Configuration] = set()
        """Those whose tolerance allows for cancelling sums, whenever they are kept."""
        self._agreements: dict[tuple[Configuration, Configuration, bool], dict[str, Agreement]] = {}
        self._unsteady: dict[Configuration, set[str]] = {}

    @property
    def _kept(self) -> Configuration | None:
        """The one whose result the worker holds."""
        return self._last_kept if self._kept_by == self._runner.measurer.retirements else None

    def keep_other(self) -> None:
        """Has the worker keep what the arrays hold, which is no voter's result."""
        self._last_kept = None
        self.ask("keep")

    def ask(self, method: str, *arguments: Any) -> Any:
        return self._runner.measurer.call(method, *arguments, timeout_s=HOUSEKEEPING_S)

    @contextmanager
    def launched(
        self, configuration: Configuration, poison: bool = True, nudged: Nudge | None = None
    ) -> Iterator[None]:
        """Raises Failure."""
        with self._arguments.launching(self._runner, configuration, poison, nudged):
            self.launch_again(configuration)
            yield

    def launch_again(self, configuration: Configuration) -> None:
        self._runner.call("check", configuration)

    def note_response(self, configuration: Configuration, poison: bool = True) -> None:
        """Has the worker see how the kept result, which must be this one's, responds to its inputs."""
        with self.launched(configuration, poison, Nudge(NUDGE)):
            self.ask("note_response")

    def read(
        self, configuration: Configuration, name: str, poison: bool, nudged: Nudge | None = None
    ) -> Written:
        """Raises Failure."""
        with self._arguments.launching(self._runner, configuration, poison, nudged):
            before = self._arguments.read(name)
            self.launch_again(configuration)
            return Written.between(before, self._arguments.read(name), self.rtol(configuration, name))

    def rtol(self, configuration: Configuration, name: str) -> float:
        return self.ask("rtol", name, self.rounding(configuration))

    def rounding(self, *configurations: Configuration) -> float:
        return max(self._arguments.note_access(c).rounding for c in configurations)

    def slightly_nudged(self, configuration: Configuration, name: str, poison: bool) -> Iterator[Written]:
        try:
            for nudge in _TIE_NUDGES:
                yield self.read(configuration, name, poison, nudge)
        except Failure:  # Its floats may be meant as indices.
            self._last_kept = None

    def note_launch(self, configuration: Configuration) -> None:
        if self._arguments.checks_on_poison and configuration not in self._current_voters():
            self._add_voter(configuration)

    def voter(self, configuration: Configuration) -> Voter:
        if configuration not in self._current_voters():
            with self._blaming(configuration), self.launched(configuration):
                self._add_voter(configuration)
        return self._voters[configuration]

    def _current_voters(self) -> dict[Configuration, Voter]:
        if self._roles != self._arguments.roles:
            self._roles = self._arguments.roles
            self._last_kept = None
            self._voters.clear()
            self._agreements.clear()
        return self._voters

    def _add_voter(self, configuration: Configuration) -> None:
        """From the launch that it has just had."""
        changes = self.ask("changes")
        kept = self._kept
        if kept is None:
            self._keep_this(configuration)
        else:  # The vote will ask for this.
            agreements = self.ask("agreements", self.rounding(kept, configuration))
            self._agreements[kept, configuration, self._has_response] = agreements
        self._stretches |= self._arguments.stretches
        options = self._configurations.options_of(configuration)
        blocks = self._configurations.blocks_of(configuration)
        access = self._access_of(configuration)
        self._voters[configuration] = Voter(configuration, options, blocks, access, changes)

    def witness(self, like: Voter, changes: Mapping[str, Any]) -> Voter | None:
        # The user's hooks and grid were not written for it, and may raise anything.
        with suppress(Exception):
            return self.voter(self._configurations.derived(like.configuration, changes))
        return None

    def elements(self, name: str) -> int:
        stretch = self._stretches.get(name)
        if not stretch:
            return 0
        return 2 * stretch.elements if stretch.dtype.kind == "c" else stretch.elements

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(size for size in self._stretches[name].shape if size != 1)

    def hides_floats(self, voter: Voter, name: str) -> bool:
        stretch = self._stretches[name]
        is_cast = name in voter.access.casts and stretch.dtype != bool  # Triton casts every bool's pointer.
        return is_exact(stretch.dtype) and (stretch.has_floats or is_cast)

    def agree(self, one: Voter, other: Voter, name: str) -> bool:
        if name not in one.changes or name not in other.changes:
            return False
        mine = one.changes[name]
        theirs = other.changes[name]
        if mine.digest == theirs.digest or self._is_close(one, other, name):
            return True
        fewer, more = sorted([mine.written, theirs.written])
        writes_far_fewer = more >= max(2 * fewer, _MANY)  # A sum that cancels to 0 looks unwritten.
        if one.configuration in self._probed or writes_far_fewer or is_exact(self._stretches[name].dtype):
            return False
        if mine.was_poisoned and mine.written != theirs.written:
            return False
        # The response of a result that varies by itself would excuse anything.
        if not self.is_steady(one, name):
            return False
        self._probed.add(one.configuration)
        return self._is_close(one, other, name)

    def is_steady(self, voter: Voter, name: str) -> bool:
        configuration = voter.configuration
        if configuration not in self._unsteady:
            unsteady = set()
            with self._blaming(configuration), self.launched(configuration):
                self._keep_this(configuration)
                for _ in range(STEADY_LAUNCHES):
                    self.launch_again(configuration)
                    agreements = self.ask("agreements", self.rounding(configuration))
                    unsteady |= {n for n, agreement in agreements.items() if agreement != Agreement.CLOSE}
            self._unsteady[configuration] = unsteady
        return name not in self._unsteady[configuration]

    def written(self, voter: Voter, name: str) -> Written:
        with self._blaming(voter.configuration):
            return self.read(voter.configuration, name, poison=True)

    def nudged(self, voter: Voter, name: str) -> Iterator[Written]:
        return self.slightly_nudged(voter.configuration, name, poison=True)

    def explain(self, right: Voter, wrong: Voter, name: str, called: str) -> str:
        if name not in wrong.changes:
            return f"{name} is empty, unlike {called}"
        self._keep(right.configuration)
        with self._blaming(wrong.configuration), self.launched(wrong.configuration):
            return self.ask("explain", name, self.rounding(right.configuration, wrong.configuration), called)

    def _is_close(self, one: Voter, other: Voter, name: str) -> bool:
        pair = one.configuration, other.configuration
        key = *pair, one.configuration in self._probed
        if key not in self._agreements:
            self._keep(one.configuration)
            with self._blaming(other.configuration), self.launched(other.configuration):
                self._agreements[key] = self.ask("agreements", self.rounding(*pair))
        return self._agreements[key].get(name) == Agreement.CLOSE

    def _keep(self, configuration: Configuration) -> None:
        if self._kept != configuration:
            with self._blaming(configuration), self.launched(configuration):
                self._keep_this(configuration)
        if configuration in self._probed and not self._has_response:
            try:
                self.note_response(configuration)
            except Failure:  # The worker may be another now, and has no response to go by.
                with self._blaming(configuration), self.launched(configuration):
                    self._keep_this(configuration)
            self._has_response = True

    def _keep_this(self, configuration: Configuration) -> None:
        self.ask("keep")
        self.ask("forget_response")
        self._last_kept = configuration
        self._kept_by = self._runner.measurer.retirements
        self._has_response = False

    @contextmanager
    def _blaming(self, configuration: Configuration) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self._last_kept = None
            raise LaunchFailed(configuration, failure) from failure

    def _access_of(self, configuration: Configuration) -> Access[str]:
        """By the arrays that are compared, of which one may hold several tensors."""
        access = self._arguments.note_access(configuration)
        stretches = [stretch for stretch in self._arguments.stretches.values() if stretch.elements]

        def arrays(tensors: frozenset[str]) -> frozenset[str]:
            return frozenset(stretch.name for stretch in stretches if tensors.intersection(stretch.tensors))

        return replace(
            access,
            reads=arrays(access.reads),
            writes=arrays(access.writes),
            reads_back=arrays(access.reads_back),
            atomics=arrays(access.atomics),
            casts=arrays(access.casts),
        )
