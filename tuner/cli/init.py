from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.system.errors import InputError


def command(
    source: Annotated[Path, Argument(help="A .cu or .cpp file, or a .json file in the T1 format.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default the source's name with .yaml.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", "--kernel", help="Which kernel, if the file has several.")
    ] = None,
    include: Annotated[
        list[Path] | None,
        Option("--include", "-I", metavar="FOLDER", help="A folder of headers. Repeatable."),
    ] = None,
    flag: Annotated[
        list[str] | None,
        Option(metavar="FLAG", help="A compiler flag, such as --flag=-DREAL=double. Repeatable."),
    ] = None,
) -> None:
    """Write a commented starting spec for a kernel, or from a T1 file of Kernel Tuner or KTT."""
    from tuner.backends.registry import problems_without_device
    from tuner.init.starter.write import starting_spec
    from tuner.init.t1.convert import converted_spec
    from tuner.problem.spec.lookup import PYTHON_NEEDS_A_SPEC

    if source.suffix == ".py":
        raise InputError(f"{source}: `init` reads only C++; {PYTHON_NEEDS_A_SPEC}")
    output = output or source.with_suffix(".yaml")
    if output.exists():
        raise InputError(f"cannot write {output}: File exists; choose another name with -o")
    for folder in include or []:
        if not folder.is_dir():
            raise InputError(f"--include {folder}: no such folder")
    draft_of = converted_spec if source.suffix.lower() == ".json" else starting_spec
    draft = draft_of(source, name, output, include or [], flag or [])
    files = {output.with_name(name): data for name, data in draft.files.items()}
    _create(files | {output: draft.text().encode()})
    print(f"Wrote {', '.join(map(str, [output, *files]))}.")
    if draft.guesses:
        print("These are guesses, and marked CHECK:")
    for line, doubt in draft.guesses:
        print(f"  line {line}: {doubt}")
    for note in draft.notes:
        print(f"note: {note}")
    try:
        problems_without_device(output, None, [], "sm_90")
    except InputError as error:
        print(f"It needs a correction first: {error}")
    print(f"Then run: tuner optimize {output}")


def _create(files: dict[Path, bytes]) -> None:
    """Replaces no file. One that is there already must be the same."""
    for path, data in files.items():
        try:
            if not (path.is_file() and path.read_bytes() == data):
                with path.open("xb") as file:
                    file.write(data)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; choose another name with -o") from error
