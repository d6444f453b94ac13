"""Which of a database's studies an export is made from."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from tuner.problem.spec.kernel import Kernel
from tuner.run.latest import architecture_of, l2_of_study, newest_of_each, objective_of_study, of_one_version
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, TunerError

log = logging.getLogger(__name__)


def studies_of(studies: Sequence[StoredStudy], kernel: Kernel | None) -> list[StoredStudy]:
    """Those of one kernel."""
    names = sorted({study.attributes["kernel"] for study in studies})
    if not kernel and len(names) > 1:
        raise InputError(
            f"the database has the kernels {', '.join(names)}; name a spec, or choose with --study"
        )
    own = [study for study in studies if not kernel or study.attributes["kernel"] == kernel.name]
    if not own:
        raise TunerError(f"there is no study{f' of {kernel.name}' if kernel else ''} to export")
    return own


def tuned_for(studies: Sequence[StoredStudy], objective: str | None, l2: str | None) -> list[StoredStudy]:
    """Those of one objective: by default time, or else the last run's. With `l2`, only those timed so."""
    objectives = list(dict.fromkeys(map(objective_of_study, reversed(studies))))
    if objective and objective not in objectives:
        raise InputError(f"--objective {objective}: the studies were tuned for {' and '.join(objectives)}")
    chosen = objective or ("time" if "time" in objectives else objectives[0])
    if not objective and len(objectives) > 1:
        log.warning(
            "exporting the winners by %s; --objective chooses among %s", chosen, ", ".join(objectives)
        )
    studies = [study for study in studies if objective_of_study(study) == chosen]
    modes = sorted(set(map(l2_of_study, studies)))
    if l2 and l2 not in modes:
        raise InputError(f"--l2 {l2}: the studies were timed with --l2 {' and '.join(modes)}")
    return [study for study in studies if l2 in (None, l2_of_study(study))]


def studies_to_export(own: Sequence[StoredStudy], identity: Mapping[str, str]) -> list[StoredStudy]:
    """Of one version of a kernel, by default the newest, the newest of each architecture and workload.

    Those of the main `--l2` prevail, and come last.
    """
    alike = of_one_version(own, identity)
    mode = _main_l2(alike)
    ranked = sorted(alike, key=lambda study: l2_of_study(study) == mode)
    kept = {study.name for study in newest_of_each(ranked, architecture_of)}
    for study in own:
        if study.name not in kept and l2_of_study(study) == mode:
            log.warning(
                "%s is left out: a newer, fuller or measured study, or another source, takes its place",
                study.name,
            )
    return [study for study in ranked if study.name in kept]


def _main_l2(studies: Sequence[StoredStudy]) -> str:
    """That of the last run, unless it was a short try: another then has over twice its trials."""
    last = l2_of_study(studies[-1])
    if all(l2_of_study(study) == last for study in studies):
        return last
    trials: Counter[str] = Counter()
    for study in studies:
        trials[l2_of_study(study)] += study.database.count_trials(study.name)
    ((fullest, most),) = trials.most_common(1)
    mode = fullest if most > 2 * trials[last] else last
    log.warning("preferring the studies with --l2 %s; --l2 chooses among %s", mode, ", ".join(trials))
    return mode
