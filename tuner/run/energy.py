"""Choosing by energy: which configurations get a window of the counter, and which meet at the end."""

from collections.abc import Iterable
from dataclasses import replace

from tuner.records.measurement import Failure, Measurement
from tuner.records.objectives import value_of
from tuner.records.winner import Timed, Winner, leaders
from tuner.run.device import Device

LEAST_POWER = 0.5
"""No configuration is taken to draw less than this share of the leader's watts."""
FINALISTS = 4
WITHIN = 1.1


def with_energy(
    measurement: Measurement, leader: Measurement | None, device: Device, best_ms: float
) -> Measurement:
    """One that cannot win gets no window, and is ranked as if it drew what the leader does."""
    objective = device.subject.objective
    if not measurement.ok or measurement.objective_value is not None:  # A twin has its value already.
        return measurement
    if leader:
        slower = measurement.cost / leader.cost
        assumed = leader.score * value_of(objective, slower, slower)
        if LEAST_POWER * assumed > leader.score:
            return replace(measurement, objective_value=assumed)
    try:
        used = device.consumption(measurement.params, best_ms)
    except Failure as failure:
        return measurement.failed(failure)
    if used is None:
        return measurement
    value = value_of(objective, used.time_ms, used.energy_j)
    return replace(measurement, energy_j=used.energy_j, power_w=used.power_w, objective_value=value)


def leader_by_energy(measurements: Iterable[Measurement]) -> Measurement | None:
    return min((m for m in measurements if m.energy_j), key=lambda m: m.score, default=None)


def fastest_of(measurements: Iterable[Measurement]) -> Measurement:
    return min(measurements, key=lambda m: m.cost)


def finalists_by_energy(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Fewer than by time, since each costs seconds. The fastest is the last, unless it leads anyway."""
    valid = [m for m in measurements if m.ok]
    ahead = leaders(valid, FINALISTS)
    if not ahead:
        return []
    close = [m for m in ahead if m.score <= WITHIN * ahead[0].score]
    fastest = fastest_of([*close, *valid])
    return close if fastest in close else [*close, fastest]


def with_recorded_energy(winner: Winner, finalists: list[Measurement], default: Measurement | None) -> Winner:
    """For a replay, which has no final rounds."""
    fastest = fastest_of(finalists)
    return replace(
        winner,
        energy_j=finalists[0].energy_j,
        default_j=default.energy_j if default else None,
        fastest=Timed(fastest.params, fastest.cost, energy_j=fastest.energy_j),
    )
