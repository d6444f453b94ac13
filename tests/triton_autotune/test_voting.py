from hypothesis import given
from hypothesis import strategies as st

from tuner.records.values import Configuration
from tuner.triton_autotune.voting import Ballot


def dissenters(results, parameter="BLOCK"):
    """The positions of those that are refused, or None if no result prevails."""
    voters = {Configuration({parameter: position}): result for position, result in enumerate(results)}
    ballot, held = Ballot(), []
    while True:
        for voter, result in voters.items():
            if ballot.awaits(voter):
                ballot.cast(voter, lambda r=result: held.append(r), lambda r=result: "x" * (r != held[-1]))
        if not ballot.start_pass(voters):
            refused = ballot.dissenters(voters)
            return refused if refused is None else {voter[parameter] for voter in refused}


@given(
    st.lists(st.sampled_from("abcd"), max_size=6).flatmap(lambda w: st.permutations(w + ["r"] * (len(w) + 1)))
)
def test_a_majority_prevails_in_any_order(results):
    assert dissenters(results) == {position for position, result in enumerate(results) if result != "r"}


def test_nobody_is_refused_on_a_tie_or_where_all_differ():
    assert [dissenters(results) for results in ("ab", "aabb", "abcdefghijkl")] == [None] * 3


def test_a_group_prevails_over_scattered_faults_only_if_it_spans_the_kernels_own_parameters():
    assert dissenters("abrrrcd") == {0, 1, 5, 6}
    assert dissenters("abrrrcd", "num_warps") is None
