"""Several measurers on one machine: real ones for a host kernel, and mock GPUs."""

import threading
import weakref
from pathlib import Path

import psutil
import pytest
from mock_gpus import calls
from support import DOUBLING, ROOT, cli, finish, start, statuses, write_kernel

import tuner
from tuner.build.pool import BuildPool
from tuner.checking.datasets import Datasets
from tuner.cluster import TESTED_RAY
from tuner.measure.measurer import Measurer, MeasurerLost


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Installs mock GPUs, and returns a spec whose fastest configuration is G=1."""

    def install(models, visible=""):
        monkeypatch.setattr("tuner.run.session.driver_is_absent", lambda: False)
        monkeypatch.setattr("tuner.measure.measurer.WORKER", "mock_gpus:MeasuringWorker")
        monkeypatch.setattr("tuner.measure.machine.GPU_COUNTER", "mock_gpus:MeasuringWorker")
        monkeypatch.setenv("MOCK_GPUS", models)
        monkeypatch.setenv("MOCK_LOG", str(tmp_path / "calls"))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        return write_kernel(
            language="cuda", parameters={"G": [*range(1, 9)]}, launch={"grid": "G", "block": 32}
        )

    return install


def test_each_model_gets_its_own_study_and_its_finalists_meet_on_one_card(gpus):
    spec = gpus("HHHA", visible="1,2,3")
    ran = cli("optimize", spec, "--device=all", "--study=mine", "--json")
    assert [(r["study"], r["counts"], r["best"]["params"]) for r in ran.json["results"]] == [
        ("mine-Mock-H100", {"ok": 8}, {"G": 1}),
        ("mine-Mock-A100", {"ok": 8}, {"G": 1}),
    ]
    assert {call["card"] for call in calls("load")} == {1, 2, 3} and len(calls("measure")) == 16
    assert all(call["arch"] == (80 if call["card"] == 3 else 90) for call in calls("measure"))
    assert {call["card"] for call in calls("hold")} in ({1, 3}, {2, 3})
    assert "device" in cli("best").out.split("\n\n")[-1]


def test_many_workloads_share_the_cards_and_resume_on_one(gpus):
    spec, sizes = gpus("HH"), ["10", "20", "30", "40"]
    result = tuner.optimize(spec, device=[0, 1], workloads=sizes)
    assert [(r.counts, r.best.confirmed) for r in result.results] == [({"ok": 8}, True)] * 4
    measured = calls("measure")
    assert len(measured) == 32 and {call["card"] for call in measured} == {0, 1}
    assert len({(call["N"], call["card"]) for call in calls("hold")}) == 4
    loads = len(calls("load"))
    assert [r.measured_now for r in tuner.optimize(spec, device=1, workloads=sizes).results] == [0] * 4
    assert len(calls("load")) == loads


def test_the_next_workload_is_prepared_during_the_search_of_this_one(gpus, monkeypatch):
    make, made = Datasets.for_all, {size: threading.Event() for size in range(10, 70, 10)}

    def noting(data):
        buffers = (datasets := make(data))[0].buffers
        size = buffers[0].shape[0]
        assert not made[size].is_set()
        made[size].set()
        return datasets

    def check(progress):
        if "-10-" in progress.study and progress.done == 1:
            assert made[20].wait(60) and not made[60].is_set()

    monkeypatch.setattr(Datasets, "for_all", noting)
    tuner.optimize(gpus("H"), workloads=list(map(str, made)), progress=check)
    assert [call["N"] for call in calls("measure")] == [size for size in made for _ in range(8)]


def test_a_slow_build_does_not_keep_the_gpu_from_the_next_workload(gpus, monkeypatch):
    compile, overtaken = BuildPool._compile, threading.Event()

    def slow(pool, program, arch):
        if {("SIZE", "10"), ("G", "4")} <= set(program.macros):
            assert overtaken.wait(60)
        return compile(pool, program, arch)

    def watch(progress):
        if "-20-" in progress.study and progress.done == 4:
            overtaken.set()

    monkeypatch.setattr(BuildPool, "_compile", slow)
    gpus("H")
    spec = write_kernel("y[0] = SIZE + G;", "cuda", parameters={"G": [1, 2, 3, 4]}, defines={"SIZE": "N"})
    result = tuner.optimize(spec, workloads=["10", "20"], jobs=2, progress=watch)
    assert [call["N"] for call in calls("measure")] == [10, 10, 10, 20, 20, 20, 20, 10]
    assert all(study.best.confirmed for study in result.results)


def test_workloads_that_fill_the_memory_are_held_one_at_a_time(gpus, monkeypatch):
    make, arrays = Datasets.for_all, []

    def noting(data):
        assert sum(array() is not None for array in arrays) == 0
        buffers = (datasets := make(data))[0].buffers
        arrays.append(weakref.ref(buffers[1].initial))
        return datasets

    monkeypatch.setattr(Datasets, "for_all", noting)
    monkeypatch.setattr("tuner.measure.device_pool.installed_bytes", lambda: 10_000)
    result = tuner.optimize(gpus("HH"), device="0,1", workloads=["1000", "1001", "1002"])
    assert all(study.best for study in result.results) and len(arrays) == 6


def test_final_rounds_move_from_a_lost_card_and_losing_the_last_one_is_exit_3(gpus, monkeypatch):
    call, lost, spec = Measurer.call, [], gpus("HH")

    def losing(measurer, method, *arguments, **named):
        if method == "sample" and len(lost) < 3:
            lost.append(measurer)
            raise MeasurerLost("a card is lost")
        return call(measurer, method, *arguments, **named)

    monkeypatch.setattr(Measurer, "call", losing)
    ran = cli("optimize", spec, "--device=all")
    assert ran.status == 3 and "no other Mock H100 is left" in ran.err and len(set(lost)) == 2
    study = cli("optimize", spec, "--device=all", "--json").first
    assert (study["measured_now"], study["counts"], study["best"]["confirmed"]) == (0, {"ok": 8}, True)


@pytest.mark.gpu
def test_all_real_gpus_are_those_that_are_visible():
    spec = write_kernel(f"if (A == 2) ABORT(); {DOUBLING}", "cuda")
    results = tuner.optimize(spec, device="all", workloads=["1000", "2000", "3000"]).results
    assert len(results) % 3 == 0
    assert all(r.counts == {"ok": 3, "crash": 1} and r.best.confirmed for r in results)
    hidden = finish(start("optimize", spec, "--device=all", CUDA_VISIBLE_DEVICES=""))
    assert hidden.status == 3 and "CUDA_VISIBLE_DEVICES" in hidden.err


def test_a_crash_on_one_measurer_leaves_the_others_alone():
    before = set(psutil.Process().children(recursive=True))
    # A=2 ends only once A=3 has begun, on the other worker.
    meet = f'if (A == 2) while (access("{Path.cwd()}/met", 0)) usleep(1000);'
    meet += f'if (A == 3) {{ fclose(fopen("{Path.cwd()}/met", "w")); ABORT(); }}'
    spec = write_kernel(meet + DOUBLING, preamble="#include <unistd.h>", reference=None, default={"A": 1})
    result = tuner.optimize(spec, workers=2, timeout_s=60)
    assert statuses(result) == {1: "ok", 2: "ok", 3: "crash", 4: "ok"} and result.best.confirmed
    assert set(psutil.Process().children(recursive=True)) == before


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["optimize", "--device=0,x"], 2, "expected the number of a GPU"),
        (["optimize", "--device=0,5"], 3, "there is no GPU 5"),
        (["optimize", "--workers=2"], 2, "--device all"),
        (["optimize", "--workers=0"], 2, "at least 1"),
        (["optimize", "--executor=rey"], 2, "did you mean 'ray'"),
        (["optimize", "--ray-address=auto"], 2, "needs --executor ray"),
        (["optimize", "--executor=ray", "--device=1"], 2, "Ray chooses"),
        (["run", "--device=0,1"], 2, "choose one"),
    ],
)
def test_a_bad_choice_of_devices_names_the_cause(gpus, words, status, message):
    ran = cli(*words, gpus("HH"))
    assert ran.status == status and message in ran.err


def test_a_missing_extra_is_exit_3_with_the_fix(monkeypatch):
    monkeypatch.setattr("tuner.cluster.find_spec", lambda _: None)
    monkeypatch.setattr("tuner.study.postgres.find_spec", lambda _: None)
    for flag, extra in [("--executor=ray", "ray"), ("--storage=postgresql://localhost/x", "postgres")]:
        ran = cli("optimize", "stencil_host", flag)
        assert ran.status == 3 and f"the {extra} extra" in ran.err


def test_a_ray_of_another_version_is_refused(monkeypatch):
    monkeypatch.setattr("tuner.cluster.find_spec", lambda _: True)
    monkeypatch.setattr("tuner.cluster.version", lambda _: "2.99.0")
    ran = cli("optimize", write_kernel(), "--executor=ray")
    assert ran.status == 3 and "2.99.0" in ran.err and f"ray=={TESTED_RAY}.*" in ran.err
    assert f'"ray>={TESTED_RAY},<' in (ROOT / "pyproject.toml").read_text()
