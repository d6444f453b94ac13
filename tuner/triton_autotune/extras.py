"""The arguments of `tuner.autotune` that `triton.autotune` lacks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner.problem.expressions import Expression
from tuner.problem.space import MAX_VALUES
from tuner.records.hardware import VARIABLES
from tuner.search.options import SAMPLERS
from tuner.system.errors import InputError, did_you_mean

LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override")
"""Attributes of a `Config`. Its other parameters are in its `kwargs`."""


@dataclass(frozen=True)
class Extras:
    """A space to search, and the user's say on what is right. `tuner.autotune` documents each field."""

    space: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    constraints: Sequence[str] = ()
    trials: int | None = None
    sampler: Any = "auto"
    reference: Callable[..., Any] | None = None
    check: Callable[..., Any] | None = None
    rtol: float | None = None
    atol: float | None = None

    def validate(self, kernel: str, arguments: Collection[str]) -> None:
        known = [*arguments, *LAUNCH_OPTIONS]
        for name, values in self.space.items():
            if name not in known:
                raise InputError(
                    f"{kernel}: space= has the unknown parameter '{name}'{did_you_mean(name, known)}"
                )
            if not 0 < len(values) <= MAX_VALUES:
                raise InputError(f"{kernel}: {name} must have 1 to {MAX_VALUES:,} values")
        if self.constraints and not self.space:
            raise InputError(f"{kernel}: constraints= needs space=; prune_configs_by= narrows a list")
        for text in self.constraints:
            if not isinstance(text, str):
                raise InputError(f"{kernel}: a constraint is text, such as 'BM * BN <= 16384', not {text!r}")
        if self.trials is not None and not (isinstance(self.trials, int) and self.trials >= 1):
            raise InputError(f"{kernel}: trials= is a whole number of at least 1, not {self.trials!r}")
        if isinstance(self.sampler, str) and self.sampler not in SAMPLERS:
            raise InputError(
                f"{kernel}: unknown sampler '{self.sampler}'{did_you_mean(self.sampler, SAMPLERS)}"
            )
        for name in ("reference", "check"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise InputError(f"{kernel}: {name}= takes a function")
        for name in ("rtol", "atol"):
            value = getattr(self, name) or 0
            if not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"{kernel}: {name}= is a number of at least 0, not {value!r}")

    def constrained_arguments(
        self, kernel: str, arguments: Sequence[str], tuned: Collection[str]
    ) -> list[str]:
        """The arguments of a call that the constraints name. Raises InputError for a name that is unknown."""
        known = [*arguments, *LAUNCH_OPTIONS, *VARIABLES]
        expressions = [Expression(text, f"{kernel}: constraints", known) for text in self.constraints]
        named = {name for expression in expressions for name in expression.names}
        return [name for name in arguments if name in named and name not in tuned and name not in self.space]
