"""Where the copies of a caller's tensors lie."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.measure.shared.layout import ALIGNMENT, GUARD, MARGIN, offset_of, places_of, regions_of, span_of

torch = pytest.importorskip("torch")

STORAGES = [torch.empty(5 * MARGIN, dtype=torch.uint8) for _ in range(3)]


@st.composite
def views(draw):
    whole = STORAGES[draw(st.integers(0, 2))]
    start = draw(st.integers(0, len(whole) - 1))
    return whole[start : draw(st.integers(start + 1, len(whole))) : draw(st.integers(1, 3))]


@given(st.dictionaries(st.sampled_from("abcdef"), views(), min_size=1))
def test_copies_keep_alignment_and_overlap_and_lie_between_guards(tensors):
    regions = regions_of(tensors)
    places, size = places_of(regions, 0)
    for name, tensor in tensors.items():
        view = span_of(tensor)
        (region,) = (r for r in regions if r.span.start < view.end and view.start < r.span.end)
        (stretch,) = (s for s in region.stretches if s.name == offset_of(view.start, regions).array)
        assert name in stretch.tensors and stretch.span.start <= view.start and view.end <= stretch.span.end
    for region, place in zip(regions, places, strict=True):
        assert place % ALIGNMENT == region.span.start % ALIGNMENT
        assert sum(len(stretch.span) for stretch in region.stretches) == len(region.span)
    ends = [place + len(region.span) for region, place in zip(regions, places, strict=True)]
    assert all(place - end >= 2 * GUARD for end, place in zip(ends, places[1:], strict=False))
    assert places[0] >= GUARD and ends[-1] + GUARD <= size


def test_a_small_view_does_not_copy_its_whole_storage():
    _, size = places_of(regions_of({"x": STORAGES[0][2 * MARGIN :][:64]}), 0)
    assert size < 2.1 * MARGIN
