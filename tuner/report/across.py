"""How the leading configurations do on a kernel's other workloads and devices."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from string import ascii_uppercase

from tuner.problem.subject import TABLE_KERNEL
from tuner.records.values import Configuration
from tuner.records.winner import leaders
from tuner.report import markup
from tuner.report.columns import Columns
from tuner.report.families import Family
from tuner.report.markup import Html, tag
from tuner.run.variants import Choice

NOT_MEASURED = "not measured"
NOT_REPLAYED = "not replayed"
RULED_OUT = "ruled out"
_LEADERS_EACH = 3
_CONFIGURATIONS = 14
_WORKLOADS = 40

Letters = Mapping[Configuration, str]


def letters_of(family: Family, choices: Sequence[Choice]) -> Letters:
    """A letter for each leading configuration: the chosen, then the winners by weight, then runners-up."""
    won: dict[Configuration, float] = defaultdict(float)
    for study, weight in zip(family.compared, family.weights, strict=True):
        best = study.result.best
        if best:
            won[best.params] += weight
    ranks = zip_longest(*(leaders(s.measurements, _LEADERS_EACH) for s in family.compared[:_WORKLOADS]))
    ranked: list[Configuration] = []
    for choice in choices:
        if not choice.unserved:
            ranked += choice.configurations
    ranked += sorted(won, key=lambda params: -won[params])
    ranked += [m.params for m in chain.from_iterable(ranks) if m]
    return dict(zip(dict.fromkeys(ranked), ascii_uppercase[:_CONFIGURATIONS], strict=False))


def why_no_time(study: Columns, configurations: Sequence[Configuration]) -> Iterator[str]:
    """For each configuration, its status in `study`, or why the study has no trial of it."""
    legal = study.space.members(configurations)
    untried = NOT_REPLAYED if study.result.replayed else NOT_MEASURED
    # A table without a spec has the values that were recorded, which say nothing of what the kernel allows.
    outside = untried if study.result.attributes["kernel"] == TABLE_KERNEL else RULED_OUT
    for params in configurations:
        if params in study.positions:
            yield study.measurements[study.positions[params]].status
        else:
            yield untried if params in legal else outside


def shaded(text: str, slowdown: float, css: str = "", **attributes: str) -> Html:
    """A cell that is green at the winner's time, and red from twice that."""
    return tag(
        "td",
        text,
        css=f"shaded {css}".strip(),
        style=f"--slow:{min(math.log2(slowdown), 1):.2f}",
        **attributes,
    )


def study_link(family: Family, study: Columns) -> Html:
    return tag("a", family.label(study), href=markup.address(study=study.result.name))


def across(family: Family, letters: Letters) -> Html:
    """The section with a table of how much slower each lettered configuration is on each workload."""
    slowdowns = [family.slowdowns.of(params) for params in letters]
    heaviest = sorted(range(len(family.compared)), key=lambda position: -family.weights[position])
    rows = []
    for position in sorted(heaviest[:_WORKLOADS]):
        study = family.compared[position]
        cells = [tag("td", study_link(family, study))]
        for ratios, why in zip(slowdowns, why_no_time(study, [*letters]), strict=True):
            ratio = ratios[position]
            if ratio == math.inf:
                cells.append(tag("td", why, css="gap"))
            else:
                cells.append(shaded(f"{ratio:.2f}×", ratio, "winner" if ratio == 1 else ""))
        rows.append(cells)
    note = f"Each leader's {family.measure} in the search, over that of the row's winner, which is framed."
    if len(heaviest) > _WORKLOADS:
        note += f" These are the {_WORKLOADS} of most weight among {len(heaviest):,}."
    key = (
        markup.joined([tag("dt", letter), tag("dd", markup.configuration(p))])
        for p, letter in letters.items()
    )
    return tag(
        "section",
        tag("h2", "Across workloads and GPUs"),
        tag("p", note),
        markup.table(["workload", *letters.values()], rows, "matrix"),
        tag("dl", *key, css="key"),
        css="wide across",
    )
