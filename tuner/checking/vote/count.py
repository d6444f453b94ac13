"""The vote on one array: which results are the same, which differ by right, and which are wrong."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache

from tuner.checking.vote import differences
from tuner.checking.vote.voters import Group, Results, Voter
from tuner.records.values import Configuration, show_all

MOST_GROUPS = 8
"""Each result is compared with this many others at most, and with those of its own family."""
MOST_WITNESSES = 3
_FILLED = 0.9
"""An array that was not poisoned counts as filled from this share on: some results equal what was there."""


class Unsettled(Exception):
    """Compile options alone change a result, and nothing shows which is right. The text says where."""


@dataclass
class Tally:
    """The outcome of the vote on one array."""

    refused: dict[Configuration, str] = field(default_factory=dict)
    """Each with its reason."""
    passed_over: list[Configuration] = field(default_factory=list)
    is_compared: bool = True
    """False where results differ and may all be right."""
    may_vary: bool = False
    """Whether one configuration may rightly give another result in each launch."""


class Count:
    """Sorts the voters into groups by their result, and then narrows the groups down, rule by rule.

    A configuration is refused only on evidence. Where one result is merely the safer choice, the others are
    passed over. `trusted` are the configurations that are close to the reference, if it covers this array.
    """

    def __init__(self, name: str, results: Results, trusted: Collection[Configuration]) -> None:
        self._name = name
        self._results = results
        self._trusted = trusted
        self._written = cache(lambda voter: results.written(voter, name))
        self._tally = Tally()
        self._has_parts = False
        """Whether some results have been shown to be parts of one total."""

    def of(self, voters: Sequence[Voter]) -> Tally:
        """Raises Unsettled."""
        groups = self._grouped(voters)
        rules = (
            self._without_bystanders,
            self._joined,
            self._without_skippers,
            self._by_reference,
            self._without_guesses,
            self._without_races,
            self._without_miscompiles,
            self._by_majority,
        )
        for rule in rules:
            if len(groups) > 1:
                groups = rule(groups)
        return self._tally

    def _grouped(self, voters: Sequence[Voter]) -> list[Group]:
        groups: list[Group] = []
        waiting = list(voters)
        while waiting:
            first, *others = waiting
            if len(groups) >= MOST_GROUPS:
                others = [voter for voter in others if voter.family == first.family]
            group = Group([first, *(voter for voter in others if self._agree(first, voter))])
            groups.append(group)
            waiting = [voter for voter in waiting if voter not in group]
        return groups

    def _without_bystanders(self, groups: list[Group]) -> list[Group]:
        """Those that leave the array alone have no say where others use it as scratch, or for another."""
        writers = [group for group in groups if self._count(group)]
        idle = Group(voter for group in groups if not self._count(group) for voter in group)
        active = Group(voter for group in writers for voter in group)
        if not (idle and active and self._results.elements(self._name)) or idle.families & active.families:
            return groups
        is_scratch = all(self._name in voter.access.reads_back for voter in active)
        others = {name for voter in idle for name in voter.changes if self._results.elements(name)}
        if is_scratch:
            has_no_say = all(any(map(voter.written, others)) for voter in idle)
        else:
            instead = [name for name in others if not any(voter.written(name) for voter in active)]
            has_no_say = all(any(map(voter.written, instead)) for voter in idle)
        if not has_no_say:
            return groups
        self._tally.is_compared = False
        return writers

    def _joined(self, groups: list[Group]) -> list[Group]:
        joined: list[Group] = []
        for group in groups:
            rivals = [other for other in joined if other.families & group.families] + joined[:MOST_GROUPS]
            alike = next((other for other in rivals if self._are_equivalent(other, group)), None)
            if alike is None:
                joined.append(Group(group))
            else:
                alike += group
        return joined

    def _are_equivalent(self, group: Group, rival: Group) -> bool:
        """Whether two results that differ are known to mean the same."""
        name = self._name
        one = group[0]
        other = rival[0]
        if not (one.written(name) and other.written(name) and self._results.elements(name)):
            return False
        more, fewer = sorted((one, other), key=lambda voter: voter.written(name), reverse=True)
        if one.access.uses_atomic_order and differences.is_permutation(
            self._written(one), self._written(other)
        ):
            self._tally.may_vary = True
            return True
        if self._are_tied(one, other):
            self._tally.may_vary |= bool(one.access.atomics)
            return True
        if more.written(name) == fewer.written(name) or more.family == fewer.family:
            return False
        whole = self._written(more)
        part = self._written(fewer)
        is_aligned = len(whole.values) == len(part.values)
        if is_aligned and differences.is_part_of(part, whole):
            is_equivalent = differences.leaves_out_a_triangle(part, whole) or self._are_marks(more, fewer)
        else:
            has_total = differences.have_one_total(whole, part) or differences.have_one_extreme(whole, part)
            is_equivalent = has_total and self._may_be_parts(fewer, group if more is one else rival)
            self._has_parts |= is_equivalent
        self._tally.is_compared &= not is_equivalent
        return is_equivalent

    def _may_be_parts(self, voter: Voter, finer: Group) -> bool:
        """Whether it may write fewer values than those because each of its larger tiles leaves one result."""
        access = finer[0].access
        shapes = [self._results.shape(name) for name in access.reads - access.atomics]
        is_elementwise = self._fills(finer[0]) and self._results.shape(self._name) in shapes
        alike = [other for other in finer if other.written(self._name) == self._count(finer)]
        return not is_elementwise and voter.is_coarser_than(alike)

    def _are_tied(self, one: Voter, other: Voter) -> bool:
        is_rounded = one.access.quantises and self._name not in one.access.atomics
        nudged = self._results.nudged(one, self._name)
        return differences.are_ties(self._written(one), self._written(other), is_rounded, nudged)

    def _are_marks(self, more: Voter, fewer: Voter) -> bool:
        """Whether each block of either writes one number, such as a flag."""
        return all(voter.written(self._name) == voter.blocks for voter in (more, fewer))

    def _without_skippers(self, groups: list[Group]) -> list[Group]:
        """Blocks that do not cover the data give a result for each size, so the right one has no majority."""
        fullest = max(groups, key=lambda group: (self._count(group), group.support))
        if not self._results.elements(self._name):
            return groups
        fills = self._fills(fullest[0])
        all_families = len(set().union(*(group.families for group in groups)))
        kept = []
        for group in groups:
            is_majority = 2 * len(group.families) > all_families
            has_small_tiles = any(size < other for size, other in group.has_one_size_unlike(fullest))
            if not self._skips(group, fullest):
                kept.append(group)
            elif is_majority and not has_small_tiles and (self._count(group) or not fills):
                kept.append(group)  # The fullest may be the one that writes too much.
            elif self._may_leave_padding(group, fullest):
                self._pass_over(group)
            elif fills or not any(change.written for change in group[0].changes.values()):
                self._refuse(group, fullest, f"what {_others(fullest)}")
            elif 2 * len(fullest.families) > all_families:
                kept.append(group)
            else:
                self._pass_over(group)
        return kept

    def _may_leave_padding(self, group: Group, fullest: Group) -> bool:
        """Whether its smaller tiles end within the last of the others, as unmasked stores do."""
        is_finer = all(voter.blocks < group[0].blocks for voter in fullest)
        tile = self._count(fullest) / fullest[0].blocks
        return is_finer and self._count(fullest) - self._count(group) < tile

    def _skips(self, group: Group, fullest: Group) -> bool:
        if self._count(group) >= self._count(fullest):
            return False
        if not self._count(group):
            # Where the others read the array, it may be an input that they must not write.
            return self._name not in fullest[0].access.reads or not any(
                map(group[0].written, group[0].changes)
            )
        whole = self._written(fullest[0])
        part = self._written(group[0])
        if len(whole.values) != len(part.values):
            return False
        if differences.is_part_of(part, whole):
            return True
        # Such as a softmax over only the start of each row.
        is_far_fewer = self._count(group) < _FILLED * self._count(fullest)
        return is_far_fewer and self._fills(fullest[0]) and not self._may_be_parts(group[0], fullest)

    def _fills(self, voter: Voter) -> bool:
        change = voter.changes.get(self._name)
        share = 1 if change and change.was_poisoned else _FILLED
        return voter.written(self._name) >= share * self._results.elements(self._name)

    def _by_reference(self, groups: list[Group]) -> list[Group]:
        right = [group for group in groups if any(voter.configuration in self._trusted for voter in group)]
        if not right:
            return groups
        for group in groups:
            if group not in right:
                self._refuse(group, right[0], f"what {_others(right[0])}, as the reference does")
        return []

    def _without_guesses(self, groups: list[Group]) -> list[Group]:
        """The last bits of a float cannot be told from a fault where its bytes are taken for integers."""
        if not self._results.hides_floats(groups[0][0], self._name):
            return groups
        self._tally.may_vary |= self._name in groups[0][0].access.atomics
        for group in sorted(groups, key=lambda group: group.support, reverse=True)[1:]:
            self._pass_over(group)
        return []

    def _without_races(self, groups: list[Group]) -> list[Group]:
        steady = [group for group in groups if self._results.is_steady(group[0], self._name)]
        if len(steady) == len(groups):
            return groups
        access = groups[0][0].access
        if not steady or access.uses_atomic_order:  # No choice among them would mend that.
            self._tally.is_compared = False
            self._tally.may_vary = True
            return []
        for group in groups:
            if group not in steady and group[0].access.atomics:
                self._pass_over(group)
            elif group not in steady:
                reason = (
                    f"{self._name} differs from one launch to the next, and in other configurations does not"
                )
                self._tally.refused |= {voter.configuration: reason for voter in group}
        return steady

    def _without_miscompiles(self, groups: list[Group]) -> list[Group]:
        """Within a family only compile options differ, so two results there are a miscompile or a race."""
        if groups[0][0].access.uses_atomic_order and not self._written(groups[0][0]).rtol:
            return groups  # Slots or offsets, in an order that the options may change.
        kept: list[Group] = []
        for group in sorted(groups, key=lambda group: group.support, reverse=True):
            leader = next((other for other in kept if other.families & group.families), None)
            if leader is None:
                kept.append(group)
            elif self._has_witness_against(leader, group):
                self._refuse(group, leader, f"what {_others(leader)}")
            else:
                raise self._unsettled(leader, group)
        return kept

    def _has_witness_against(self, leader: Group, rival: Group) -> bool | None:
        """Whether other tiles, built with the rival's options, give another result than the rival.

        None if there are no such tiles, or none of them runs.
        """
        options = rival[0].options
        independent = {voter.family: voter for voter in leader if voter.family not in rival.families}
        if any(voter.family in independent and voter.options == options for voter in leader):
            return True
        for voter in list(independent.values())[:MOST_WITNESSES]:
            witness = self._results.witness(voter, dict.fromkeys(voter.options) | options)
            if witness:
                return not self._agree(rival[0], witness)
        return None

    def _unsettled(self, one: Group, other: Group) -> Unsettled:
        options = [show_all(group[0].options) for group in (one, other)]
        how = self._results.explain(one[0], other[0], self._name, f"what {options[0]} gives")
        return Unsettled(
            f"with {options[1]}, {how}. That follows the compile options alone, so it is a miscompile or a "
            "race, and nothing shows which is right; give reference= or check=, or drop one of them"
        )

    def _by_majority(self, groups: list[Group]) -> list[Group]:
        if not self._has_parts and self._is_one_a_tile(groups):
            self._tally.is_compared = False
            counts = dict.fromkeys(map(self._count, groups))
            for count in counts:
                self._elect([group for group in groups if self._count(group) == count])
        else:
            self._elect(groups)
        return []

    def _is_one_a_tile(self, groups: list[Group]) -> bool:
        """Whether larger tiles write fewer and other values, as when each tile leaves a result of its own."""
        finest = max(groups, key=self._count)
        coarser = [group for group in groups if 0 < self._count(group) < _FILLED * self._count(finest)]
        if not coarser or not all(self._may_be_parts(group[0], finest) for group in coarser):
            return False
        whole = self._written(finest[0])
        parts = [self._written(group[0]) for group in coarser[:MOST_GROUPS]]
        return not any(len(p.values) == len(whole.values) and differences.is_part_of(p, whole) for p in parts)

    def _elect(self, groups: list[Group]) -> None:
        if len(groups) < 2:
            return
        if _is_tied(groups):
            self._add_witnesses(groups)
        leader, *rivals = sorted(groups, key=lambda group: group.support, reverse=True)
        if _is_tied(groups):
            self._tally.is_compared = False
            for rival in rivals:
                if len(rival.families) < len(leader.families):
                    self._pass_over(rival)
            return
        families = len(leader.families)
        all_families = sum(len(group.families) for group in groups)
        stands_out = families >= max(3, 2 * len(rivals[0].families))
        is_clear = families > 1 and (2 * families > all_families or stands_out)
        for rival in rivals:
            if not leader[0].access.uses_atomic_order and self._has_witness_against(leader, rival) is False:
                raise self._unsettled(leader, rival)
            if is_clear and not self._may_differ_by_right(leader, rival):
                self._refuse(rival, leader, f"what {_others(leader)}")
            else:
                self._pass_over(rival)

    def _add_witnesses(self, groups: list[Group]) -> None:
        """Tiles beyond both ends of those that differ may break a tie."""
        if self._may_differ_by_right(groups[0], groups[1]):
            return
        voters = [group[0] for group in groups]
        for name in voters[0].sizes:
            ordered = sorted((voter for voter in voters if name in voter.sizes), key=lambda v: v.sizes[name])
            smallest = ordered[0].sizes[name]
            largest = ordered[-1].sizes[name]
            if smallest == largest:
                continue
            for like, size in (ordered[-1], 2 * largest), (ordered[0], smallest // 2 or 1):
                witness = self._results.witness(like, {name: size})
                group = groups[voters.index(like)]
                if witness and self._agree(like, witness):
                    group.append(witness)

    def _may_differ_by_right(self, leader: Group, rival: Group) -> bool:
        access = rival[0].access
        if access.uses_atomic_order or self._name in access.reads_back | leader[0].access.reads_back:
            outputs = [name for name in rival[0].changes if rival[0].written(name)]
            return access.uses_atomic_order or len(outputs) > 1
        # The result may be meant to follow the tile, as random numbers or the scales of blocks do.
        return len(leader.families) > 1 and any(leader.has_one_size_unlike(rival))

    def _agree(self, one: Voter, other: Voter) -> bool:
        if not (one.written(self._name) or other.written(self._name)):
            return True
        return self._results.agree(one, other, self._name)

    def _count(self, group: Group) -> int:
        return group[0].written(self._name)

    def _refuse(self, group: Group, right: Group, called: str) -> None:
        reason = self._results.explain(right[0], group[0], self._name, called)
        self._tally.refused |= {voter.configuration: reason for voter in group}

    def _pass_over(self, group: Group) -> None:
        self._tally.passed_over += [voter.configuration for voter in group]


def _is_tied(groups: list[Group]) -> bool:
    first, second, *_ = sorted((group.support for group in groups), reverse=True)
    return first == second


def _others(group: Group) -> str:
    return "another configuration gives" if len(group) == 1 else f"{len(group)} other configurations give"
