"""A study keeps its sources and its finalists' cubins, and so exports after both have moved on."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from pretend import pretend_tuned
from python_kernels import write
from support import DATABASE, cli, restore, write_kernel

import tuner
from tuner.backends.registry import BACKENDS, load_kernel
from tuner.build.pool import BuildPool
from tuner.problem.spec.snapshot import SnapshotKernel, snapshot_of
from tuner.system import shipped


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def exported(format, folder, *words):
    ran = cli("export", "--format", format, "-o", folder, *words)
    assert ran.status == 0, ran.err
    return files_in(folder)


@pytest.mark.parametrize("spec", [lambda: write_kernel(language="cuda"), lambda: write("triton")])
def test_the_same_export_without_the_source_the_cache_or_a_compiler(spec, monkeypatch):
    pretend_tuned(spec(), [("sm_90", "1024", {})])
    monkeypatch.setattr(BuildPool, "submit", lambda *_, **__: pytest.fail("nothing may be built"))
    for path in [*Path().glob("*.*")]:
        path.unlink()
    assert cli("merge", DATABASE, "-o", "merged.db").status == 0
    for format in ("cpp", "python"):
        assert exported(format, f"later {format}") == files_in(format)
        assert exported(format, f"merged {format}", "--storage=merged.db") == files_in(format)


@pytest.mark.parametrize("named", [[], ["spec.yaml"]])
def test_an_edited_source_exports_as_it_was_measured_and_verify_says_so(language, named):
    spec = write_kernel(language=language, parameters={"A": [1]})
    assert cli("optimize", spec).status == 0
    before = exported("python", "before")
    Path("kernel.cu").write_text(Path("kernel.cu").read_text().replace("2 * x[i]", "x[i] * 2"))
    ran = cli("export", *named, "--format=python", "-o", "after", "--cache-dir=empty")
    assert "kernel.cu changed since" in ran.err and files_in("after") == before
    verified = cli("verify", "after", "--max-regression=9999%")
    assert verified.status and "stale: kernel.cu changed" in verified.out


@pytest.mark.parametrize("named", [[], ["spec.yaml"]])
@pytest.mark.parametrize("change", ["kernel.cu", "factor.h", "parameter"])
def test_a_removed_file_or_a_new_parameter_is_noted(named, change):
    keys = {"language": "cuda", "preamble": '#include "factor.h"'}
    Path("factor.h").write_text("// Empty.")
    pretend_tuned(write_kernel(**keys), [("sm_90", "1024", {})])
    if change == "parameter":
        spec = yaml.safe_load(Path("spec.yaml").read_text())
        spec["parameters"]["i"] = [1]
        Path("spec.yaml").write_text(yaml.safe_dump(spec))
    else:
        Path(change).unlink()
    ran = cli("export", *named, "--format=python", "-o", "after")
    assert "exporting what" in ran.err and files_in("after") == files_in("python")


def test_a_study_of_a_header_that_is_gone_is_not_mixed_with_todays():
    spec = write_kernel(
        preamble='#if __has_include("more.h")\n#include "more.h"\n#endif', parameters={"A": [1]}
    )
    Path("more.h").write_text("// Empty.")
    tuner.optimize(spec, workloads=["100"])
    Path("more.h").unlink()
    tuner.optimize(spec, workloads=["200"])
    entries = cli("export", "-o", "out", "--json").json["entries"]
    assert [entry["workload"] for entry in entries] == [{"N": 200}]


def test_a_spec_from_python_exports_from_the_command_line():
    spec = load_kernel(write_kernel(parameters={"A": [1]})).document.data
    tuner.optimize(spec)
    assert Path("twice_tuned/__init__.py") in exported("python", "out")


def test_a_study_from_before_gains_its_files_when_it_is_resumed(monkeypatch):
    spec = write_kernel(parameters={"A": [1]})
    with monkeypatch.context() as before:
        before.setattr("tuner.measure.of_spec._snapshot_of", lambda _: None)
        tuner.optimize(spec)
    assert tuner.optimize(spec).results[0].measured_now == 0
    Path("kernel.cu").unlink()
    assert exported("cpp", "out")


@pytest.mark.parametrize("name", shipped.built_in_kernels())
def test_a_snapshot_has_all_of_a_built_in_kernel(name):
    kernel = load_kernel(name)
    kept = SnapshotKernel(json.loads(snapshot_of(kernel)), BACKENDS)
    for attribute in ("spec", "origin", "parameters", "macros", "fallback"):
        assert getattr(kept, attribute) == getattr(kernel, attribute)
    assert kept.source.identifiers == kernel.source.identifiers


@pytest.fixture
def stored():
    restore("study_with_kept_files.sql")
    with closing(sqlite3.connect("old.db")) as database:
        yield database


def test_what_release_0_2_0_kept_still_exports(stored):
    names = [path.name for path in exported("python", "out", "--storage=old.db")]
    assert "sm_90_862bd3a2e9fa.cubin" in names


@pytest.mark.parametrize("key", ["tuner:kernel", "tuner:builds"])
def test_damaged_files_are_named(stored, key):
    stored.execute("UPDATE study_system_attributes SET value_json = '\"AAAA\"' WHERE key = ?", [key])
    stored.commit()
    ran = cli("export", "--format=python", "-o", "out", "--storage=old.db")
    assert ran.status == 2 and f"is damaged ({key}" in ran.err
