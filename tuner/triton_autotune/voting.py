"""Without a reference, configurations vouch for each other: which of them give the same output?

Only one result of an output is held at a time. So each pass compares those that have no group yet with the
first of them.
"""

from collections.abc import Callable, Collection

from tuner.records.values import Configuration

MAX_PASSES = 8
_OF_THE_COMPILER = {"num_warps", "num_stages", "num_ctas", "maxnreg"}


class Ballot:
    """Of one output."""

    def __init__(self) -> None:
        self._groups: list[list[Configuration]] = []
        self._placed: set[Configuration] = set()
        self._differences: dict[frozenset[Configuration], str] = {}
        self._is_held = False
        """Whether the result of the last group is at hand."""

    def awaits(self, voter: Configuration) -> bool:
        """Whether this pass has yet to see its result."""
        compared = self._is_held and frozenset([self._groups[-1][0], voter]) in self._differences
        return voter not in self._placed and not compared

    def cast(self, voter: Configuration, hold: Callable[[], None], compare: Callable[[], str | None]) -> None:
        """`hold` keeps the voter's result, and `compare` says how it differs from the one that is kept."""
        if not self._is_held:
            hold()
            self._groups.append([])
            self._is_held = True
        elif difference := compare():
            self._differences[frozenset([self._groups[-1][0], voter])] = difference
            return
        self._groups[-1].append(voter)
        self._placed.add(voter)

    def start_pass(self, voters: Collection[Configuration]) -> bool:
        """False if another pass would change nothing."""
        self._is_held = False
        is_open = any(voter not in self._placed for voter in voters) and len(self._groups) < MAX_PASSES
        return is_open and 2 * len(self._ranked(voters)[0]) <= len(voters)

    def dissenters(self, voters: Collection[Configuration]) -> dict[Configuration, str] | None:
        """How each differs from the prevailing result. None if none prevails."""
        largest, second, *_ = self._ranked(voters)
        # Short of a majority, a group must show that the output does not follow the kernel's parameters.
        sources = {frozenset(i for i in voter.items() if i[0] not in _OF_THE_COMPILER) for voter in largest}
        stands_out = len(sources) > 1 and len(largest) >= max(2 * len(second), 3, len(voters) / 4)
        if 2 * len(largest) <= len(voters) and not stands_out:
            return None
        leaders = {voter: group[0] for group in self._groups for voter in group}

        def difference(voter: Configuration) -> str:
            pairs = (frozenset([leaders[largest[0]], one]) for one in (voter, leaders.get(voter, voter)))
            found = next((self._differences[pair] for pair in pairs if pair in self._differences), "")
            return f"differs from what {len(largest)} other configurations give{found and ': '}{found}"

        agreeing = set(largest)
        return {voter: difference(voter) for voter in voters if voter not in agreeing}

    def _ranked(self, voters: Collection[Configuration]) -> list[list[Configuration]]:
        groups = [[voter for voter in group if voter in voters] for group in self._groups]
        return sorted([*groups, [], []], key=len, reverse=True)
