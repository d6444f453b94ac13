"""The verdict that `optimize` and `best` print."""

from collections.abc import Iterator
from typing import Any

from tuner.cli import console
from tuner.cli.console import print_table, show_counts, show_time
from tuner.measure.confirm import Winner
from tuner.problem.values import show_all
from tuner.results import Result, StudyResult, cause_of

_CAUSES_LISTED = 8


def print_result(result: Result) -> None:
    for position, study in enumerate(result.results):
        print("\n" * bool(position) + title(study))
        for label, text in lines(study):
            print(f"  {label:<10}{text}")
    if len(result.results) > 1:
        print()
        _print_overview(result)


def title(study: StudyResult) -> str:
    about = study.attributes
    subject = " ".join(filter(None, [about["kernel"], show_all(study.workload)]))
    replayed = f"  [REPLAYED from {about['replayed_from']}, not measured here]" if study.replayed else ""
    return f"{subject} on {about['device']['name']}{replayed}"


def lines(study: StudyResult) -> Iterator[tuple[str, str]]:
    about = study.attributes
    yield from _verdict(study, study.best) if study.best else [("Winner", "none: no configuration is valid")]
    if not about["has_reference"]:
        yield "Checked", "against the default configuration's outputs only: there is no reference"
    now = f"{study.measured_now:,} {'replayed' if study.replayed else 'measured'} now"
    left_out = f"; {about['left_out']:,} not recorded and left out" if about["left_out"] else ""
    yield "Trials", f"{show_counts(study.counts)} ({now}){left_out}"
    for position, group in enumerate(study.failures[:_CAUSES_LISTED]):
        repeats = not study.best and cause_of(group[0]) in console.shown_causes
        reason = "see the message above" if repeats else group[0].reason
        yield "" if position else "Failures", f"{len(group):,} × {group[0].status}: {reason}"
    if (more := len(study.failures) - _CAUSES_LISTED) > 0:
        yield "", f"and {more} more causes; see `tuner trials`"
    device = about["device"]
    gpu = (
        [f"sm_{device['arch']}, {device['sm_count']} SMs, driver {device['driver']}"]
        if device["arch"]
        else []
    )
    if conditions := "; ".join(filter(None, [*gpu, about["toolchain"], about["fingerprint"].get("timing")])):
        yield "Setup", conditions
    yield "Study", f"{study.name} in {study.database.label}"


def _verdict(study: StudyResult, best: Winner) -> Iterator[tuple[str, str]]:
    rates = study.rates
    yield "Winner", show_all(best.params)
    for launch in best.launches:
        yield "Launch", show_launch(launch)
    basis = f"median of {best.rounds} interleaved rounds" if best.confirmed else "unconfirmed"
    yield "Time", f"{show_time(best.time_ms, best.spread_ms)} ({'replayed, ' * study.replayed}{basis})"
    units = {"tflops": "TFLOP/s", "gb_per_s": "GB/s"}
    speeds = [
        f"{r:{',.1f' if r >= 10 else '.3g'}} {unit}" for key, unit in units.items() if (r := rates[key])
    ]
    if speeds:
        yield "Speed", ", ".join(speeds)
    if best.default_ms:
        yield "Gain", f"{rates['vs_default']:.2f}× the speed of the default ({show_time(best.default_ms)})"
    if best.baseline_ms:
        name = study.attributes["baseline"]
        yield "Baseline", f"{rates['vs_baseline']:.2f}× the speed of {name} ({show_time(best.baseline_ms)})"
    for position, tie in enumerate(best.ties):
        differences = {name: value for name, value in tie.params.items() if value != best.params.get(name)}
        yield "" if position else "Tied with", f"{show_all(differences)} ({show_time(tie.time_ms)})"
    binary = next(m.binary for m in study.measurements if m.params == best.params)
    if binary and (twins := sum(m.binary == binary for m in study.measurements) - 1):
        yield "Same code", f"{twins} more of the configurations build and launch exactly as the winner does"
    for flag in best.flags:
        yield "Warning", f"{flag} during the final rounds"
    for flag in sorted({flag for m in study.measurements for flag in m.flags}):
        yield (
            "Warning",
            f"{flag} during {sum(flag in m.flags for m in study.measurements):,} of the measurements",
        )


def show_launch(launch: dict[str, Any]) -> str:
    sizes = [key for key in ("grid", "block", "cluster") if key == "grid" or launch[key] != [1, 1, 1]]
    shared = [f"{launch['shared_bytes']:,} bytes of dynamic shared memory"] if launch["shared_bytes"] else []
    return ", ".join([*(f"{key} {'×'.join(map(str, launch[key]))}" for key in sizes), *shared])


def _print_overview(result: Result) -> None:
    def ratio(value: float | None) -> str:
        return f"{value:.2f}×" if value else ""

    several = len({study.attributes["device"]["name"] for study in result.results}) > 1
    rows = [
        [
            show_all(study.workload) or study.name,
            *[study.attributes["device"]["name"]] * several,
            study.best and show_time(study.best.time_ms) + " (replayed)" * study.replayed,
            ratio(study.rates.get("vs_default")),
            ratio(study.rates.get("vs_baseline")),
            show_all(study.best.params) if study.best else "none is valid",
        ]
        for study in result.results
    ]
    print_table(["workload", *["device"] * several, "time", "vs default", "vs baseline", "winner"], rows)
    if single := result.best_for_all:
        print(f"\nBest single configuration: {show_all(single.params)}")
        print(f"  It loses {single.loss:.1%} on (geometric) average and {max(single.losses):.1%} at worst.")
