"""The folder of an export: what an earlier export left there, and what the user has done to it since."""

import logging
from collections.abc import Mapping
from pathlib import Path

from tuner.export.manifest import NAME, read_manifest, sha256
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
        self.other_files: dict[str, str] = {}
        """The digests of the files of other kernels' exports."""
        if not (path / NAME).exists():
            return
        earlier = read_manifest(path)
        self.other_files = earlier.other_files
        if earlier.kernel != kernel:
            self.other_files |= earlier.files
            return
        self._own = earlier.files
        for format, names in (earlier.formats or {earlier.format: [*earlier.files]}).items():
            if any((path / name).exists() for name in names):
                self.formats.append(format)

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
        return self._own.get(name) or self.other_files.get(name)

    def _is_as_written(self, name: str) -> bool:
        """A manifest may name any path, so only one within the folder counts. Git may change line ends."""
        path = self._path / name
        if not (path.is_file() and path.resolve().is_relative_to(self._path.resolve())):
            return False
        data = path.read_bytes()
        return self._digest_of(name) in (sha256(data), sha256(data.replace(b"\r\n", b"\n")))
