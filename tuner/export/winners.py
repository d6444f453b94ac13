"""`export --format winners`: the drop-in's winners, of all kernels, in one file."""

from collections.abc import Sequence
from pathlib import Path

from tuner.records.winners_file import NAME, StoredWinner, read_winners, to_text
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, TunerError
from tuner.system.replacing import replace_files

FORMAT = "winners"


def export_winners(studies: Sequence[StoredStudy], output: Path) -> tuple[Path, list[StoredWinner]]:
    """`output` is the file if it ends in .json, and else its folder. Of equal keys, the newest comes last.

    The file's earlier entries stay: a program that was given them has not tuned those keys again.
    """
    winners = [winner for study in studies if (winner := StoredWinner.of_study(study.attributes))]
    if not winners:
        raise TunerError("there is no winner of `tuner script` or `tuner.autotune` to export")
    path = output if output.suffix.lower() == ".json" else output / NAME
    if path.exists():
        try:
            winners = [*read_winners(path), *winners]
        except InputError as error:
            raise InputError(f"{error}. It is not overwritten; choose another -o") from error
    winners = list({winner.place: winner for winner in winners}.values())
    try:
        replace_files(path.parent, {path.name: to_text(winners).encode()})
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return path, winners
