"""Changes several files of a folder together, or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path


def replace_files(folder: Path, files: Mapping[str, bytes], removed: Iterable[str] = ()) -> None:
    """Other files stay, so the folder cannot be swapped as a whole. After any exception it is as it was.

    Everything is written aside first. Only renames follow, in the order of `files`, and they can be undone.
    """
    with ExitStack() as undo:
        _make_folder(folder, undo)
        aside = Path(tempfile.mkdtemp(prefix=".tuner-", dir=folder))
        undo.callback(shutil.rmtree, aside, ignore_errors=True)
        for number, data in enumerate(files.values()):
            (aside / f"new{number}").write_bytes(data)
        for number, name in enumerate([*files, *removed]):
            path, old, new = folder / name, aside / f"old{number}", aside / f"new{number}"
            _make_folder(path.parent, undo)
            if path.is_file():
                if name in files:
                    shutil.copymode(path, new)
                undo.callback(_put_back, old, path)
                path.replace(old)
            elif not path.exists():
                undo.callback(path.unlink, missing_ok=True)
            if name in files:
                new.replace(path)
        undo.pop_all()
    shutil.rmtree(aside, ignore_errors=True)


def _put_back(old: Path, path: Path) -> None:
    with suppress(FileNotFoundError):  # It had not been moved yet.
        old.replace(path)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
