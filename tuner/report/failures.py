"""A study's failures by cause, each with an example and the compiler's or the worker's message."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from tuner.report import markup
from tuner.report.markup import Html, tag
from tuner.run.results import StudyResult

_MAX_CAUSES = 20
_LOG_CHARACTERS = 4000
_FOLDERS = re.compile(r"(?:(?<=-I)|(?<![\w./<)\]]))/(?:[\w.+@~-]+/)+")


def without_folders(message: str, attributes: Mapping[str, Any]) -> str:
    """`message` without the folders of its absolute paths.

    A report is passed around, and a file's name is enough to follow a compiler's message.
    """
    folder = PurePath((attributes["invocation"] or {}).get("spec", "")).parent
    if folder.is_absolute() and folder.name:  # It may have spaces, at which the pattern would stop.
        message = message.replace(f"{folder}/", "")
    return _FOLDERS.sub("…/", message)


def failures(study: StudyResult) -> Html:
    groups = study.failures
    if not groups:
        return tag("p", "No trial failed.")
    causes = []
    for group in groups[:_MAX_CAUSES]:
        example = group[0]
        reason = without_folders(example.reason, study.attributes)
        log = without_folders(example.log, study.attributes)
        if len(log) > _LOG_CHARACTERS:
            log = log[:_LOG_CHARACTERS] + "…"
        causes.append(
            tag(
                "li",
                tag("div", css="bar", style=f"width:{len(group) / len(groups[0]):.1%}"),
                tag("b", f"{len(group):,} × {example.status}"),
                f": {reason}",
                tag("p", "For example, ", markup.configuration(example.params)),
                tag("details", tag("summary", "Log"), tag("pre", log)) if log else "",
            )
        )
    more = len(groups) - _MAX_CAUSES
    return markup.joined(
        [
            tag("p", "Messages that differ only in their numbers count as one cause."),
            tag("ul", *causes, css="causes"),
            tag("p", f"And {more:,} more causes; see `tuner trials`.") if more > 0 else "",
        ]
    )
