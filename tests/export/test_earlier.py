import json
import shutil
from pathlib import Path

import pytest
from support import cli, write_kernel

from tuner.backends.registry import load_kernel
from tuner.system import shipped
from tuner.system.digest import digest

RELEASED = {
    "matmul": "696befb97456a79ca47de5b32f2ee9f0",
    "batched_gemm": "bbc34ff771113ae2c13c35c88b5cb793",
    "mx_matmul": "1e102c5cda209d031752419c5201c654",
}
"""Digests of the identities in release 0.1.0's own recordings."""


@pytest.mark.parametrize("name", RELEASED)
def test_the_archive_has_what_the_release_measured(name):
    earlier = load_kernel(dict(shipped.earlier_specs(name))["0.1.0"])
    assert (earlier.origin, digest(sorted(earlier.identity().items()))) == (name, RELEASED[name])


@pytest.mark.parametrize("named", [[], ["twice"]])
def test_a_study_of_an_earlier_release_exports_and_verifies_with_that_source(monkeypatch, named):
    folder = Path("root/kernels/twice").resolve()
    folder.mkdir(parents=True)
    monkeypatch.setattr(shipped, "ROOT", folder.parents[1])
    with monkeypatch.context() as inside:
        inside.chdir(folder)
        write_kernel(parameters={"A": [1]})
    monkeypatch.setattr("tuner.measure.of_spec._snapshot_of", lambda _: None)  # As before release 0.2.0.
    assert cli("optimize", "twice").status == 0
    measured = load_kernel("twice").identity()
    archive = shutil.make_archive("1.0", "zip", folder.parent)
    (folder / "kernel.cu").write_text("// Rewritten.\n" + (folder / "kernel.cu").read_text())
    assert "tune again first" in cli("export", *named, "--format=cpp", "-o", "out").err

    (folder.parent / "earlier").mkdir()
    shutil.move(archive, folder.parent / "earlier")
    assert "as release 1.0 had it" in cli("export", *named, "-o", "out").err
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (manifest["spec"], manifest["identity"]) == ("twice", measured)
    assert cli("verify", "out", "--max-regression=9999%").status == 0


@pytest.mark.parametrize("name", [*RELEASED, "batched_lu", "batched_qr", "histogram", "stencil"])
def test_the_last_archive_loads(name):
    assert load_kernel(dict(shipped.earlier_specs(name))["0.1.0+5915b90"]).origin == name
