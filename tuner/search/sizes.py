"""Which sizes of a range to search, and at which to time its leaders.

Times rise with the size, in steps. So the times at two sizes bound what can be lost between them.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator

from tuner.records.sweep import Leader, SizeRange, Sweep
from tuner.search.intervals import Stretch, grains_of, stretches

FIRST_SEARCHES = 7
LOSS = 0.02
RISE = 0.15
"""A stretch is split if its best leader loses the first at an end, or the time rises by the second in it."""
WIDE = 1.4
"""So is one whose ends are this factor apart: a tile that sticks out can be slower than a full one."""
NEAR = 2.0
CLOSE = 1.5
"""A leader is timed within the first factor of its own size. Further away, it must be within the second of
the best on one side, and its time below must leave it a chance."""
SERVED_BELOW = 1.35
"""A search is taken to gain for the sizes down to this factor below its own."""
WORTH_A_SEARCH = 0.04
BEHIND = 1.03
"""A size is searched if its best leader takes this much longer than the baseline."""
_ROUND = 16


def first_sizes(sizes: SizeRange) -> list[int]:
    """Both ends, and powers of two between them that are a factor of four or more apart."""
    step = max(2, math.ceil(math.log2(sizes.high / sizes.low) / (FIRST_SEARCHES - 1)))
    powers = (1 << exponent for exponent in range(0, 63, step))
    return [sizes.low, *(size for size in powers if 1.5 * sizes.low <= size <= sizes.high / 1.5), sizes.high]


def due_at(sweep: Sweep, size: int) -> list[Leader]:
    """The leaders that have no time there, and might win."""
    timed = sweep.times_ms.get(size, {})
    sizes = sorted(sweep.times_ms.keys() - {size})
    place = bisect_left(sizes, size)

    def nearest(leader: Leader, beside: list[int]) -> tuple[float, float]:
        """Its time at the first of these sizes that it has one for, and its slowdown there."""
        for other in beside:
            time_ms = sweep.times_ms[other].get(leader)
            if time_ms:
                return time_ms, time_ms / (sweep.best_ms(other) or time_ms)
        return 0.0, math.inf

    below = sizes[:place][::-1]
    above = sizes[place:]
    to_beat_ms = next(filter(None, map(sweep.best_ms, [size, *above])), math.inf)

    def might_win(leader: Leader) -> bool:
        if not leader.grain or size % leader.grain:
            return leader.size == size
        # Times at the first sizes bound a leader's everywhere, which `--max-variants` needs.
        if size in sweep.rounds[0] or size / NEAR <= leader.size <= size * NEAR:
            return True
        least_ms, behind_below = nearest(leader, below)
        _, behind_above = nearest(leader, above)
        behind = min(behind_below, behind_above)
        return behind == 1 or (behind <= CLOSE and least_ms * (1 + LOSS) < to_beat_ms)

    untimed = [leader for leader in sweep.leaders if leader not in timed]
    due = [leader for leader in untimed if might_win(leader)]
    if due or any(time for leader, time in timed.items() if leader.grain):
        return due
    return [leader for leader in untimed if leader.grain and size % leader.grain == 0]


def next_size(sweep: Sweep) -> int | None:
    """Within the stretch where most may be lost; None if little can be anywhere."""
    gaps = [s for grain in grains_of(sweep) for s in stretches(sweep, grain) if s.first != s.ends[0]]
    gap = max(gaps, key=lambda gap: _doubt(gap) * gap.weight, default=None)
    return _split(sweep, gap) if gap and _doubt(gap) else None


def _doubt(gap: Stretch) -> float:
    low_ms, high_ms = gap.best_ms
    if not (low_ms or high_ms):
        return 0.0
    loss = min(gap.slowdowns.values(), default=2.0) - 1
    rise = high_ms / low_ms - 1 if low_ms and high_ms else 0.0
    low, high = gap.ends
    is_wide = high > WIDE * low
    if not (loss > LOSS or rise > RISE or is_wide):
        return 0.0
    return min(loss, 1) + 0.3 * min(max(rise, 0), 3) + 0.1 * is_wide


def _split(sweep: Sweep, gap: Stretch) -> int:
    """Just past the lower end if a tile may end there, and else the roundest size near the middle."""
    low, high = gap.ends
    timed = {leader: time for leader, time in sweep.times_ms[low].items() if time}
    params = min(timed, key=timed.__getitem__).params if timed else {}
    tiles = [value for value in params.values() if type(value) is int and value >= 8]
    may_end_a_tile = any(low % tile == 0 for tile in [*tiles, _ROUND * gap.grain] if tile > gap.grain)
    if low in sweep.searched or may_end_a_tile:
        return gap.first
    middle = math.sqrt(low * high)
    steps = sorted({*tiles, *(gap.grain << power for power in range(63))}, reverse=True)
    near = (int(middle // step + above) * step for step in steps for above in (0, 1))
    size = next((size for size in near if low < size < high and size % gap.grain == 0), gap.first)
    # The multiples of a coarser grain have leaders of their own, and say little of this one's.
    is_coarser = any(size % grain == 0 for grain in grains_of(sweep) if grain > gap.grain)
    return size - gap.grain if is_coarser and size > gap.first else size


def sizes_to_search(sweep: Sweep, most: int) -> list[int]:
    """Where the leaders fall furthest behind the searches around them, in time or in gain."""
    lost = dict(_lost(sweep))
    chosen: list[int] = []
    # The winner of a size just past a round one needs larger tiles than the sizes below it do.
    candidates = [
        size
        for size in sorted(sweep.times_ms.keys() - set(sweep.searched))
        if size < _ROUND or size - 1 not in sweep.times_ms or not sweep.best_ms(size)
    ]

    def served_by(size: int) -> list[Stretch]:
        return [s for s in lost if size / SERVED_BELOW < s.ends[1] <= size]

    def gain_of(size: int) -> float:
        reach = math.log(SERVED_BELOW)
        return sum(lost[stretch] * min(stretch.weight, reach) for stretch in served_by(size)) / reach

    for _ in range(most):
        size = max((size for size in candidates if size not in chosen), key=gain_of, default=None)
        if size is None or gain_of(size) < WORTH_A_SEARCH:
            break
        chosen.append(size)
        lost = {s: loss for s, loss in lost.items() if not size / SERVED_BELOW < s.ends[1] <= size * 1.1}
    return sorted(chosen)


def sizes_behind(sweep: Sweep, most: int) -> list[int]:
    """Where the baseline is furthest ahead. Such sizes tend to lie just past a tile's end."""
    slowdowns = {
        size: best_ms / other_ms
        for size, other_ms in sweep.others_ms.items()
        if sweep.has_baseline and (best_ms := sweep.best_ms(size))
    }
    chosen: list[int] = []
    for size in sorted(slowdowns, key=slowdowns.__getitem__, reverse=True):
        # Where it is as far ahead of a search nearby, another one will not help.
        nearest = min(sweep.searched, key=lambda other: abs(math.log(other / size)))
        can_gain = slowdowns[size] > BEHIND * max(slowdowns.get(nearest, 1.0), 1.0)
        if can_gain and all(max(size, other) > NEAR * min(size, other) for other in chosen):
            chosen.append(size)
    return chosen[:most]


def _lost(sweep: Sweep) -> Iterator[tuple[Stretch, float]]:
    known = {size: time for size in sweep.searched if (time := sweep.best_ms(size))}

    def loss_at(size: int) -> float:
        time_ms = sweep.best_ms(size)
        if not time_ms:
            return 1.0
        if size in known:
            return 0.0
        low = max((other for other in known if other < size), default=0)
        high = min((other for other in known if other > size), default=0)
        if not (low and high):
            return 0.0
        share = math.log(size / low) / math.log(high / low)
        hoped = [known[low] ** (1 - share) * known[high] ** share]
        others_ms = sweep.others_ms
        if sweep.has_baseline and {low, size, high} <= others_ms.keys():
            hoped.append(others_ms[size] / min(others_ms[end] / known[end] for end in (low, high)))
        return min(max(time_ms / min(hoped) - 1, 0), 1)

    for stretch in stretches(sweep, 1):
        yield stretch, sum(map(loss_at, stretch.ends)) / 2
