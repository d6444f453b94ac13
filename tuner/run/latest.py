"""Which of a kernel's studies count today. Each function takes them oldest first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tuner.measure.timing import l2_of
from tuner.problem.subject import CHANGED_READ
from tuner.records.codecs import winner_from_json
from tuner.records.objectives import objective_of
from tuner.records.values import show_all
from tuner.study.stored import GROUPED_AT, RUN_AT, WEIGHTED_AT, StoredStudy


def identity_of(attributes: Mapping[str, Any]) -> dict[str, str]:
    """The part of a fingerprint that comes from the kernel and its data."""
    return {
        k: v
        for k, v in attributes["fingerprint"].items()
        if k not in ("device", "toolchain", "timing", "objective") and not k.startswith(CHANGED_READ)
    }


def differences(identity: Mapping[str, str], fingerprint: Mapping[str, str]) -> list[str]:
    """The parts that are not the same. What was given from Python counts only if `identity` has it."""
    measured = identity_of({"fingerprint": fingerprint})
    own = [key for key in measured if key not in ("reference", "check") and not key.startswith("input ")]
    return [key for key in dict.fromkeys([*identity, *own]) if measured.get(key) != identity.get(key)]


def of_one_version(
    studies: Sequence[StoredStudy], identity: Mapping[str, str] | None = None
) -> list[StoredStudy]:
    """The measured ones of `identity`, by default the newest's. Replays count only if nothing is measured."""
    if not (measured := [study for study in studies if not study.attributes["replayed"]]):
        return list(studies)
    identity = identity or identity_of(measured[-1].attributes)
    return [study for study in measured if not differences(identity, study.attributes["fingerprint"])]


def newest_of_each(
    studies: Sequence[StoredStudy], device_of: Callable[[StoredStudy], Hashable]
) -> list[StoredStudy]:
    """One for each workload and kind of device. A short try does not replace a fuller study."""
    kept: dict[Hashable, StoredStudy] = {}
    for study in studies:
        place = device_of(study), show_all(study.attributes["workload"])
        if place not in kept or not _is_short_try(study, kept[place]):
            kept[place] = study
    return list(kept.values())


def _is_short_try(study: StoredStudy, earlier: StoredStudy) -> bool:
    """Whether it has under half of the other's trials, and has not tried its winner, which is legal."""
    winner = winner_from_json(earlier.attributes.get("best"))
    if not (winner and earlier.attributes["finished"]) or l2_of_study(study) != l2_of_study(earlier):
        return False
    tried = {trial.measurement.params for trial in study.trials()}
    if winner.params in tried or 2 * len(tried) >= len(earlier.trials()):
        return False
    return bool(study.space.members([winner.params]))


def last_weights(studies: Sequence[StoredStudy]) -> dict[tuple[str, str], dict[str, Any]]:
    """The attributes of a weight, by kernel and workload. It outlives the study that it was given for."""
    weights = {}
    for study in studies:
        about = study.attributes
        held = {key: about[key] for key in ("weight", WEIGHTED_AT) if key in about}
        weights[about["kernel"], show_all(about["workload"])] = held
    return weights


def architecture_of(study: StoredStudy) -> int:
    return study.attributes["device"]["arch"]


def objective_of_study(study: StoredStudy) -> str:
    return objective_of(study.attributes["fingerprint"])


def l2_of_study(study: StoredStudy) -> str:
    return l2_of(study.attributes["fingerprint"].get("timing", ""))


def of_last_run(studies: Sequence[StoredStudy]) -> list[StoredStudy]:
    """Those that a choice of a few configurations is made for.

    On each device, they are the workloads of the last run that had several, and any that were run since.
    A run with a range does not end the say of earlier ranges.
    """
    with_ranges = {s.attributes.get(GROUPED_AT, "") for s in studies if "range" in s.attributes}
    starts: dict[str, str] = defaultdict(str)
    starts_for_ranges: dict[str, str] = defaultdict(str)
    for study in studies:
        device = study.attributes["device"]["name"]
        moment = study.attributes.get(GROUPED_AT, "")
        starts[device] = max(starts[device], moment)
        if moment not in with_ranges:
            starts_for_ranges[device] = max(starts_for_ranges[device], moment)

    def is_recent(study: StoredStudy) -> bool:
        own_starts = starts_for_ranges if "range" in study.attributes else starts
        return study.attributes.get(RUN_AT, "") >= own_starts[study.attributes["device"]["name"]]

    return list(filter(is_recent, studies))
