"""Where the built-in kernels, their conf and their recordings lie."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

# A wheel holds them inside the package, a checkout beside it.
ROOT = _PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent
RECORDINGS = ROOT / "studies" / "recordings"

_unpacked: list[Path] = []


def built_in_kernels() -> dict[str, Path]:
    return _specs_in(ROOT / "kernels")


def earlier_specs(name: str) -> Iterator[tuple[str, Path]]:
    """Each release that had another version of this kernel, and its spec, unpacked until the process ends."""
    for archive in sorted((ROOT / "kernels" / "earlier").glob("*.zip")):
        _unpacked.append(folder := Path(tempfile.mkdtemp(prefix="tuner-")).resolve())
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        shutil.unpack_archive(archive, folder)
        if spec := _specs_in(folder).get(name):
            yield archive.stem, spec


def name_of(spec: Path) -> str | None:
    """Of a built-in kernel's spec, today's or an earlier one."""
    specs = (item for folder in (ROOT / "kernels", *_unpacked) for item in _specs_in(folder).items())
    return next((name for name, known in specs if known == spec), None)


def _specs_in(folder: Path) -> dict[str, Path]:
    """By name: `stencil/spec.yaml` is `stencil`, and `stencil/spec_host.yaml` is `stencil_host`."""
    specs = sorted(folder.glob("*/spec*.yaml"))
    return {spec.parent.name + spec.stem.removeprefix("spec"): spec for spec in specs}


def summary_of(spec: Path) -> str:
    """A built-in spec opens with a comment, whose first sentence says what the kernel does."""
    comment = spec.read_text("utf-8").partition("\n")[0].removeprefix("#").strip()
    return comment.partition(". ")[0].removesuffix(".")
