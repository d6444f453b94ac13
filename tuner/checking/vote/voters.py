"""What a vote needs to know of the configurations, and how it has them run."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tuner.checking.vote.differences import Written
from tuner.records.changes import Access, Change
from tuner.records.values import Configuration

STAGES = "num_stages"


@dataclass(frozen=True, eq=False)
class Voter:
    """A configuration that has run without a fault."""

    configuration: Configuration
    options: Configuration
    """Those of its parameters that only the compiler sees."""
    blocks: int
    """The size of its grid."""
    access: Access[str]
    """By the names of the arrays."""
    changes: Mapping[str, Change]

    @property
    def sizes(self) -> dict[str, int]:
        """The kernel's own parameters that may be the sizes of tiles."""
        values = self.configuration.items()
        return {n: v for n, v in values if type(v) is int and v > 0 and n not in self.options}

    @property
    def family(self) -> Hashable:
        """The same for configurations that differ in compile options alone, and so must agree."""
        return self.blocks, frozenset(
            item for item in self.configuration.items() if item[0] not in self.options
        )

    @property
    def witness(self) -> Hashable:
        """The same for configurations that differ in stages alone, and so share nearly all their code."""
        return frozenset(item for item in self.configuration.items() if item[0] != STAGES)

    def written(self, name: str) -> int:
        return self.changes[name].written if name in self.changes else 0

    def is_coarser_than(self, others: Sequence["Voter"]) -> bool:
        """Whether it has fewer blocks than each of the others, or a size that is larger than in each."""
        if all(self.blocks < other.blocks for other in others):
            return True
        if all(self.blocks > other.blocks for other in others) and len(self.sizes) < 2:
            return False
        return any(all(size > o.sizes.get(name, size) for o in others) for name, size in self.sizes.items())


class Group(list[Voter]):
    """Voters that give one result for an array. The first stands for all."""

    @property
    def families(self) -> set[Hashable]:
        return {voter.family for voter in self}

    @property
    def support(self) -> tuple[int, int]:
        return len(self.families), len({voter.witness for voter in self})

    def has_one_size_unlike(self, other: Iterable[Voter]) -> Iterator[tuple[int, int]]:
        """Each size that all of its voters share and the other's lack, with one of the other's."""
        for name, size in self[0].sizes.items():
            others = [voter.sizes[name] for voter in other if name in voter.sizes]
            if others and size not in others and all(voter.sizes.get(name) == size for voter in self):
                yield size, others[0]


class LaunchFailed(Exception):
    """A configuration that had passed has now failed. Its arguments are the configuration and the Failure."""


class Results(Protocol):
    """Launches configurations and compares what they leave. Its methods raise LaunchFailed."""

    def note_launch(self, configuration: Configuration) -> None:
        """It has just been measured. Looking at that result may spare the vote a launch."""

    def voter(self, configuration: Configuration) -> Voter: ...

    def witness(self, like: Voter, changes: Mapping[str, Any]) -> Voter | None:
        """One like it with these values changed, even outside the space. None if it does not run."""

    def elements(self, name: str) -> int:
        """How many numbers fill the array's tensor. 0 for memory beside the tensors."""

    def shape(self, name: str) -> tuple[int, ...]:
        """In the order of memory, without axes of 1."""

    def hides_floats(self, voter: Voter, name: str) -> bool:
        """Whether it is compared as integers, though some of its bytes may belong to floats."""

    def agree(self, one: Voter, other: Voter, name: str) -> bool: ...

    def is_steady(self, voter: Voter, name: str) -> bool:
        """Whether several of its own launches agree."""

    def written(self, voter: Voter, name: str) -> Written: ...

    def nudged(self, voter: Voter, name: str) -> Iterator[Written]:
        """Its results for inputs that are changed by next to nothing, in several ways."""

    def explain(self, right: Voter, wrong: Voter, name: str, called: str) -> str:
        """A line on how they differ, in which the right result is `called` so."""
