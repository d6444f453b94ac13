from pathlib import Path
from typing import Annotated

from typer import Option

from tuner.cli import flags
from tuner.cli.console import print_json
from tuner.system.errors import InputError
from tuner.system.replacing import replace_files

_TITLE = b"<title>Tuning report</title>"


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    storage: flags.Storage = flags.STORAGE,
    study: flags.Study = None,
    logs: Annotated[
        bool, Option("--logs", help="Include what failed programs printed, which may hold secrets.")
    ] = False,
    json: flags.Json = False,
) -> None:
    """Write the verdict and the charts of each study into one HTML file that opens offline."""
    from tuner.report.page import render
    from tuner.study.stored import select_studies

    if not (studies := select_studies(storage, study)):
        raise InputError("the database has no studies of the tuner; run `tuner optimize` first")
    _save(output, render(studies, logs))
    if json:
        print_json({"output": str(output), "studies": [stored.name for stored in studies]})
    else:
        print(output)


def _save(path: Path, page: str) -> None:
    """It replaces only a report, and only by a whole one."""
    data = page.encode(errors="replace")
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_bytes(data)
            return
        if path.exists():
            with path.open("rb") as existing:
                head = existing.read(1024)
            if head and not (head.startswith(b"<!doctype html>") and _TITLE in head):
                raise InputError(
                    f"-o {path}: this file exists and is no report; name one such as report.html"
                )
        target = path.resolve()
        replace_files(target.parent, {target.name: data})
    except OSError as error:
        raise InputError(f"-o {path}: cannot be written: {error.strerror}") from error
