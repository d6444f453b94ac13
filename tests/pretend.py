"""Studies of GPU kernels with real cubins and made-up times, for exporting without a GPU."""

from contextlib import ExitStack
from datetime import datetime

from support import cli

from tuner.backends.registry import BACKENDS, problems_without_device
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.problem.spec.reuse import sizes_of
from tuner.problem.spec.snapshot import snapshot_of
from tuner.problem.subject import Subject
from tuner.records.hardware import typical_hardware
from tuner.records.measurement import Measurement
from tuner.records.reach import Reach, reach_to_json
from tuner.records.values import Configuration
from tuner.records.winner import Winner
from tuner.study.database import Database
from tuner.study.record import Record
from tuner.study.writer import Writer


def pretend_tuned(spec, winners, keeps=True):
    """Writes a confirmed study for each (arch, workload, params), with the real cubin."""
    database = Database("studies/tuner.db")
    with ExitStack() as stack:
        writer = stack.enter_context(Writer(database))
        for number, (arch, workload, params) in enumerate(winners):
            (problem,) = problems_without_device(spec, None, [workload], arch)
            kernel, params = problem.kernel, Configuration(problem.first | params)
            toolchain = BACKENDS[kernel.spec.kernel.language].find_toolchain("nvrtc")
            with BuildPool(toolchain, arch, Cache(), 1, lambda: None) as pool:
                build = pool.submit(problem.program(params)).result()
            subject = Subject(
                kernel.name,
                problem.workload,
                problem.space,
                typical_hardware(arch),
                toolchain.description,
                kernel.identity(),
                invocation={"spec": kernel.origin, "conf": None},
            )
            record = Record(database, writer, subject, f"study {number}", None, {})
            record.add(
                Measurement(params, "ok", 1.0, binary=problem.candidate(params, build).key),
                datetime.now(),
            )
            record.finish(Winner(params, 1.0, confirmed=True), "")
            sizes = sizes_of(kernel)
            checked = [reach_to_json(Reach(c, sizes)) for c in (params, problem.first)]
            record.note({"other_sizes": {"under": "", "checked": checked}})
            if keeps:
                record.keep("", snapshot_of(kernel), [build])
    for format in ("cpp", "python"):
        ran = cli("export", "--format", format, "-o", format)
        assert ran.status == 0, ran.err
