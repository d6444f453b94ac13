"""Measures the root conf on this GPU and writes the recording that machines without a driver replay.

    python -m benchmarks.record [FOLDER]

Run it again whenever the matmul's source, spec or reference changes. Until then, a replay says that its
times are of an earlier build.
`benchmarks.matmul_layer --ship` writes that of the wide space, and `benchmarks.built_in` the other kernels'.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tuner
from tuner.backends.registry import load_kernel
from tuner.problem.spec.kernel import Kernel
from tuner.records.measurement import Measurement
from tuner.records.values import names_in
from tuner.replay.device import RECORDING_FORMAT
from tuner.replay.recordings import with_workload
from tuner.replay.table import write_csv
from tuner.run.results import StudyResult
from tuner.system import shipped


def write_rows(path: Path, rows: Sequence[Measurement]) -> None:
    path.write_text(write_csv(rows, names_in(row.params for row in rows), replayed=False, resources=True))


def write_recording(kernel: Kernel, studies: Sequence[StudyResult], folder: Path) -> None:
    about, workloads = studies[0].attributes, [study.workload for study in studies]
    several = len(studies) > 1
    words = [kernel.name, about["device"]["name"].split()[1]]
    stem = "_".join(words if several else [*words, "x".join(map(str, workloads[0].values()))])
    rows = [
        replace(
            with_workload(m, study.workload if several else {}), time_ms=m.time_ms and round(m.time_ms, 6)
        )
        for study in studies
        for m in sorted(study.measurements, key=lambda m: [*m.params.items()])
    ]
    write_rows(folder / f"{stem}.csv", rows)
    provenance = {
        "format": RECORDING_FORMAT,
        "kernel": about["kernel"],
        **({"workloads": workloads} if several else {"workload": workloads[0]}),
        "device": about["device"],
        "toolchain": about["toolchain"],
        "timing": about["fingerprint"]["timing"],
        "identity": kernel.identity(),
    }
    (folder / f"{stem}.json").write_text(json.dumps(provenance, indent=2) + "\n")


def main(folder: Path) -> None:
    conf = shipped.ROOT / "autotuner_search_space.conf"
    with tempfile.TemporaryDirectory() as scratch:
        # A fixed number of samples, so that slow configurations are timed as well as fast ones.
        studies = tuner.optimize(conf=conf, sampler="grid", iters=20, storage=f"{scratch}/tuner.db").results
    write_recording(load_kernel("matmul", conf), studies, folder)
    print(studies[0].counts)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else shipped.RECORDINGS)
