"""A winner's joules and watts in words, and what choosing by them costs in time."""

from collections.abc import Iterator

from tuner.records.values import show_all
from tuner.records.winner import Timed, Winner
from tuner.report.numbers import show_energy, show_time
from tuner.run.results import StudyResult

_LEAST = {"energy": "the least energy", "edp": "the least energy × time"}


def energy_lines(study: StudyResult, best: Winner) -> Iterator[tuple[str, str]]:
    """The summary's lines about energy, each a label and a text; none for a study by time."""
    if not best.energy_j:
        return
    joules = show_energy(best.energy_j, best.spread_j)
    yield "Energy", f"{joules} a run, at {best.power_w:,.0f} W (chosen for {_LEAST[study.objective]})"
    others = {"the default": best.default_j, study.attributes["baseline"]: best.baseline_j}
    for name, other_j in others.items():
        if other_j and other_j != best.energy_j:
            yield "", f"{_change(best.energy_j, other_j)} than {name} ({show_energy(other_j)})"
    if best.fastest:
        yield "Trade", _trade(best, best.fastest)


def _trade(best: Winner, fastest: Timed) -> str:
    """A sentence on how the winner's energy and time differ from those of the fastest configuration."""
    if fastest.params == best.params:
        return "none: the winner is also the fastest"
    differences = {name: value for name, value in fastest.params.items() if value != best.params.get(name)}
    energy = ""
    if best.energy_j and fastest.energy_j:
        energy = f"{_change(best.energy_j, fastest.energy_j)} energy and "
    figures = ", ".join(filter(None, [show_time(fastest.time_ms), show_energy(fastest.energy_j)]))
    is_tied = any(tie.params == fastest.params for tie in best.ties)
    doubt = "; the saving is within the noise" if is_tied else ""
    return (
        f"{energy}{_change(best.time_ms, fastest.time_ms)} time than the fastest, "
        f"{show_all(differences or fastest.params)} ({figures}){doubt}"
    )


def _change(own: float, other: float) -> str:
    return f"{abs(own / other - 1):.1%} {'more' if own > other else 'less'}"
