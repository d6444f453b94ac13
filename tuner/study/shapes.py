"""The types of the stored attributes that the tuner relies on, so that a damaged one is found at once."""

from typing import Any, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # Pydantic refuses typing's own before Python 3.12.

from tuner.records.measurement import Status
from tuner.records.values import Value


class _Axis(TypedDict):
    name: str
    parameters: list[str]
    values: list[list[Value | None]]


class _Space(TypedDict):
    axes: list[_Axis]
    constraints: list[str]
    context: dict[str, Value]


class _Device(TypedDict):
    name: str
    arch: int


class _Reach(TypedDict):
    params: dict[str, Value]
    may_differ: list[str]
    reason: str
    vetted: bool
    multiples: dict[str, int]


class _OtherSizes(TypedDict):
    under: str
    checked: list[_Reach]


class _Pointer(TypedDict):
    tuner_format: int
    lineage: str
    successor: NotRequired[str]


class _Study(_Pointer):
    kernel: str
    workload: dict[str, Value]
    weight: NotRequired[float]
    run_at: NotRequired[str]
    grouped_at: NotRequired[str]
    device: _Device
    toolchain: str
    fingerprint: dict[str, str]
    replayed: bool
    replayed_from: str | None
    left_out: int
    space: _Space
    choices: list[_Axis]
    default: dict[str, Value] | None
    baseline: str | None
    has_reference: bool
    flops: float | None
    bytes: float | None
    invocation: dict[str, Any]
    finished: bool
    reads: NotRequired[dict[str, str]]
    stand_in: NotRequired[str]
    checked_against: NotRequired[str]
    other_sizes: NotRequired[_OtherSizes]


class _Measurement(TypedDict):
    params: dict[str, Value]
    status: Status
    time_ms: NotRequired[float | None]
    spread_ms: NotRequired[float | None]
    energy_j: NotRequired[float]
    power_w: NotRequired[float]
    objective_value: NotRequired[float]
    reason: NotRequired[str]
    flags: NotRequired[list[str]]


POINTER, STUDY, MEASUREMENT = TypeAdapter(_Pointer), TypeAdapter(_Study), TypeAdapter(_Measurement)
