"""Real Ray nodes on localhost. Starting them is slow, so each test makes the most of its cluster."""

import os
import shutil
import signal
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil
import pytest
from mock_gpus import calls
from support import DOUBLING, ROOT, cli, finish, start, wait_for, write_kernel

import tuner.run.api
from tuner.system.background import in_background

pytestmark = pytest.mark.ray


@pytest.fixture(autouse=True)
def away_from_the_users_ray(monkeypatch):
    """Ray keeps a token and the latest cluster's address in these folders. Its sockets need short paths."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("HOME", "RAY_TMPDIR"):
            monkeypatch.setenv(name, folder)
        yield


@contextmanager
def cluster_of(**nodes):
    """Each node has a name, a script that runs before its compiler, and resources."""
    from ray.cluster_utils import Cluster

    from tuner.cluster.connection import on_loopback

    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    with on_loopback(), mock.patch.dict(os.environ, RAY_AUTH_MODE="disabled"):
        cluster, started = Cluster(shutdown_at_exit=True, enable_token_auth=False), {}
        try:
            for name, (script, resources) in nodes.items():
                (compiler := Path(f"cxx-{name}").resolve()).write_text(
                    f'#!/bin/sh\n{script}\nexec c++ "$@"\n'
                )
                compiler.chmod(0o755)
                head = {"include_dashboard": False, "_system_config": quick}
                own = {
                    "NODE": name,
                    "CXX": str(compiler),
                    "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}",
                }
                with mock.patch.dict(os.environ, own):
                    started[name] = cluster.add_node(
                        node_name=name, include_log_monitor=False, **resources, **({} if started else head)
                    )
            yield cluster, started
        finally:
            cluster.shutdown()


def test_a_cluster_loses_a_node_refuses_another_and_shares_no_files(monkeypatch, tmp_path):
    import ray

    from tuner.cluster.connection import connected

    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("MOCK_GPUS", "HH")
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "calls"))
    # Nothing is measured before the first configuration is built.
    stall = f"""[ "$1" = --version ] || {{
        cat > unit; exec < unit; grep -q "define A 1" unit || {{ touch {tmp_path}/building; sleep 100; }}
    }}"""
    nodes = {
        "head": ("", {"num_cpus": 1, "num_gpus": 2}),
        "doomed": (stall, {"num_cpus": 1}),
        "odd": ("echo 'c++ 99'; exit", {"num_cpus": 1}),
    }
    with cluster_of(**nodes) as (cluster, started):
        on_cluster = ["--executor=ray", "--ray-address", cluster.address, "--cache-dir=cache", "--json"]

        def kill_during_a_build_and_a_measurement():
            wait_for(lambda: Path("building").exists() and Path("measuring").exists(), 60)
            # The kernel's own process goes first, as it may when a machine shuts down.
            os.kill(int(Path("measuring").read_text()), signal.SIGKILL)
            cluster.remove_node(started["doomed"], allow_graceful=False)

        killing = in_background(kill_during_a_build_and_a_measurement)
        with monkeypatch.context() as patch:
            ran = cli("optimize", host_kernel_that_vanishes(patch), "--timeout=100", *on_cluster)
        assert ran.status == 0, ran.err
        killing.result()
        trials = {trial["params"]["A"]: trial["status"] for trial in cli("trials", "--json").json}
        assert trials == dict.fromkeys(range(1, 9), "ok") | {4: "compile_error", 8: "crash"}
        assert ran.first["best"]["confirmed"] and ran.first["best"]["vs_baseline"]
        assert "refusing the node odd" in ran.err and "its toolchain is 'c++ 99'" in ran.err
        assert "the node doomed" in ran.err and "done again elsewhere" in ran.err

        monkeypatch.setattr("tuner.measure.measurer.WORKER", "mock_gpus:MeasuringWorker")
        Path("last.cu").write_text("__global__ void last(float* y, float* x, int n) {}")
        size = {"grid": "G", "block": 32}
        launch = [size, size | {"source": "last.cu", "kernel": "last"}]
        spec = write_kernel(language="cuda", parameters={"G": [1, 2, 3, 4]}, launch=launch)
        with connected(cluster.address):  # A caller's own connection is used, and left open.
            study = cli("optimize", spec, "--executor=ray", "--json").first
            # A command line may hold a password.
            assert [job["Entrypoint"] for job in ray._private.state.jobs()] == ["tuner", "tuner"]
        assert (study["device"]["name"], study["counts"]) == ("Mock H100", {"ok": 4})
        assert {call["card"] for call in calls("load")} == {0, 1}
        assert len({call["card"] for call in calls("hold")}) == 1


def host_kernel_that_vanishes(patch):
    """Its sources and its baseline are deleted once the coordinator has read them."""
    for folder in ("include", "elsewhere"):
        Path(folder).mkdir()
    Path("elsewhere/two.h").write_text("#define TWO 2\n")
    Path("include/linked.h").symlink_to("../elsewhere/two.h")
    Path("include/forced.h").write_text("#include <string.h>\n#include <unistd.h>\n")
    Path("neighbour.py").write_text("import numpy as np\ndef double(x, y):\n    np.multiply(x, 2, out=y)\n")
    Path("baseline.py").write_text(
        "from neighbour import double\ndef numpy(x, y, n):\n    return lambda: double(x, y)\n"
    )
    body = f"""
    static_assert(A != 4);
    if (!strcmp(getenv("NODE"), "doomed")) {{
      FILE* f = fopen("{Path.cwd()}/pid", "w"); fprintf(f, "%d", getpid()); fclose(f);
      rename("{Path.cwd()}/pid", "{Path.cwd()}/measuring"); sleep(100);
    }}
    while (access("{Path.cwd()}/measuring", 0) && A > 1) usleep(10000);
    if (A == 8) ABORT();
    EACH(i) y[i] = TWO * x[i];"""
    tune = tuner.run.api.tune

    def tune_without_files(*arguments):
        for name in ("kernel.cu", "baseline.py", "neighbour.py"):
            Path(name).unlink()
        for folder in ("include", "elsewhere"):
            shutil.rmtree(folder)
        tune(*arguments)

    patch.setattr(tuner.run.api, "tune", tune_without_files)
    return write_kernel(
        body,
        preamble="#include <linked.h>",
        kernel={"include": ["include"], "flags": ["-include", f"{Path.cwd()}/include/forced.h"]},
        parameters={"A": [*range(1, 9)]},
        baseline="baseline.py:numpy",
    )


def test_a_local_ray_is_started_and_ends_with_an_interrupted_run():
    spec = write_kernel(f"if (A == 2) spin_us(1e8); {DOUBLING}")
    run = start("optimize", spec, "--executor=ray", "--workers=1", "--timeout=200", "--jobs=1")
    try:
        wait_for(lambda: run.poll() is not None or '"ok"' in cli("trials", "--json").out)
        assert run.poll() is None, finish(run).err
        children = psutil.Process(run.pid).children(recursive=True)
        assert "raylet" in [child.name() for child in children if child.is_running()]
    finally:
        run.send_signal(signal.SIGTERM)
    assert finish(run).status == 130
    wait_for(lambda: all(not c.is_running() or c.status() == psutil.STATUS_ZOMBIE for c in children), 20)
    assert {trial["status"] for trial in cli("trials", "--json").json} == {"ok"}


def test_a_wrong_address_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, status, message in [
            (f"127.0.0.1:{closed.getsockname()[1]}", 3, "no Ray answers"),
            ("localhost", 2, "expected HOST:PORT"),
            ("ray://localhost:10001", 2, "expected HOST:PORT"),
        ]:
            ran = cli("optimize", "stencil_host", "--executor=ray", "--ray-address", address)
            assert ran.status == status and message in ran.err


@pytest.mark.gpu
def test_ray_tunes_on_a_real_gpu_and_a_local_run_resumes_the_study():
    spec = write_kernel(f"if (A == 2) ABORT(); if (A != 3) {DOUBLING}", "cuda")
    study = finish(start("optimize", spec, "--executor=ray", "--cache-dir=cache", "--json")).first
    assert study["counts"] == {"ok": 2, "crash": 1, "wrong_result": 1} and study["best"]["confirmed"]
    assert cli("optimize", spec, "--device=all", "--json").first["measured_now"] == 0


@pytest.mark.gpu
def test_ray_brings_the_matmuls_baseline_to_a_real_gpu():
    flags = ["--shape=256x256x256", "--sampler=grid", "--trials=2", "--jobs=2", "--cache-dir=cache", "--json"]
    best = finish(start("optimize", "--executor=ray", *flags)).first["best"]
    assert best["confirmed"] and best["vs_baseline"]
