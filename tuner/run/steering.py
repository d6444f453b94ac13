"""What a search starts from: related studies, the run's other workloads, and the shipped recordings."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from tuner.problem.subject import Subject
from tuner.records.measurement import Measurement
from tuner.records.values import Workload, show_all
from tuner.replay.formats import read_table
from tuner.replay.recordings import rows_of, shipped_recordings, workloads_of
from tuner.run.device import Device
from tuner.run.job import Job
from tuner.study.related import RelatedStudies, unlikeness_of
from tuner.study.stored import StoredStudy

log = logging.getLogger(__name__)

MAX_RELATED = 8
ENOUGH_RELATED = 4
"""Recordings make up for the studies that a search lacks of this many."""

Source = tuple[str, list[Measurement]]


class Steering:
    """Finds the measurements that steer a job's search.

    The run's other workloads count like stored studies, but are taken from memory.
    """

    def __init__(self, jobs: Sequence[Job], others: Callable[[], Sequence[StoredStudy]]) -> None:
        self._jobs = jobs
        self._others = others
        self._read = cache(read_table)

    def of(self, device: Device) -> list[list[Measurement]]:
        sources = list(islice(self._studies(device), MAX_RELATED))
        if not device.subject.replayed_from:
            sources += islice(self._recordings(device.subject), max(ENOUGH_RELATED - len(sources), 0))
        if sources:
            log.info("steering by %s", ", ".join(name for name, _ in sources))
        return [measurements for _, measurements in sources]

    @cached_property
    def _in_memory(self) -> dict[str, Job]:
        return {job.record.name: job for job in self._jobs}

    @cached_property
    def _related(self) -> RelatedStudies:
        own = [StoredStudy(r.database, r.name, r.attributes) for r in (job.record for job in self._jobs)]
        return RelatedStudies(self._jobs[0].subject.kernel, [*self._others(), *own])

    def _studies(self, device: Device) -> Iterator[Source]:
        def usable(study: StoredStudy) -> bool:
            job = self._in_memory.get(study.name)
            return job is None or (job.device is not device and bool(job.current))

        for study in self._related.of(device.subject, usable):
            job = self._in_memory.get(study.name)
            yield study.name, job.record.measurements if job else [t.measurement for t in study.trials()]

    @cached_property
    def _recorded(self) -> list[tuple[Path, Workload]]:
        """None of a shape that the run tunes, so that a recorded shape fares no better than a user's."""
        kernel = self._jobs[0].subject.kernel
        tuned = {_sizes(job.subject.workload) for job in self._jobs}
        return [
            (path, workload)
            for path, about in shipped_recordings().items()
            for workload in workloads_of(about)
            if about["kernel"] == kernel and _sizes(workload) not in tuned
        ]

    def _recordings(self, subject: Subject) -> Iterator[Source]:
        for path, workload in sorted(self._recorded, key=lambda item: unlikeness_of(subject, item[1], {})):
            rows = rows_of(workload, self._read(path))
            if sum(row.ok and subject.space.row(row.params) is not None for row in rows) >= 2:
                yield f"the recording {path.stem} of {show_all(workload)}", rows


def _sizes(workload: Workload) -> frozenset[tuple[str, int]]:
    return frozenset((name, value) for name, value in workload.items() if type(value) is int)
