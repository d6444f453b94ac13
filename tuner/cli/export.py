from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tuner.cli import flags
from tuner.cli.console import print_json, print_table
from tuner.records.values import show_all
from tuner.report.numbers import show_time

if TYPE_CHECKING:
    from tuner.study.stored import StoredStudy


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    kernel: Annotated[str | None, Argument(help="The spec; by default the one that was tuned.")] = None,
    format: Annotated[
        str,
        Option(
            metavar="json|csv|cpp|python|vllm|patch|winners", help="A table, code with cubins, or a diff."
        ),
    ] = "json",
    max_variants: Annotated[
        int | None, Option(metavar="K", min=1, help="Use only the K configurations that lose least.")
    ] = None,
    objective: Annotated[
        str | None,
        Option(metavar="time|energy|edp", help="Which winners, where there are several; by default time's."),
    ] = None,
    l2: Annotated[
        str | None, Option(metavar="warm|cold|rotate", help="Use only the studies that were timed so.")
    ] = None,
    conf: flags.Conf = None,
    storage: flags.Storage = flags.STORAGE,
    study: flags.Study = None,
    cache_dir: flags.CacheDir = None,
    json: flags.Json = False,
) -> None:
    """Write the confirmed winners as a table, C++, a Python package, a patch, or a file for the drop-in."""
    from tuner.backends.registry import load_kernel
    from tuner.export.manifest import written
    from tuner.export.versions import kept_for
    from tuner.export.write import export
    from tuner.study.stored import select_studies
    from tuner.system.errors import InputError

    studies = select_studies(storage, study)
    if format.lower() == "winners":
        if kernel or max_variants or conf or objective or l2:
            raise InputError(
                "--format winners takes no spec and no choice but --study, which chooses kernels"
            )
        _export_winners(studies, output, json)
        return
    try:
        loaded = load_kernel(kernel, conf) if kernel else None
    except InputError:
        studies = kept_for(studies, Path(kernel or ""))
        if not studies:
            raise
        loaded = None
    manifest = export(
        studies,
        loaded,
        format.lower(),
        output,
        max_variants,
        cache_dir,
        objective and objective.lower(),
        l2 and l2.lower(),
    )
    if json:
        print_json(manifest)
        return
    entries = manifest["entries"]
    rows = [
        [
            e["device"]["name"],
            _served_by(e),
            show_time(e["time_ms"]),
            f"{e['loss']:.1%}",
            show_all(e["params"]),
        ]
        for e in entries
    ]
    print_table(["device", "workload", "time", "loss", "configuration"], rows)
    count = len({show_all(entry["params"]) for entry in entries})
    print(f"\nConfigurations: {count}. Loss in the weighted geometric mean: {manifest['loss']:.1%}.")
    if manifest["objective"] != "time":
        print(f"The winners and the losses are by {manifest['objective']}.")
    print(written(output, manifest))


def _served_by(entry: Mapping[str, Any]) -> str:
    workload = entry["workload"]
    interval = entry["interval"]
    if interval:
        workload = workload | {interval["variable"]: f"{interval['from']}..{interval['to']}"}
    return f"other sizes than {show_all(workload)}" if entry["fallback"] else show_all(workload)


def _export_winners(studies: "Sequence[StoredStudy]", output: Path, as_json: bool) -> None:
    from tuner.export.winners import export_winners

    path, winners = export_winners(studies, output)
    kernels = Counter(winner.kernel for winner in winners)
    if as_json:
        print_json({"file": str(path), "winners": kernels})
    else:
        print_table(["kernel", "winners"], sorted(kernels.items()))
        print(f"\nWrote {path}")
