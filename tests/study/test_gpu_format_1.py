"""A study that release 0.1.0 measured on an H200, and the manifest that it exported. No GPU is needed."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, restore

from tuner.backends.gpu.cubin import read_functions
from tuner.backends.registry import BACKENDS, problems_without_device
from tuner.build.cache import Cache
from tuner.records.build import Build
from tuner.records.build_codec import build_key
from tuner.records.values import Configuration

FIXTURE = ROOT / "tests/fixtures/gpu_study_format_1"
MANIFEST = json.loads((FIXTURE / "manifest.json").read_text())
WINNERS = {"gain-1000-H200-05539a3e": {"ROWS": 4}, "gain-65536-H200-4ffe41b5": {"ROWS": 16}}


@pytest.fixture(autouse=True)
def project(in_empty_folder):
    shutil.copytree(FIXTURE, ".", dirs_exist_ok=True)
    restore("gpu_study_format_1/study.sql")


def cache_with_the_measured_builds():
    """An empty one, unless this machine has another NVRTC, which need not give the same bytes."""
    toolchain, cache = BACKENDS["cuda"].find_toolchain("nvrtc"), Cache(Path("cache"))
    if toolchain.description != MANIFEST["entries"][0]["toolchain"]:
        problem = problems_without_device("spec.yaml", None, [], "sm_90")[0]
        for params in WINNERS.values():
            image = Path(f"rows_{params['ROWS']}.cubin").read_bytes()
            key = build_key(problem.program(Configuration(params)), toolchain, "sm_90")
            cache.put(key, Build(image, read_functions(image, ["gain"])))
    return cache.folder


def test_it_opens_whole():
    results = cli("best", "--storage=old.db", "--json").json["results"]
    assert {result["study"]: result["best"]["params"] for result in results} == WINNERS
    assert [result["counts"] for result in results] == [{"ok": 2, "wrong_result": 1}] * 2
    first = cli("trials", "--storage=old.db", "--json").json[0]
    assert (first["time_ms"], first["registers"]) == (0.0062706088242323495, 13)


def test_it_reports():
    assert cli("report", "--storage=old.db", "-o", "report.html").status == 0
    assert all(name in Path("report.html").read_text() for name in WINNERS)


@pytest.mark.parametrize("merged", [False, True])
def test_it_exports_the_same_cubins_and_manifest(merged):
    if merged:
        assert cli("merge", "old.db", "-o", "new.db").status == 0
    storage, cache = "new.db" if merged else "old.db", cache_with_the_measured_builds()
    ran = cli(
        "export", "spec.yaml", "--storage", storage, "--format=python", "-o", "python", "--cache-dir", cache
    )
    assert ran.status == 0, ran.err
    today = json.loads(Path("python/manifest.json").read_text())
    assert cubins_of(today) == cubins_of(MANIFEST) and len(cubins_of(today)) == 2
    assert all(today[key] == MANIFEST[key] for key in MANIFEST.keys() - {"files", "entries"})
    assert all(
        old.items() <= new.items() for old, new in zip(MANIFEST["entries"], today["entries"], strict=True)
    )


def cubins_of(manifest):
    return {name: sha256 for name, sha256 in manifest["files"].items() if name.endswith(".cubin")}
