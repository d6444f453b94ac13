"""A kernel over all its workloads: each one's winner, and what shipping only a few configurations loses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tuner.records.values import first_few
from tuner.report import markup, ranges
from tuner.report.across import (
    NOT_MEASURED,
    NOT_REPLAYED,
    RULED_OUT,
    Letters,
    across,
    letters_of,
    shaded,
    study_link,
    why_no_time,
)
from tuner.report.families import Family, weight_of
from tuner.report.markup import Html, tag
from tuner.report.numbers import show_energy, show_time
from tuner.report.summary import winner_doubts
from tuner.run.tuned_range import ranges_among
from tuner.run.variants import Choice, weighted_loss

_COUNTS = ("one configuration", "two configurations", "three configurations")
_MAX_WARNINGS = 5


def overview_title(family: Family) -> str:
    if family.workload_count > 1:
        return f"{family.name}: {family.workload_count:,} workloads"
    return f"{family.name}: {len(family.current) + len(family.left_out):,} studies"


def overview(family: Family) -> Html:
    tuned = ranges_among([study.result for study in family.current])
    # Averages over the sizes that were searched would misstate what a range gains and loses.
    choices = [] if tuned else list(_choices(family))
    letters = letters_of(family, choices) if choices else {}
    title = overview_title(family)
    if family.workload_count > 1:
        title += f" on {first_few(family.devices)}"
    if any(study.result.replayed for study in family.current):
        title += "  [REPLAYED, not measured here]"
    head = tag(
        "section",
        tag("h1", title),
        markup.tiles(_tiles(family, choices)),
        markup.warnings(_warnings(family)),
        css="wide",
    )
    middle = list(map(ranges.section, tuned)) or [_shipping(family, choices, letters)]
    parts = [head, *middle, _workloads(family, choices, letters)]
    return markup.joined([*parts, across(family, letters) if choices else "", _left_out(family)])


def _choices(family: Family) -> Iterator[Choice]:
    """The best choice of one, two and three configurations. It stops where more would gain nothing."""
    if len(family.compared) <= 1:
        return
    for count in range(1, len(_COUNTS) + 1):
        choice = family.slowdowns.best(count)
        yield choice
        if max(choice.losses) == 0:
            return


def _gains(family: Family) -> dict[str, list[float | None]]:
    """How many times as fast each winner is, by what it is compared with."""
    studies = family.compared
    gains = {"the default": [study.result.rates["vs_default"] for study in studies]}
    if not all(gains["the default"]):
        gains["the median trial"] = [study.result.vs_median for study in studies]
    for name in dict.fromkeys(filter(None, (study.result.attributes["baseline"] for study in studies))):
        gains[name] = [
            s.result.rates["vs_baseline"] if s.result.attributes["baseline"] == name else None
            for s in studies
        ]
    return {other: column for other, column in gains.items() if any(column)}


def _tiles(family: Family, choices: Sequence[Choice]) -> Iterator[tuple[str, str]]:
    if not choices:
        return
    winners = [study.result.best for study in family.compared]
    shares = [
        best.energy_j / best.default_j - 1 for best in winners if best and best.energy_j and best.default_j
    ]
    if len(shares) == len(winners):
        yield f"{1 + weighted_loss(shares, family.weights):.2f}×", "the energy of the default, on average"
    for other, column in _gains(family).items():
        if all(column):
            mean = 1 + weighted_loss([gain - 1 for gain in column if gain], family.weights)
            yield f"{mean:.2f}×", f"the speed of {other}, on average"
    for words, choice in zip(_COUNTS, choices, strict=False):
        if not choice.unserved:
            yield f"{choice.loss:.1%}", f"lost with {words}"


def _warnings(family: Family) -> Iterator[str]:
    invalid = [family.label(study) for study in family.current if study.winner is None]
    if invalid:
        yield f"No trial is valid on {first_few(invalid)}. The figures here are for the other workloads."
    unfinished = [family.label(study) for study in family.current if not study.result.attributes["finished"]]
    if unfinished:
        yield f"Running, interrupted or newly merged, so its winner may change: {first_few(unfinished)}."
    doubted = defaultdict(list)
    for study in family.compared:
        for doubt in winner_doubts(study.result):
            doubted[doubt].append(family.label(study))
    for doubt, labels in [*doubted.items()][:_MAX_WARNINGS]:
        yield f"{first_few(labels)}: {doubt}"
    more = len(doubted) - _MAX_WARNINGS
    if more > 0:
        yield f"And {more:,} more warnings, each on its workload's page."


def _shipping(family: Family, choices: Sequence[Choice], letters: Letters) -> Html:
    """The section "What to ship", with what each choice of a few configurations loses."""
    if not choices:
        reasons = []
        if len(family.compared) < len(family.current):
            reasons.append("the others have no valid trial")
        if family.left_out:
            reasons.append("the studies listed below are left out")
        note = f"Only one study can be compared: {', and '.join(reasons)}."
        parts = [tag("p", note if family.compared else "No current study has a valid trial.")]
    else:
        weighted = "weighted " if len(set(family.weights)) > 1 else ""
        export = (
            " writes the same choice."
            if family.is_what_export_takes
            else " keeps one study for each architecture and workload, so it would choose from fewer."
        )
        note = (
            f"The choice is for the {len(family.compared):,} under Winners. "
            f"A loss is how much more {family.measure} a workload takes in the search than with its winner. "
            f"The average is a {weighted}geometric mean. "
        )
        parts = [tag("p", note, tag("code", f"tuner export{family.flags} --max-variants K"), export)]
        parts += [_choice(family, *pair, letters) for pair in zip(_COUNTS, choices, strict=False)]
    return tag("section", tag("h2", "What to ship"), *parts, css="wide shipping")


def _choice(family: Family, words: str, choice: Choice, letters: Letters) -> Html:
    if choice.unserved:
        return tag(
            "div", tag("h3", f"With {words}: not every workload is served"), tag("p", _gaps(family, choice))
        )
    worst = max(choice.losses)
    place = ""
    if worst >= 0.0005:  # Less shows as 0.0%.
        worst_study = family.compared[choice.losses.index(worst)]
        place = f" ({family.label(worst_study)})"
    served = Counter(choice.served_by)
    rows = (
        markup.joined(
            [
                tag("dt", f"{letters[params]} for {served[params]:,} of {len(choice.losses):,}"),
                tag("dd", markup.configuration(params)),
            ]
        )
        for params in sorted(choice.configurations, key=lambda params: -served[params])
    )
    heading = f"With {words}: {choice.loss:.1%} lost on average, {worst:.1%} at worst"
    return tag("div", tag("h3", heading, tag("small", place)), tag("dl", *rows, css="key"))


def _gaps(family: Family, choice: Choice) -> str:
    """Sentences on which workloads the choice does not serve, and why.

    Failing, being ruled out and never having been tried call for different things from the reader.
    """
    places = defaultdict(list)
    for position in choice.unserved:
        study = family.compared[position]
        reasons = set(why_no_time(study, choice.configurations))
        if NOT_MEASURED in reasons:
            why = NOT_MEASURED
        elif NOT_REPLAYED in reasons:
            why = NOT_REPLAYED
        elif reasons - {RULED_OUT}:
            why = "failed"
        else:
            why = RULED_OUT
        places[why].append(family.label(study))
    sentences = {
        NOT_MEASURED: "It was not measured on {}, where it may well be valid: one `tuner optimize` over all "
        "the workloads measures the leaders of each on the others.",
        NOT_REPLAYED: "The replay has no time of it for {}.",
        RULED_OUT: "Constraints or the conf rule it out on {}.",
        "failed": "It failed on {}.",
    }
    total = len(choice.losses)
    served = total - len(choice.unserved)
    return " ".join(
        [
            f"Of what was tried, the closest choice has a valid time on {served:,} of {total:,}.",
            *(sentences[why].format(first_few(labels)) for why, labels in places.items()),
        ]
    )


def _workloads(family: Family, choices: Sequence[Choice], letters: Letters) -> Html:
    """The section "Winners": a table with a row for each current study."""
    serving_all = {count: choice for count, choice in enumerate(choices, 1) if not choice.unserved}
    weighted = len({weight_of(study) for study in family.current}) > 1
    gains = _gains(family)
    by_energy = family.measure != "time"

    study_heads = ["workload", "weight"] if weighted else ["workload"]
    result_heads = ["replayed time" if any(study.result.replayed for study in family.current) else "time"]
    if by_energy:
        result_heads.append("energy")
    result_heads += [f"vs {other.removeprefix('the ')}" for other in gains]
    result_heads += [f"loss with {count}" for count in serving_all]
    result_heads.append("winner")

    positions = {study.result.name: position for position, study in enumerate(family.compared)}
    rows = []
    for study in family.current:
        best = study.result.best
        position = positions.get(study.result.name)
        cells = [tag("td", study_link(family, study))]
        if weighted:
            cells.append(_figure("weight", f"{weight_of(study):g}"))
        if position is None or not best:
            cells.append(tag("td", "no trial is valid", colspan=str(len(result_heads))))
        else:
            cells.append(_figure(result_heads[0], show_time(best.time_ms)))
            if by_energy:
                cells.append(_figure("energy", show_energy(best.energy_j)))
            for other, column in gains.items():
                gain = column[position]
                cells.append(
                    _figure(f"vs {other.removeprefix('the ')}", f"{gain:.2f}×" if gain else "\N{EN DASH}")
                )
            for count, choice in serving_all.items():
                params = choice.served_by[position]
                loss = choice.losses[position]
                text = f"{letters[params]} {loss:.1%}" if params else ""
                cells.append(shaded(text, 1 + loss, **{"data-head": f"loss with {count}"}))
            cells.append(tag("td", markup.configuration(best.params), css="long"))
        rows.append(cells)
    table = markup.table([*study_heads, *result_heads], rows)
    return tag("section", tag("h2", "Winners"), table, css="wide winners")


def _figure(head: str, text: str) -> Html:
    """A cell that knows its heading, which a phone shows beside it."""
    return tag("td", text, **{"data-head": head})


def _left_out(family: Family) -> str:
    if not family.left_out:
        return ""
    items = []
    for study, why in family.left_out:
        link = tag("a", study.result.name, href=markup.address(study=study.result.name))
        items.append(tag("li", link, f": {why}."))
    return tag("section", tag("h2", "Left out"), tag("ul", *items), css="wide left-out")
