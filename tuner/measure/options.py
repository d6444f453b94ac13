"""Where and how configurations are built, checked and timed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tuner.measure.timing import Policy

DeviceChoice = int | str | Sequence[int]


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """`tuner.optimize` documents each of them."""

    conf: Path | None = None
    device: DeviceChoice | None = None
    ray_address: str | None = None
    workers: int | None = None
    backend: str | None = None
    jobs: int | None = None
    cache_dir: Path | None = None
    validate: bool = False
    sanitize: bool = False
    policy: Policy = field(default_factory=Policy)
    timeout_s: float | None = None
    objective: str = "time"
    vets_all_finalists: bool = True
    """Else only the winner gets the thorough check: enough where no other finalist can be exported."""
