"""What `tuner verify` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """One line of what `tuner verify` has found."""

    subject: str
    passed: bool | None
    """None where it could not be made."""
    detail: str


def speed_check(label: str, other: str, ratio: float, before: float, max_regression: float) -> Check:
    """Times differ between cards and days, so the ratio to the baseline or the default is compared."""
    regression = before / ratio - 1
    detail = f"right; {ratio:.3f}× the speed of {other}, and was {before:.3f}×"
    too_slow = regression > max_regression
    if too_slow:
        detail += f": {regression:.1%} slower"
    return Check(label, not too_slow, detail)
