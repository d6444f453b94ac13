"""Builds on disk, a file each, shared by every run. Deleting the folder is always safe."""

import json
import math
import os
import re
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from tuner.records.build import Build
from tuner.records.build_codec import build_from_json, build_to_json
from tuner.system.digest import digest
from tuner.system.errors import InputError

LIMIT_VARIABLE = "TUNER_CACHE_MB"
DEFAULT_LIMIT_MB = 2000
_SLACK = 0.1
"""The share of the limit that pruning frees, and so how much is written before the folder is read again."""
_ABANDONED_AFTER_S = 3600
_NAME = re.compile(r"[0-9a-f]{32}(\.\w+\.part)?")


@dataclass(frozen=True, order=True)
class CacheEntry:
    """A file of the cache."""

    used_at: float
    nbytes: int
    path: str


class Cache:
    """A folder of builds, kept below a size."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or Path(os.environ.get("TUNER_CACHE_DIR") or user_cache_path("tuner"))
        self.limit_bytes = _limit_bytes()
        self._room_bytes = 0.0
        self._pruning = threading.Lock()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(error) from error

    def get(self, key: str) -> Build | None:
        """A damaged entry is a miss."""
        try:
            checksum, _, entry = (self.folder / key).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != digest(entry).encode():
            return None
        with suppress(OSError):  # Pruning goes by the last use.
            os.utime(self.folder / key)
        header, _, image = entry.partition(b"\n")
        return build_from_json(json.loads(header), image)

    def put(self, key: str, build: Build) -> None:
        entry = json.dumps(build_to_json(build)).encode() + b"\n" + build.image
        entry = digest(entry).encode() + b"\n" + entry
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._write(key, entry)
            self._make_room(len(entry))
        except FileNotFoundError:
            return  # The folder is being deleted.
        except OSError as error:
            raise self._unusable(error) from error

    def entries(self) -> list[CacheEntry]:
        """The least recently used comes first. The folder may hold other files, which are left alone."""
        found = []
        with suppress(FileNotFoundError, PermissionError), os.scandir(self.folder) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    if _NAME.fullmatch(file.name) and file.is_file():
                        found.append(CacheEntry(file.stat().st_mtime, file.stat().st_size, file.path))
        return sorted(found)

    def prune(self, to_bytes: float) -> None:
        entries = self.entries()
        total = sum(entry.nbytes for entry in entries)
        for entry in entries:
            with suppress(OSError):  # Another run was quicker, or it is another user's.
                if total > to_bytes and _is_disposable(entry):
                    Path(entry.path).unlink()
                    total -= entry.nbytes

    def _write(self, key: str, entry: bytes) -> None:
        handle, part = tempfile.mkstemp(dir=self.folder, prefix=f"{key}.", suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(entry)
            Path(part).replace(self.folder / key)
        except OSError:
            Path(part).unlink(missing_ok=True)
            raise

    def _make_room(self, written_bytes: int) -> None:
        with self._pruning:
            self._room_bytes -= written_bytes
            is_due = self._room_bytes < 0
            if is_due:
                self._room_bytes = _SLACK * self.limit_bytes
        if is_due:
            self.prune((1 - _SLACK) * self.limit_bytes)

    def _unusable(self, error: OSError) -> InputError:
        return InputError(
            f"cannot write the cache in {self.folder}: {error.strerror}; choose another --cache-dir"
        )


def _is_disposable(entry: CacheEntry) -> bool:
    if entry.path.endswith(".part"):
        return entry.used_at < time.time() - _ABANDONED_AFTER_S
    with Path(entry.path).open("rb") as file:
        return bool(re.match(rb'[0-9a-f]{32}\n\{"', file.read(35)))


def _limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_MB)
    with suppress(ValueError):
        nbytes = float(text) * 1e6
        if 0 <= nbytes < math.inf:
            return round(nbytes)
    raise InputError(f"{LIMIT_VARIABLE} takes a number of megabytes, such as 500, not {text!r:.40}")
