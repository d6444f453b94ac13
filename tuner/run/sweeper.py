"""Times the leaders of a range's searches at the sizes between them."""

import logging
import math
from collections.abc import Iterator, Sequence

from tuner.measure.live import LiveDevice
from tuner.measure.other_sizes import Tuned
from tuner.measure.race import race
from tuner.records.measurement import Failure
from tuner.records.reach import WRONG, Reach, reaches_of
from tuner.records.sweep import ATTRIBUTE, Leader, SizeRange, Sweep
from tuner.records.values import show_all
from tuner.run.job import Job
from tuner.run.other_sizes import conditions_of, live, note_reach
from tuner.search.sizes import due_at, next_size
from tuner.system.errors import MachineError, TunerError

log = logging.getLogger(__name__)

LEADERS_EACH = 3
MOST_SIZES = (72, 96, 112)
"""How many sizes may have been timed after each round. A whole program gets a quarter as many."""
_FAR_BEHIND = 1.5


class Sweeper:
    """One range on one device model. `top` is the job of its highest size, and `jobs` are by size."""

    def __init__(self, top: Job, sizes: SizeRange) -> None:
        self.top = top
        self.jobs: dict[int, Job] = {}
        under = conditions_of(top)
        stored = Sweep.of_study(top.record.attributes)
        self.sweep = Sweep(sizes, under, has_baseline=bool(top.subject.baseline))
        if stored and stored.range == sizes:
            self.sweep.rounds = stored.rounds
            if stored.under == under:
                self.sweep = stored
        self._tuned: dict[Leader, Tuned] = {}

    def save(self) -> None:
        self.top.record.note_if_new(ATTRIBUTE, self.sweep.to_json())

    def finish(self) -> None:
        self.sweep.is_finished = True
        self.save()

    def time_leaders(self, number: int, device: LiveDevice) -> None:
        """After the searches of that round. `device` is that of `top`, on a measurer."""
        sweep = self.sweep
        self._choose_leaders()
        if any(size not in self.jobs for size in sweep.searched):
            return  # A resumed run has yet to open the sizes of its later rounds.
        most = MOST_SIZES[number] // (4 if device.problem.has_own_process else 1)
        before = len(sweep.times_ms)
        for size in sweep.searched:
            sweep.times_ms.setdefault(size, {})
        while True:
            sizes = [size for size in sorted(sweep.times_ms) if due_at(sweep, size)]
            if not sizes and len(sweep.times_ms) < most:
                sizes = list(filter(None, [next_size(sweep)]))
            if not sizes:
                break
            sweep.is_finished = False
            for size in sizes:
                self._time_at(size, device)
        self.save()
        if len(sweep.times_ms) > before:
            title = sweep.range.title(self.top.subject.workload)
            log.info("%s: %d leaders timed at %d sizes", title, len(sweep.leaders), len(sweep.times_ms))

    def drop_those_without_data(self, sizes: list[int], device: LiveDevice) -> None:
        """A size at which nothing was timed may be one that the inputs or the reference refuse."""
        for size in [size for size in sizes if not self.sweep.best_ms(size)]:
            try:
                other = device.resized({self.sweep.range.variable: size}, None)
                other.measurer = device.measurer
                other.arguments.load(other)
            except MachineError:
                raise
            except TunerError:
                sizes.remove(size)

    def _choose_leaders(self) -> None:
        """One that has proved wrong since is dropped, with its times."""
        sweep = self.sweep
        seen: set[object] = set()
        self._tuned = {}
        for size, job in self.jobs.items():
            for leader, tuned in self._leaders_of(size, job):
                key = tuned.key if leader.grain else leader
                if key not in seen:
                    seen.add(key)
                    self._tuned[leader] = tuned
        sweep.leaders = [*self._tuned, *(c for c in sweep.leaders if c.size not in self.jobs)]
        for size, times in sweep.times_ms.items():
            sweep.times_ms[size] = {c: time for c, time in times.items() if c in sweep.leaders}

    def _leaders_of(self, size: int, job: Job) -> Iterator[tuple[Leader, Tuned]]:
        """The winner, and the fastest that have had a finalist's check and are right at other sizes."""
        if not job.winner:
            return
        reaches = reaches_of(job.record.attributes)
        free = {p for p, r in reaches.items() if r.is_vetted and self.sweep.range.variable in r.may_differ}
        ranked = sorted((m for m in job.current.values() if m.ok and m.params in free), key=lambda m: m.score)
        best = list(dict.fromkeys([job.winner.params, *(m.params for m in ranked)]))
        if live(job).arguments.has_only_timed_data:  # What failed the harder data may be wrong here too.
            best = [params for params in best if params in free or not reaches[params].reason]
        for params in best[:LEADERS_EACH]:
            tuned = Tuned.of(live(job), params)
            step = reaches[params].multiples.get(self.sweep.range.variable, 1)
            yield (
                Leader(size, params, math.lcm(self._grain(tuned, size), step) if params in free else 0),
                tuned,
            )

    def _grain(self, tuned: Tuned, size: int) -> int:
        def allows(other: int) -> bool:
            return other > 0 and tuned.reuse.allows({self.sweep.range.variable: other})

        tiles = [value for value in tuned.params.values() if type(value) is int and value > 0]
        grains = sorted(g for g in {*tiles, *(1 << power for power in range(20))} if size % g == 0)
        return next((grain for grain in grains if allows(size - grain) or allows(size + grain)), 0)

    def _time_at(self, size: int, device: LiveDevice) -> None:
        sweep = self.sweep
        sizes = {sweep.range.variable: size}
        due = due_at(sweep, size)
        times = sweep.times_ms.setdefault(size, {})
        earlier = {leader: time for leader, time in times.items() if time}
        times |= dict.fromkeys(due)
        due = [leader for leader in due if leader.size == size or self._tuned[leader].reuse.allows(sizes)]
        due = self._without_losers(due, size)
        if not due:
            return
        # Clocks drift, so the best so far runs again, and the new times are set in its scale.
        entrants = [*due, *sorted(earlier, key=earlier.__getitem__)[:1]]
        try:
            outcome = race(device, sizes, [self._tuned[leader] for leader in entrants], self.top.best_ms)
        except MachineError:
            raise
        except TunerError as error:
            log.info("%s is not timed: %s", show_all(sizes), error)
            return
        again_ms = outcome.times_ms.pop(len(due), None)
        scale = earlier[entrants[-1]] / again_ms if again_ms else 1.0
        times |= {due[place]: float(f"{scale * time:.5g}") for place, time in outcome.times_ms.items()}
        if outcome.other_ms:
            sweep.others_ms.setdefault(size, float(f"{scale * outcome.other_ms:.5g}"))
        for place, failure in outcome.failures.items():
            if failure.status in WRONG:
                self._confine(entrants[place], size, failure)

    def _without_losers(self, due: Sequence[Leader], size: int) -> list[Leader]:
        """Where the search has found one far behind, that time will do."""
        job = self.jobs.get(size)
        racing = []
        for leader in due:
            found = job and job.current.get(leader.params)
            if job and found and leader.size != size and found.cost > _FAR_BEHIND * job.best_ms:
                self.sweep.times_ms[size][leader] = found.time_ms
            else:
                racing.append(leader)
        return racing

    def _confine(self, leader: Leader, size: int, failure: Failure) -> None:
        """It is wrong there, so it now serves only the sizes that were searched."""
        reason = f"at {self.sweep.range.variable}={size}, {failure.reason}"
        log.warning("%s is wrong %s", show_all(leader.params), reason)
        for job in self.jobs.values():
            if leader.params in reaches_of(job.record.attributes):
                note_reach(job, [Reach(leader.params, (), reason)])
        self._choose_leaders()
