"""What a study keeps for its export: a snapshot of its kernel, and its finalists' builds.

Each is JSON, compressed with xz, in base 64, in one of Optuna's system attributes of the study.
"""

import base64
import json
import lzma
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from tuner.build.joining import joined
from tuner.records.build import Build
from tuner.records.build_codec import build_from_json, build_to_json
from tuner.study import rows
from tuner.study.stored import StoredStudy, reading

KERNEL = "tuner:kernel"
BUILDS = "tuner:builds"
_LIMIT_BYTES = 1 << 29


def keep(connection: Connection, study: str, snapshot: str, builds: Sequence[Build]) -> None:
    parts = [list(map(_part_to_json, build.parts or [build])) for build in builds]
    attributes = {KERNEL: _packed(snapshot), BUILDS: _packed(json.dumps(parts))}
    rows.set_attributes(connection, study, attributes, "study_system_attributes")


def as_stored(study: StoredStudy) -> dict[str, Any]:
    """For copying to another study."""
    return study.database.system_attributes(study.name, [KERNEL, BUILDS])


def kept_snapshot(study: StoredStudy) -> Mapping[str, Any] | None:
    return _unpacked(study, KERNEL)


def kept_builds(study: StoredStudy) -> list[Build]:
    with reading(study.database, study.name, BUILDS):
        builds = [list(map(_part_from_json, parts)) for parts in _unpacked(study, BUILDS) or ()]
        return [parts[0] if len(parts) == 1 else joined(parts) for parts in builds]


def _part_to_json(build: Build) -> dict[str, Any]:
    # Latin-1 keeps what cubins have in common in a form that xz finds.
    return build_to_json(build) | {"log": "", "image": build.image.decode("latin-1")}


def _part_from_json(stored: Mapping[str, Any]) -> Build:
    return build_from_json(stored, stored["image"].encode("latin-1"))


@lru_cache(4)  # The studies of one run share their snapshot.
def _packed(text: str) -> str:
    return base64.b64encode(lzma.compress(text.encode(), preset=1)).decode()


def _unpacked(study: StoredStudy, key: str) -> Any:
    text = study.database.system_attributes(study.name, [key]).get(key)
    if text is None:
        return None
    try:
        return json.loads(lzma.LZMADecompressor().decompress(base64.b64decode(text), _LIMIT_BYTES))
    except (lzma.LZMAError, ValueError, TypeError, RecursionError) as error:
        raise study.database.damaged(study.name, key) from error
