"""A study's verdict in words, for the terminal and the page."""

from collections.abc import Collection, Iterator
from typing import Any

from tuner.records.checked_against import doubt_about
from tuner.records.measurement import Measurement
from tuner.records.reach import Reach, reaches_of
from tuner.records.values import show_all
from tuner.records.winner import Winner
from tuner.report.energy import energy_lines
from tuner.report.numbers import show_counts, show_time
from tuner.run.results import StudyResult, cause_of

_CAUSES_LISTED = 8


def title(study: StudyResult) -> str:
    about = study.attributes
    subject = " ".join(filter(None, [about["kernel"], show_all(study.workload)]))
    replayed = f"  [REPLAYED from {about['replayed_from']}, not measured here]" if study.replayed else ""
    return f"{subject} on {about['device']['name']}{replayed}"


def lines(study: StudyResult, shown_causes: Collection[str] = ()) -> Iterator[tuple[str, str]]:
    """A study's summary, as a label and a text for each line. An empty label continues the line above.

    `shown_causes` are the failures whose messages the reader has just seen.
    """
    about = study.attributes
    if study.best:
        yield from _verdict(study, study.best)
    else:
        yield "Winner", "none: no configuration is valid"
    if doubt_about(about) and study.best:
        yield "Checked", doubt_about(about)
    now = f"{study.measured_now:,} {'replayed' if study.replayed else 'measured'} now"
    left_out = f"; {about['left_out']:,} not recorded and left out" if about["left_out"] else ""
    yield "Trials", f"{show_counts(study.counts)} ({now}){left_out}"
    for position, group in enumerate(study.failures[:_CAUSES_LISTED]):
        repeats = not study.best and cause_of(group[0]) in shown_causes
        reason = "see the message above" if repeats else group[0].reason
        yield "" if position else "Failures", f"{len(group):,} × {group[0].status}: {reason}"
    more = len(study.failures) - _CAUSES_LISTED
    if more > 0:
        yield "", f"and {more} more causes; see `tuner trials`"
    device = about["device"]
    gpu = ""
    if device["arch"]:
        gpu = f"sm_{device['arch']}, {device['sm_count']} SMs, driver {device['driver']}"
    conditions = "; ".join(filter(None, [gpu, about["toolchain"], about["fingerprint"].get("timing")]))
    if conditions:
        yield "Setup", conditions
    yield "Study", f"{study.name} in {study.database.label}"


def _verdict(study: StudyResult, best: Winner) -> Iterator[tuple[str, str]]:
    rates = study.rates
    yield "Winner", show_all(best.params)
    for launch in best.launches:
        yield "Launch", show_launch(launch)
    average = "mean" if best.energy_j else "median"
    basis = f"{average} of {best.rounds} interleaved rounds" if best.confirmed else "unconfirmed"
    if study.replayed:
        basis = f"replayed, {basis}"
    yield "Time", f"{show_time(best.time_ms, best.spread_ms)} ({basis})"
    speeds = []
    for key, unit in {"tflops": "TFLOP/s", "gb_per_s": "GB/s"}.items():
        rate = rates[key]
        if rate:
            speeds.append(f"{rate:,.1f} {unit}" if rate >= 10 else f"{rate:.3g} {unit}")
    if speeds:
        yield "Speed", ", ".join(speeds)
    if best.default_ms:
        yield "Gain", f"{rates['vs_default']:.2f}× the speed of the default ({show_time(best.default_ms)})"
    elif study.counts["ok"] > 1:
        yield "Gain", f"{study.vs_median:.2f}× the speed of the median trial, as no default was timed"
    if best.baseline_ms:
        name = study.attributes["baseline"]
        yield "Baseline", f"{rates['vs_baseline']:.2f}× the speed of {name} ({show_time(best.baseline_ms)})"
    yield from energy_lines(study, best)
    for position, tie in enumerate(best.ties):
        differences = {name: value for name, value in tie.params.items() if value != best.params.get(name)}
        yield "" if position else "Tied with", f"{show_all(differences)} ({show_time(tie.time_ms)})"
    measured = next(m for m in study.measurements if m.params == best.params)
    errors = show_errors(measured)
    if errors:
        yield "Error", errors
    same = sum(m.binary == measured.binary for m in study.measurements) - 1 if measured.binary else 0
    if same:
        yield "Same code", f"{same} more of the configurations build and launch exactly as the winner does"
    for position, text in enumerate(_other_sizes(study)):
        yield "" if position else "Sizes", text
    for doubt in winner_doubts(study):
        yield "Warning", doubt
    for flag in sorted({flag for m in study.measurements for flag in m.flags}):
        count = sum(flag in m.flags for m in study.measurements)
        yield "Warning", f"{flag} during {count:,} of the measurements"


def _other_sizes(study: StudyResult) -> Iterator[str]:
    """At which sizes an export serves what."""
    sizes = {name: value for name, value in study.workload.items() if type(value) is int}
    if study.replayed or not sizes or not (study.attributes["invocation"] or reaches_of(study.attributes)):
        return
    winner, *others = study.serving()
    if winner.params not in reaches_of(study.attributes):
        yield "not checked at other sizes, so an export serves only this one; `tuner optimize` checks it"
        return
    for name, step in winner.multiples.items():
        yield f"only multiples of {step} are served for {name}: no right results can be made for others"
    if not winner.reason:
        free = ", ".join(winner.may_differ)
        yield f"also right at other values of {free}" if free else "the spec lets it serve no other size"
        return

    def fixed(reach: Reach) -> str:
        return show_all({name: size for name, size in sizes.items() if name not in reach.may_differ})

    yield f"an export serves the winner only at {fixed(winner)}: {winner.reason}"
    for reach in others:
        where = f" at {fixed(reach)}" if reach.reason else ""
        yield f"{show_all(reach.params)} serves the other sizes{where}"
    if all(reach.reason for reach in others):
        yield "other calls are refused; if only some sizes are meant to work, say which in a constraint"


def winner_doubts(study: StudyResult) -> list[str]:
    """The warnings about the winner itself, and about the final rounds that chose it."""
    best = study.best
    if not best:
        return []
    doubts = [*best.warnings, *(f"{flag} during the final rounds" for flag in best.flags)]
    for measurement in study.measurements:
        if measurement.params == study.attributes["default"] and measurement.status == "wrong_result":
            doubts.append(
                f"the default was refused ({measurement.reason}). If it is right, then the spec is at fault, "
                "and the winner may be wrong"
            )
    return doubts


def show_errors(measurement: Measurement) -> str:
    errors = {"at most": measurement.max_error, "in norm": measurement.norm_error}
    return ", ".join(f"{error:.2g} {words}" for words, error in errors.items() if error is not None)


def show_launch(launch: dict[str, Any]) -> str:
    parts = []
    for key in ("grid", "block", "cluster"):
        if key == "grid" or launch[key] != [1, 1, 1]:
            parts.append(f"{key} {'×'.join(map(str, launch[key]))}")
    if launch["shared_bytes"]:
        parts.append(f"{launch['shared_bytes']:,} bytes of dynamic shared memory")
    return ", ".join(parts)
