"""The errors that end a run. A configuration that fails is a result, and none of these."""

from collections.abc import Iterable
from difflib import get_close_matches


class TunerError(Exception):
    """Says what is wrong, where, and what to do."""

    exit_status = 1


class InputError(TunerError):
    """A file, a flag or an argument is wrong."""

    exit_status = 2


class MachineError(TunerError):
    """This machine lacks something: a driver, a GPU, a compiler or a package."""

    exit_status = 3


class OutOfGpuMemory(MachineError):
    """The GPU has no room for what the tuner needs beside the kernel's own arrays."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, else all of them."""
    spellings = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), spellings, n=1)
    if close:
        return f"; did you mean '{spellings[close[0]]}'?"
    return f"; known: {', '.join(list(spellings.values())[:20])}" if spellings else ""
