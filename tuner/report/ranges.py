"""A range's intervals in words, for the terminal and the page."""

from collections.abc import Iterator, Sequence

from tuner.records.values import Configuration, Workload, show_all, varying_in
from tuner.report import markup
from tuner.report.markup import Html, tag
from tuner.report.numbers import show_time
from tuner.run.results import StudyResult
from tuner.run.tuned_range import TunedRange
from tuner.search.intervals import Interval


def verdict_of(tuned: TunedRange) -> Iterator[tuple[str, str]]:
    """A label and a text for each line."""
    sweep = tuned.sweep
    gains = [
        (other_ms / own_ms, size)
        for interval in tuned.intervals
        for size, (own_ms, other_ms) in interval.measured.items()
        if other_ms and interval.first <= size <= interval.last
    ]
    if tuned.gain and gains:
        least, size = min(gains)
        worst = f"{least:.2f}× at worst, at {sweep.range.variable}={size}"
        yield "Gain", f"{tuned.gain:.2f}× the speed of {tuned.compared_with} on average; {worst}"
    yield "Searched", f"{sweep.range.variable} = {', '.join(map(str, sweep.searched))}"
    yield "Timed", f"the best {len(sweep.leaders)} of those searches, at {len(sweep.times_ms)} sizes"
    finest = [i for i in tuned.intervals if i.grain == min(other.grain for other in tuned.intervals)]
    if sum((i.last - i.first) // i.grain + 1 for i in finest) <= sweep.range.high - sweep.range.low:
        yield "Warning", "for the sizes that no interval has, no configuration is known to be legal and right"


def numbered(tuned: TunedRange) -> dict[Configuration, int]:
    configurations = dict.fromkeys(interval.leader.params for interval in tuned.intervals)
    return {params: number for number, params in enumerate(configurations, 1)}


def heads_of(tuned: TunedRange) -> list[str]:
    other = tuned.compared_with.removeprefix("the ")
    return [tuned.sweep.range.variable, "time", f"vs {other}", "configuration", "measured at"]


def rows_of(tuned: TunedRange, most_sizes: int | None = None) -> Iterator[list[str]]:
    numbers = numbered(tuned)
    for interval in tuned.intervals:
        times = [own_ms for own_ms, _ in interval.measured.values()]
        sizes = list(map(str, interval.measured))
        if most_sizes and len(sizes) > most_sizes:
            sizes[most_sizes - 2 : -1] = ["…"]
        yield [
            _sizes(interval),
            " to ".join(dict.fromkeys(map(show_time, (times[0], times[-1])))),
            f"{interval.gain:.2f}×" if interval.gain else "",
            f"#{numbers[interval.leader.params]}",
            " ".join(sizes),
        ]


def _sizes(interval: Interval) -> str:
    if interval.first == interval.last:
        return str(interval.first)
    steps = f" in steps of {interval.grain}" if interval.grain > 1 else ""
    return f"{interval.first}..{interval.last}{steps}"


def section(tuned: TunedRange) -> Html:
    """The page's section on one range."""
    facts = (markup.joined([tag("dt", label), tag("dd", text)]) for label, text in verdict_of(tuned))
    key = (
        markup.joined([tag("dt", f"#{number}"), tag("dd", markup.configuration(params))])
        for params, number in numbered(tuned).items()
    )
    table = markup.table(heads_of(tuned), ([tag("td", cell) for cell in row] for row in rows_of(tuned)))
    parts = tag("dl", *facts, css="key"), table, tag("dl", *key, css="key")
    return tag("section", tag("h2", tuned.title), *parts, css="wide range")


def range_hint(studies: Sequence[StudyResult]) -> str:
    """For workloads that differ in one size alone, the sentence that says how to tune what lies between."""
    workloads: list[Workload] = [study.workload for study in studies if not study.replayed]
    varying = varying_in(workloads)
    if len(varying) != 1:
        return ""
    sizes = [size for workload in workloads if type(size := workload.get(varying[0])) is int]
    if len(sizes) < len(workloads) or min(sizes) < 1:
        return ""
    shape = show_all({**workloads[0], varying[0]: f"{min(sizes)}..{max(sizes)}"}).replace(" ", ",")
    return (
        "Between these sizes an export takes the nearest winner, which may be slow there. "
        f"To tune the whole range: --shape {shape}"
    )
