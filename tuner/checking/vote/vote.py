"""The oracle that compares configurations with each other."""

from collections.abc import Callable, Collection, Sequence

from tuner.checking.oracle import Observed, Oracle
from tuner.checking.vote.count import Count, Unsettled
from tuner.checking.vote.voters import LaunchFailed, Results, Voter
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.records.verdict import PASSED_OVER, STRAY_WRITES, UNCOMPARED, Verdict


class Vote(Oracle):
    """Holds a vote on each array that is written. Its verdict holds only for the set that voted.

    Args:
        may_vary: Gains the arrays that may rightly differ between the launches of one configuration.
        is_voted_on: Says which arrays are not left to another oracle.
        trusted: Gives the configurations that a reference has found right in an array.
    """

    def __init__(
        self,
        results: Results,
        may_vary: set[str],
        is_voted_on: Callable[[str], bool] = lambda _: True,
        trusted: Callable[[str], Collection[Configuration]] = lambda _: (),
    ) -> None:
        self._results = results
        self._may_vary = may_vary
        self._is_voted_on = is_voted_on
        self._trusted = trusted

    def judge(self, configuration: Configuration, observed: Observed) -> None:
        for name, how in observed.unsteady.items():
            if self._is_voted_on(name):
                raise Failure("wrong_result", how)
        self._results.note_launch(configuration)

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        failed: dict[Configuration, Failure] = {}
        while True:
            try:
                verdict = self._held([c for c in valid if c not in failed])
            except LaunchFailed as error:
                configuration, failure = error.args
                if configuration not in valid or configuration in failed:  # A witness that has run before.
                    return Verdict(dict.fromkeys(valid, failure))
                failed[configuration] = failure
            except Unsettled as error:
                return Verdict(dict.fromkeys(valid, Failure("wrong_result", str(error))) | failed)
            else:
                return Verdict({**verdict.refused, **failed}, verdict.passed_over, verdict.warnings)

    def _held(self, valid: Sequence[Configuration]) -> Verdict:
        voters = list(map(self._results.voter, valid))
        reasons, warnings = _stray_writes(voters)
        passed_over: set[Configuration] = set()
        names = dict.fromkeys(n for voter in voters for n, c in voter.changes.items() if not c.is_stray)
        for name in names:
            if self._results.elements(name) and not self._is_voted_on(name):
                continue
            standing = [voter for voter in voters if voter.configuration not in reasons]
            tally = Count(name, self._results, self._trusted(name)).of(standing)
            reasons |= tally.refused
            if tally.may_vary:
                self._may_vary.add(name)
            if not tally.is_compared:
                warnings.append(UNCOMPARED + name)
            doubted = set(tally.passed_over).intersection(valid) - passed_over
            if doubted and any(c not in reasons and c not in passed_over | doubted for c in valid):
                passed_over |= doubted
                warnings.append(
                    f"{PASSED_OVER}{len(doubted)} of {len(valid)} configurations, whose {name} differs "
                    "from the others'; reference= or check= can show that they are right"
                )
        if all(c in reasons or c in passed_over for c in valid):  # A later array has refused the favoured.
            passed_over.clear()
        refused = {c: Failure("wrong_result", reasons[c]) for c in valid if c in reasons}
        return Verdict(refused, passed_over, tuple(warnings))


def _stray_writes(voters: Sequence[Voter]) -> tuple[dict[Configuration, str], list[str]]:
    """Reasons to refuse those that write where they should not, or a warning if all do."""
    places: dict[Configuration, str] = {}
    for voter in voters:
        for name, change in voter.changes.items():
            if change.is_stray:
                is_guard = name.startswith(("before ", "after "))
                places.setdefault(voter.configuration, name if is_guard else f"into {name}")
    if places and len(places) == len(voters):
        return {}, [STRAY_WRITES + next(iter(places.values()))]
    return {configuration: f"it writes {place}" for configuration, place in places.items()}, []
