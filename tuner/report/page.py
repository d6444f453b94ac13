"""Puts the page together: text, numbers, plotly.js and the scripts that draw."""

import json
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from tuner.report.columns import Columns
from tuner.report.failures import failures
from tuner.report.families import Family, families_of
from tuner.report.heat_pair import heat_pair
from tuner.report.importance import importance
from tuner.report.markup import address, joined, tag
from tuner.report.overview import overview, overview_title
from tuner.report.roofline import roofline
from tuner.report.trials import trial_numbers
from tuner.report.verdict import verdict
from tuner.study.stored import StoredStudy

# They share one scope, and each uses only those before it.
_SCRIPTS = (
    *("text", "address", "times", "tooltip", "plot"),
    *("convergence", "heat", "importance", "distribution", "roofline", "energy"),
    *("trial_columns", "trial_filter", "trials", "main"),
)


def render(stored: Sequence[StoredStudy], with_logs: bool = False) -> str:
    """The report's HTML, for studies that are given oldest first.

    It opens on the newest study, or on the overview of its kernel if that has several workloads.
    """
    families = families_of([Columns.load(study, with_logs) for study in stored])
    ages = {study.name: -position for position, study in enumerate(stored)}
    members = []
    for family in families:
        members += [(study, family) for study in family.current]
        members += [(study, family) for study, _ in family.left_out]
    members.sort(key=lambda member: ages[member[0].result.name])
    newest, its_family = members[0]
    opening = (
        {"overview": its_family.name} if its_family.workload_count > 1 else {"study": newest.result.name}
    )

    overviews = [family for family in families if family.has_overview]
    numbers = {
        "opening": opening,
        "overviews": [family.name for family in overviews],
        "studies": [_numbers(study) for study, _ in members],
    }
    options = [tag("option", overview_title(f), value=address(overview=f.name)) for f in overviews]
    options += [tag("option", s.result.name, value=address(study=s.result.name)) for s, _ in members]
    # A template is neither styled nor laid out until it is shown, which keeps many studies cheap.
    texts = [tag("template", overview(f), id=f"overview-{n}") for n, f in enumerate(overviews)]
    for n, (study, family) in enumerate(members):
        texts.append(tag("template", verdict(study, _others(family)), id=f"verdict-{n}"))
        texts.append(tag("template", failures(study.result), id=f"failures-{n}"))
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        options=joined(options),
        # For a viewer that runs no scripts, as mail programs and CI servers often do not.
        without_scripts=verdict(newest, "the rest of this report needs a browser that runs scripts"),
        texts="\n".join(texts),
        # Without a "<", no text can end the script element or open a comment in it.
        numbers=json.dumps(numbers, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script="\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS),
        plotly=get_plotlyjs(),
    )


def _asset(name: str) -> str:
    return files("tuner.report").joinpath(name).read_text("utf-8")


def _others(family: Family) -> str:
    """A link to the family's overview, or the words that there is no other study."""
    if family.has_overview:
        return tag("a", overview_title(family), href=address(overview=family.name))
    alike = "with these parameters" if family.is_of_tables else "of this kernel"
    return f"none: this report has no other study {alike} to compare it with"


def _numbers(study: Columns) -> dict[str, Any]:
    """What the page's scripts need to draw one study."""
    result = study.result
    best = result.best
    valid = np.isfinite(study.times_ms)
    varying = [p for p in study.parameters if len({*p.values} - {None}) > 1]
    effects = importance({p.name: p.indices[valid] for p in varying}, study.times_ms[valid])
    return {
        "name": result.name,
        "lineage": result.attributes["lineage"],
        "replayed": result.replayed,
        **trial_numbers(study),
        "objective": result.objective,
        "winner": study.winner,
        "fastest": study.fastest,
        "marks_ms": {"default": best.default_ms, "baseline": best.baseline_ms} if best else {},
        "importance": list(effects.shares.items()),
        "confounded": effects.confounded,
        "heat_pair": heat_pair(study, effects.shares),
        "roofline": roofline(result),
    }
