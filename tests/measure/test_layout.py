from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from tuner.triton_autotune.layout import ALIGNMENT, GUARD, MARGIN, Span, lay_out

STORAGES = [Span(start, start + 5 * MARGIN) for start in (1 << 30, (1 << 30) + 5 * MARGIN, (1 << 40) + 4)]


@st.composite
def views(draw):
    whole = draw(st.sampled_from(STORAGES))
    start = draw(st.integers(whole.start, whole.end - 1))
    return Span(start, draw(st.integers(start + 1, whole.end))), whole


@given(st.lists(views(), min_size=1, max_size=6))
def test_copies_keep_alignment_and_overlap_and_lie_between_guards(tensors):
    regions, size = lay_out(tensors)
    for view, whole in tensors:
        (region,) = (r for r in regions if r.span.start < view.end and view.start < r.span.end)
        assert whole.start <= region.span.start <= view.start and view.end <= region.span.end <= whole.end
        assert region.offset_of(view.start) % ALIGNMENT == view.start % ALIGNMENT
    assert all(b.offset - a.offset_of(a.span.end) >= 2 * GUARD for a, b in pairwise(regions))
    assert regions[0].offset >= GUARD and regions[-1].offset_of(regions[-1].span.end) + GUARD <= size


def test_a_small_view_does_not_copy_its_whole_storage():
    _, size = lay_out([(Span(1 << 34, (1 << 34) + 64), Span(0, 1 << 36))])
    assert size < 2.1 * MARGIN
