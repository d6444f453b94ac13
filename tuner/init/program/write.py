"""The starting spec of a whole program."""

import os
import re
import shlex
from pathlib import Path

from tuner.init.draft import Draft
from tuner.init.program.observe import Observation
from tuner.init.program.proposals import propose
from tuner.system.errors import InputError, TunerError

_FOR_A_SHELL = re.compile(r"[|&;<>$`*?~()\n]|^\s*(?:\w+=|cd\s|source\s|\.\s)")


def words_of(line: str, flag: str) -> list[str]:
    """A line that needs a shell gets one."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"{flag}: {str(error).lower()}") from None
    if not words:
        raise InputError(f"{flag} needs a command, such as {'make' if flag == '--build' else './solver'}")
    return ["bash", "-c", line] if _FOR_A_SHELL.search(line) else words


def program_spec(spec: Path, build: list[str], run: list[str], observed: Observation) -> Draft:
    proposals, notes = propose(observed.files, observed.time_ns)
    if not proposals:
        raise TunerError(
            "\n".join(["no #define, const or constexpr sets how the heavy kernels run", *notes])
            + "\nGive a block or tile size a name, such as `constexpr int BLOCK = 256;`, and run this again"
        )
    files = list(dict.fromkeys(path.resolve() for proposal in proposals for path in proposal.files))
    root = Path(os.path.commonpath([observed.root, *files]))
    draft = Draft()
    draft.lines.append("# Written by `tuner init` from one run of the program.")
    draft.comment("The constants that its heavy kernels depend on. One that changes the results is dropped.")
    draft.section("parameters")
    for proposal in proposals:
        draft.add(proposal.name, proposal.values, depth=1)
    draft.lines.append("")
    draft.section("command")
    if build:
        draft.add("build", _as_text(build), depth=1)
    draft.add("run", _as_text(run), depth=1)
    draft.add("constants", [os.path.relpath(path, spec.parent) for path in files], depth=1)
    if root != spec.parent:
        draft.add("root", os.path.relpath(root, spec.parent), depth=1)
    draft.lines.append("  # A regular expression: the GPU time of the kernels that it finds counts.")
    draft.add("kernels", ".*", depth=1)
    draft.lines.append(
        "  # Needed where results vary by run or are not copied back, if the exit status shows a wrong one:"
    )
    draft.lines.append("  # checks_itself: true")
    if not observed.copied_bytes:
        notes.append("the program copies nothing back from the GPU, so it needs `checks_itself: true`")
    for note in notes:
        draft.note(note)
    return draft


def _as_text(words: list[str]) -> list[str]:
    """In a spec, `{NAME}` would stand for a parameter."""
    return [re.sub(r"(?<!\$)\{[A-Za-z_][\w.]*\}", r"{\g<0>}", word) for word in words]
