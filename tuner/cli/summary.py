"""The verdict that `optimize` and `best` print."""

from collections.abc import Iterable

from tuner.cli.console import print_table, shown_causes
from tuner.records.values import show_all
from tuner.report import ranges
from tuner.report.numbers import show_energy, show_time
from tuner.report.summary import lines, title
from tuner.run.results import Result, StudyResult


def print_result(result: Result) -> None:
    """Of the sizes that were searched for a range, only those are shown in full that have a fault."""
    within = {study.name for tuned in result.ranges for study in tuned.studies.values()}
    others = [study for study in result.results if study.name not in within]
    shown = [study for study in result.results if study.name not in within or _has_fault(study)]
    for position, study in enumerate(shown):
        print("\n" * bool(position) + title(study))
        _print_lines(lines(study, shown_causes))
    if len(others) > 1:
        print()
        _print_overview(Result(others, result.best_for_all))
        hint = ranges.range_hint(others)
        if hint:
            print(f"\n{hint}")
    for position, tuned in enumerate(result.ranges):
        print("\n" * bool(position or shown) + tuned.title)
        _print_lines(ranges.verdict_of(tuned))
        print()
        print_table(ranges.heads_of(tuned), list(ranges.rows_of(tuned, most_sizes=8)))
        print()
        _print_lines((f"#{number}", show_all(params)) for params, number in ranges.numbered(tuned).items())


def _has_fault(study: StudyResult) -> bool:
    return not study.best or bool(study.best.warnings or study.serving()[0].reason)


def _print_lines(labelled: Iterable[tuple[str, str]]) -> None:
    for label, text in labelled:
        print(f"  {label:<10}{text}")


def _print_overview(result: Result) -> None:
    def ratio(value: float | None) -> str:
        return f"{value:.2f}×" if value else ""

    several = len({study.attributes["device"]["name"] for study in result.results}) > 1
    by_energy = any(study.objective != "time" for study in result.results)
    rows = [
        [
            show_all(study.workload) or study.name,
            *[study.attributes["device"]["name"]] * several,
            study.best and show_time(study.best.time_ms) + " (replayed)" * study.replayed,
            *[study.best and show_energy(study.best.energy_j)] * by_energy,
            ratio(study.rates.get("vs_default")),
            ratio(study.rates.get("vs_baseline")),
            show_all(study.best.params) if study.best else "none is valid",
        ]
        for study in result.results
    ]
    print_table(
        [
            "workload",
            *["device"] * several,
            "time",
            *["energy"] * by_energy,
            "vs default",
            "vs baseline",
            "winner",
        ],
        rows,
    )
    if single := result.best_for_all:
        print(f"\nBest single configuration: {show_all(single.params)}")
        print(f"  It loses {single.loss:.1%} on (geometric) average and {max(single.losses):.1%} at worst.")
