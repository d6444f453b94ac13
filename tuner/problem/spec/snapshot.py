"""A kernel with the text of its files, so that a study can export it after those have changed or gone.

A kernel that is read back is only looked at. Nothing of it is preprocessed, built or run.
"""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.problem.language import Language, Source
from tuner.problem.spec.document import Document, Key, validate
from tuner.problem.spec.kernel import Kernel
from tuner.system import shipped
from tuner.system.files import read_text


def snapshot_of(kernel: Kernel) -> str | None:
    """JSON. None for a whole program, whose files an export never needs."""
    if kernel.command:
        return None
    folder = kernel.document.folder
    sources: dict[str, dict[str, str]] = {}
    for variant in kernel.variants:
        source = variant.source
        texts = {os.path.relpath(path, source.path.parent): data for path, data in source.files.items()}
        if kernel.language.is_function:  # Its export holds no code, and its project may be large.
            texts = {}
        texts[Path(variant.section.source).name] = source.files[source.path]
        of_name = sources.setdefault(variant.section.source, {})
        of_name |= {name: data.decode("latin-1") for name, data in texts.items()}
    snapshot = {
        "origin": kernel.origin if kernel.document.root else str(folder / "spec"),
        "spec": kernel.document.data,
        "conf": kernel.conf and {"path": str(kernel.conf.resolve()), "text": read_text(kernel.conf, 1)},
        "sources": sources,
        "identity": kernel.identity(),
    }
    return json.dumps(snapshot)


@dataclass(frozen=True, kw_only=True)
class _SnapshotDocument(Document):
    """A spec whose files are in memory."""

    sources: Mapping[str, Mapping[str, str]]
    is_on_disk = False

    def file(self, name: str, *keys: Key) -> Path:
        return self.folder / name

    def include_folders(self, names: Sequence[str], *keys: Key) -> list[Path]:
        return []

    def source(
        self, language: Language, name: str, include: Sequence[Path], flags: Sequence[str], *keys: Key
    ) -> Source:
        path = self.file(name)
        files = {path.parent / other: text.encode("latin-1") for other, text in self.sources[name].items()}
        return language.source_from(path, files)


class SnapshotKernel(Kernel):
    """A kernel as a study has kept it. Its `origin` and its `conf` are where those lay."""

    def __init__(self, snapshot: Mapping[str, Any], languages: Mapping[str, Language]) -> None:
        path = shipped.built_in_kernels().get(snapshot["origin"]) or Path(snapshot["origin"])
        document = _SnapshotDocument(str(path), path.parent, sources=snapshot["sources"])
        spec = validate(snapshot["spec"], document)
        if spec.command:
            raise ValueError("a whole program has no snapshot")
        conf = None
        with tempfile.TemporaryDirectory() as folder:
            if snapshot["conf"]:
                conf = Path(folder, "kept.conf")
                conf.write_text(snapshot["conf"]["text"], "utf-8")
            super().__init__(spec, document, languages, conf)
        self.conf = conf and Path(snapshot["conf"]["path"])
        self._identity = dict(snapshot["identity"])
