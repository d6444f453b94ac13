"""The studies that belong on one overview: a kernel's, over its workloads and devices."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.problem.subject import TABLE_KERNEL
from tuner.records.values import show_all
from tuner.report.columns import Columns
from tuner.run.latest import architecture_of, l2_of_study, newest_of_each, of_last_run, of_one_version
from tuner.run.variants import Slowdowns
from tuner.study.stored import StoredStudy


@dataclass(frozen=True)
class Family:
    """One kernel's studies of one objective and one `--l2`, over its workloads and devices."""

    name: str
    current: list[Columns]
    """The newest study of each workload and device."""
    left_out: list[tuple[Columns, str]]
    """The others, each with the reason."""
    flags: str = ""
    """Those of `tuner export` that choose these studies, where the kernel has others too."""

    @cached_property
    def compared(self) -> list[Columns]:
        """The current studies that have a winner."""
        return [study for study in self.current if study.winner is not None]

    @cached_property
    def weights(self) -> list[float]:
        return [weight_of(study) for study in self.compared]

    @cached_property
    def slowdowns(self) -> Slowdowns:
        winners = [study.result.best for study in self.compared]
        return Slowdowns([study.measurements for study in self.compared], self.weights, winners)

    @cached_property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(map(_device_name, self.current)))

    @property
    def has_overview(self) -> bool:
        return len(self.current) + len(self.left_out) > 1

    @property
    def is_of_tables(self) -> bool:
        """Whether its studies replay tables without a spec."""
        return self.current[0].result.attributes["kernel"] == TABLE_KERNEL

    @property
    def measure(self) -> str:
        """What the winners have the least of, in words."""
        words = {"time": "time", "energy": "energy", "edp": "energy × time"}
        return words[self.current[0].result.objective]

    @cached_property
    def workload_count(self) -> int:
        return len({show_all(study.result.workload) for study in self.current})

    @property
    def is_what_export_takes(self) -> bool:
        """Whether an export would use all the current studies.

        An export keeps one study for each architecture, while here two GPU models of it each have their own.
        """
        return len(newest_of_each([s.stored for s in self.current], architecture_of)) == len(self.current)

    def label(self, study: Columns) -> str:
        """The words that tell `study` from the others: its workload, and its device if there are several."""
        workload = show_all(study.result.workload)
        if not workload:
            return study.result.name
        return f"{workload} on {_device_name(study)}" if len(self.devices) > 1 else workload


def families_of(studies: Sequence[Columns]) -> list[Family]:
    """Groups studies that can be compared. They must be oldest first, and stay so within each family."""
    by_kernel: dict[str, dict[tuple[str, str], list[Columns]]] = defaultdict(lambda: defaultdict(list))
    for study in studies:
        name = study.result.attributes["kernel"]
        if name == TABLE_KERNEL:  # Tables that are replayed without a spec share it, whatever they hold.
            name = f"tables of {', '.join(sorted(parameter.name for parameter in study.parameters))}"
        by_kernel[name][study.result.objective, l2_of_study(study.stored)].append(study)
    families = []
    for name, kinds in by_kernel.items():
        objectives, modes = map(set, zip(*kinds, strict=True))
        for (objective, l2), members in kinds.items():
            words = ""
            flags = ""
            if len(objectives) > 1:
                words += f" by {objective}"
                flags += f" --objective {objective}"
            if len(modes) > 1:
                words += f" with {l2} L2"
                flags += f" --l2 {l2}"
            families.append(_family(name + words, members, flags))
    return families


def weight_of(study: Columns) -> float:
    return study.result.attributes.get("weight", 1.0)


def _family(name: str, studies: Sequence[Columns], flags: str) -> Family:
    by_name = {study.result.name: study for study in studies}
    alike = of_one_version([study.stored for study in studies])
    newest = newest_of_each(alike, _device_of)
    covered = of_last_run(newest)
    has_ranges = any("range" in stored.attributes for stored in covered)
    current = [by_name.pop(stored.name) for stored in (newest if has_ranges else covered)]
    newest_names = {stored.name for stored in newest}
    alike_names = {stored.name for stored in alike}

    def why(study: Columns) -> str:
        if study.result.name in newest_names:
            return "the last run of several workloads did not have this one"
        if study.result.name in alike_names:
            return "a newer or a fuller study has the same workload and device"
        if study.result.replayed:
            return "it is replayed, and others are measured"
        return "its source, spec or data differ from the newest study's"

    return Family(name, current, [(study, why(study)) for study in by_name.values()], flags)


def _is_of_unknown_device(study: StoredStudy) -> bool:
    return study.attributes["replayed"] and not architecture_of(study)


def _device_of(study: StoredStudy) -> Hashable:
    about = study.attributes
    return str(about["fingerprint"]) if _is_of_unknown_device(study) else about["device"]["name"]


def _device_name(study: Columns) -> str:
    """The name of the study's device or, where that is unknown, of the table that it replays."""
    about = study.result.attributes
    return about["replayed_from"] if _is_of_unknown_device(study.stored) else about["device"]["name"]
