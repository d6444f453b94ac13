"""How a run searches, builds, times and stores."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from tuner.backends.base import AUTO, COMPILERS
from tuner.measure.options import MeasureOptions
from tuner.measure.timing import Policy
from tuner.records.objectives import OBJECTIVES
from tuner.search.options import SAMPLERS, SearchOptions
from tuner.system.errors import InputError, did_you_mean

EXECUTORS = ("local", "ray")
DEFAULT_STORAGE = "studies/tuner.db"


@dataclass(frozen=True, kw_only=True)
class Options(SearchOptions, MeasureOptions):
    """`tuner.optimize` documents each of them."""

    storage: str = field(default=DEFAULT_STORAGE, repr=False)  # A URL may hold a password.
    study: str | None = None
    retry_failed: bool = False
    replay: Path | None = None
    executor: str = "local"
    measures_anew: bool = False
    """Whether a study's earlier trials are superseded, in place of being resumed."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of `optimize` or `Objective`, by name. Those that are no options are left."""
        given = {f.name: arguments[f.name] for f in fields(cls) if arguments.get(f.name) is not None}
        given |= {name: Path(given[name]) for name in ("conf", "replay", "cache_dir") if name in given}
        given["storage"] = os.fspath(given.get("storage", DEFAULT_STORAGE))
        return cls(**given, policy=Policy.of(arguments["warmup"], arguments["iters"], arguments["l2"]))

    def with_share(self, share: float) -> Self:
        """For a part of the run that gets this share of its time."""
        return replace(self, time_s=self.time_s and share * self.time_s)

    def __post_init__(self) -> None:
        if isinstance(self.sampler, str) and self.sampler not in SAMPLERS:
            raise InputError(f"unknown sampler '{self.sampler}'{did_you_mean(self.sampler, SAMPLERS)}")
        known = (AUTO, *COMPILERS)
        if self.backend is not None and self.backend not in known:
            raise InputError(f"unknown backend '{self.backend}'{did_you_mean(self.backend, known)}")
        if self.objective not in OBJECTIVES:
            raise InputError(
                f"unknown objective '{self.objective}'{did_you_mean(self.objective, OBJECTIVES)}"
            )
        if self.executor not in EXECUTORS:
            raise InputError(f"unknown executor '{self.executor}'{did_you_mean(self.executor, EXECUTORS)}")
        if self.ray_address is not None and self.executor != "ray":
            raise InputError("--ray-address needs --executor ray")
        if self.executor == "ray" and self.device not in (None, "all"):
            raise InputError(f"--device {self.device}: Ray chooses the GPUs; --workers N limits their number")
        for flag, count, least, most in [
            ("trials", self.trials, 1, math.inf),
            ("patience", self.patience, 1, math.inf),
            ("seed", self.seed, 0, 2**32 - 1),
            ("jobs", self.jobs, 1, 1024),
            ("workers", self.workers, 1, 4096),
            ("warmup", self.policy.warmup, 0, 10**6),
            ("iters", self.policy.iters, 1, 10**6),
        ]:
            if count is not None and not least <= count <= most:
                bound = f"at least {least}" if count < least else f"at most {most:,}"
                raise InputError(f"--{flag} must be {bound}, not {count}")
        for flag, seconds in [("time", self.time_s), ("timeout", self.timeout_s)]:
            if seconds is not None and not 0 < seconds < math.inf:
                raise InputError(f"--{flag} must be more than 0 seconds, not {seconds:g}")
        if self.study is not None and not (self.study.isprintable() and 0 < len(self.study) <= 200):
            raise InputError("--study takes a name of 1 to 200 printable characters")
