"""The folder of an export: what an earlier export left there, and what the user has done to it since."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tuner.export.manifest import NAME, read_manifest, sha256
from tuner.records.values import show_all
from tuner.system.errors import InputError
from tuner.system.replacing import replace_files

log = logging.getLogger(__name__)


class ExportFolder:
    """A folder that is about to get an export of `kernel`. It may hold other formats, or other kernels."""

    def __init__(self, path: Path, kernel: str) -> None:
        self._path = path
        self._own: dict[str, str] = {}
        self.formats: list[str] = []
        """Those of this kernel that are still there."""
        self.workloads: list[str] = []
        """Those that its manifest has of this kernel."""
        self._other_files: dict[str, str] = {}
        """The digests of the files of other kernels' exports."""
        self._other_formats: dict[str, dict[str, list[str]]] = {}
        """The names of those files, by kernel and format."""
        if not (path / NAME).exists():
            return
        earlier = read_manifest(path)
        if earlier.kernel == kernel:
            self.workloads = list(dict.fromkeys(show_all(entry.workload) for entry in earlier.entries))
        self._other_files = earlier.other_files | earlier.files
        self._other_formats = earlier.other_formats | {
            earlier.kernel: earlier.formats or {earlier.format: [*earlier.files]}
        }
        for format, names in self._other_formats.pop(kernel, {}).items():
            self._own |= {name: self._other_files.pop(name) for name in names if name in self._other_files}
            if any((path / name).exists() for name in names if name != "pyproject.toml"):
                self.formats.append(format)

    def of_other_kernels(self, replaced: Collection[str]) -> dict[str, Any]:
        """The part of the manifest by which their next exports find their files."""
        return {
            "other_files": {name: held for name, held in self._other_files.items() if name not in replaced},
            "other_formats": {
                kernel: {format: [n for n in names if n not in replaced] for format, names in formats.items()}
                for kernel, formats in self._other_formats.items()
            },
        }

    def write(self, files: Mapping[str, bytes]) -> None:
        """Replaces what an export wrote, but never an edit or a file that is someone else's."""
        try:
            changed = {name: data for name, data in files.items() if self._may_replace(name, data)}
            outdated = [name for name in self._own if name not in files and self._is_as_written(name)]
            replace_files(self._path, changed, outdated)
        except OSError as error:
            raise InputError(
                f"cannot write the export to {self._path}: {error.strerror}; it is unchanged"
            ) from error

    def _may_replace(self, name: str, data: bytes) -> bool:
        path = self._path / name
        if name == NAME or not path.exists() or self._is_as_written(name) or path.read_bytes() == data:
            return True
        written = self._digest_of(name)
        if written is None:
            raise InputError(f"{path} exists and is not from the last export; choose another -o")
        if written != sha256(data):
            raise InputError(
                f"{path} has been edited, and this export would change it; move it away, or choose another -o"
            )
        log.warning("%s has been edited, and is kept; delete it to get the export's own", path)
        return False

    def _digest_of(self, name: str) -> str | None:
        return self._own.get(name) or self._other_files.get(name)

    def _is_as_written(self, name: str) -> bool:
        """A manifest may name any path, so only one within the folder counts. Git may change line ends."""
        path = self._path / name
        if not (path.is_file() and path.resolve().is_relative_to(self._path.resolve())):
            return False
        data = path.read_bytes()
        return self._digest_of(name) in (sha256(data), sha256(data.replace(b"\r\n", b"\n")))
