import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.cli.console import print_table
from tuner.report.numbers import show_time
from tuner.system.errors import InputError

_KERNELS_LISTED = 12


def command(
    source: Annotated[
        Path | None, Argument(help="A .cu or .cpp file, or a .json file in the T1 format.")
    ] = None,
    build: Annotated[
        str | None, Option(metavar="COMMAND", help="In place of a file: what builds your program.")
    ] = None,
    run: Annotated[str | None, Option(metavar="COMMAND", help="What runs it, on the GPU.")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="By default the source's or the program's name with .yaml."),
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
    """Write a starting spec for a whole program, for a kernel, or from a T1 file of Kernel Tuner or KTT."""
    if source and build is None and run is None:
        _from_file(source, output, name, include or [], flag or [])
    elif run is not None and not (source or name or include or flag):
        _from_program(build, run, output)
    else:
        raise InputError(
            "give a file, as in `tuner init kernel.cu`, or else only a program's commands, as in "
            '`tuner init --build "make" --run "./solver 4096"`'
        )


def _from_program(build_line: str | None, run_line: str, output: Path | None) -> None:
    import yaml

    from tuner.init.program.observe import observe
    from tuner.init.program.write import program_spec, words_of
    from tuner.problem.spec.command import program_name

    build = [] if build_line is None else words_of(build_line, "--build")
    run = words_of(run_line, "--run")
    output = output or Path(f"{program_name(run)}.yaml")
    _require_new(output)
    if output.resolve().parent != Path.cwd().resolve():
        raise InputError(f"-o {output}: the commands start in the spec's folder, so give a name in this one")
    observed = observe(output.resolve(), build, run)
    total_ns = observed.time_ns.total()
    rows = [
        [f"{time / total_ns:.1%}", show_time(time / 1e6), observed.launches[kernel], f"{kernel:.100}"]
        for kernel, time in observed.time_ns.most_common(_KERNELS_LISTED)
    ]
    print_table(["share", "GPU time", "launches", "kernel"], rows)
    draft = program_spec(output.resolve(), build, run, observed)
    _create({output: draft.text().encode()})
    print(f"\nWrote {output}, which tunes {', '.join(yaml.safe_load(draft.text())['parameters'])}.")
    for note in draft.notes:
        print(f"note: {note}")
    print(f"Then run: tuner optimize {output} --export tuned --export-format patch")


def _from_file(
    source: Path, output: Path | None, name: str | None, include: list[Path], flags: list[str]
) -> None:
    from tuner.backends.registry import problems_without_device
    from tuner.init.starter.write import starting_spec
    from tuner.init.t1.convert import converted_spec
    from tuner.problem.spec.definitions import code_of
    from tuner.problem.spec.lookup import PYTHON_NEEDS_A_SPEC

    if source.suffix == ".py":
        raise InputError(f"{source}: `init` reads only C++; {PYTHON_NEEDS_A_SPEC}")
    output = output or source.with_suffix(".yaml")
    _require_new(output)
    for folder in include:
        if not folder.is_dir():
            raise InputError(f"--include {folder}: no such folder")
    draft_of = converted_spec if source.suffix.lower() == ".json" else starting_spec
    draft = draft_of(source, name, output, include, flags)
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
    if re.search(r"\bint\s+main\s*\(", code_of(source.read_bytes())):
        print('It has a main(), so you can also tune it with no guesses: tuner init --build "…" --run "…"')


def _require_new(output: Path) -> None:
    if output.exists():
        raise InputError(f"cannot write {output}: File exists; choose another name with -o")


def _create(files: dict[Path, bytes]) -> None:
    """Replaces no file. One that is there already must be the same."""
    for path, data in files.items():
        try:
            if not (path.is_file() and path.read_bytes() == data):
                with path.open("xb") as file:
                    file.write(data)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; choose another name with -o") from error
