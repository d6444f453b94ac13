"""The head of a study's view: its winner, and what to bear in mind about it."""

from collections.abc import Iterator
from pathlib import PurePath

from tuner.records.checked_against import doubt_about
from tuner.records.command import TOOLCHAIN
from tuner.report import markup
from tuner.report.columns import Columns
from tuner.report.markup import Html, tag
from tuner.report.numbers import show_counts, show_energy, show_time
from tuner.report.summary import lines, title
from tuner.run.results import StudyResult


def verdict(study: Columns, others: str) -> Html:
    """The head of a study's view. `others` links to the kernel's other studies, or says there are none."""
    result = study.result
    facts: dict[str, list[str]] = {}
    label = ""
    for given, text in lines(result):
        label = given or label
        facts.setdefault(label, []).append(text)
    warnings = [*_warnings(study), *facts.pop("Warning", [])]
    for elsewhere in ("Checked", "Failures", "Study"):
        facts.pop(elsewhere, None)
    if "Time" in facts:
        facts["Time"] += _search_time(study)
    # A report is passed around, so it says nothing of this run or of where the database lies.
    left_out = result.attributes["left_out"]
    trials = show_counts(result.counts)
    if left_out:
        trials += f"; {left_out:,} not recorded"
    facts["Trials"] = [trials]
    conf = _conf(result)
    if conf:
        facts["Conf"] = [conf]
    facts["Study"] = [tag("a", result.name, href=markup.address(study=result.name))]
    facts["Others"] = [others]

    rows = (
        markup.joined([tag("dt", label), tag("dd", *(tag("div", text) for text in texts))])
        for label, texts in facts.items()
    )
    return markup.joined(
        [tag("h1", title(result)), markup.tiles(_tiles(result)), tag("dl", *rows), markup.warnings(warnings)]
    )


def _conf(study: StudyResult) -> str | None:
    """The name of the study's conf, or the words that it has none; None if that is unknown."""
    about = study.attributes
    # Studies from release 0.1.0 know their conf only if it was named on the command line.
    named = about.get("conf") or (about["invocation"] or {}).get("conf")
    if named:
        return PurePath(named).name
    return "none: the spec lists the values" if "conf" in about and about["invocation"] else None


def _search_time(study: Columns) -> Iterator[str]:
    """Why the table and the charts have another time for the winner, and perhaps a faster trial."""
    best = study.result.best
    if not best or not best.confirmed or study.winner is None:
        return
    searched_ms = study.times_ms[study.winner]
    by_time = study.result.objective == "time"
    ahead = int((study.times_ms < searched_ms).sum())
    behind = ""
    if by_time and ahead:
        behind = f", behind {ahead:,} {'others' if ahead > 1 else 'other'}"
    plainest = ""
    if behind and study.result.attributes["toolchain"].startswith(TOOLCHAIN):
        plainest = " Of configurations that tie, the one that changes the fewest constants wins."
    decides = "decides the winner, and " if by_time else ""
    yield tag(
        "p",
        f"The search timed it at {show_time(searched_ms)}{behind}. "
        "The table and the charts show the search's times, each taken at its own moment. Clocks "
        "drift and the lowest of many times is partly luck, so the leaders were timed again, taking turns. "
        f"That confirmed time {decides}is the one to quote.{plainest}",
    )


def _tiles(study: StudyResult) -> Iterator[tuple[str, str]]:
    best = study.best
    if not best:
        yield "No winner", "no configuration is valid"
        return
    basis = "confirmed" if best.confirmed else "unconfirmed"
    if study.replayed:
        basis = f"replayed, {basis}"
    if best.energy_j:
        yield show_energy(best.energy_j), f"the winner's energy ({basis})"
        if best.default_j:
            yield f"{best.energy_j / best.default_j:.2f}×", "the energy of the default"
    yield show_time(best.time_ms), f"the winner's time ({basis})"
    others = {"vs_default": "the default", "vs_baseline": study.attributes["baseline"]}
    for key, other in others.items():
        gain = study.rates[key]
        if gain:
            yield f"{gain:.2f}×", f"the speed of {other}"
    if not best.default_ms and study.counts["ok"] > 1:
        yield f"{study.vs_median:.2f}×", "the speed of the median trial"
    if best.confirmed:
        yield str(len(best.ties)), "tied with the winner"


def _warnings(study: Columns) -> Iterator[str]:
    result = study.result
    about = result.attributes
    if result.replayed:
        yield f"Every time here is replayed from {about['replayed_from']}, not measured by this study."
    if result.best and not result.best.confirmed:
        yield "The winner is unconfirmed: it was the best of the search, and was not measured again."
    if not about["finished"]:
        yield "The study is running, interrupted or newly merged; `tuner optimize` finishes it."
    if doubt_about(about):
        yield f"Results were checked {doubt_about(about)}."
    outside = len(result.measurements) - len(study.measurements)
    if outside:
        yield f"Trials outside the latest space cannot win, and are left out below: {outside:,}."
