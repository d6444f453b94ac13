import contextlib
import logging
import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings
from postgres_server import programs
from recordings import write_recordings

from tuner.backends.gpu.driver import driver_is_absent

# The tests' arrays are small, and each process's idle BLAS threads would spin on the cores that others need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, max_examples=100, deadline=None, database=None,
                          suppress_health_check=list(HealthCheck))  # fmt: skip
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-all", action="store_true", help="fail without Ray, PostgreSQL or PyTorch")


def pytest_configure(config):
    wants_gpu = config.getoption("markexpr") == "gpu" and not driver_is_absent()
    if (wants_gpu or config.getoption("require_all")) and not find_spec("torch"):
        raise pytest.UsageError("these tests need PyTorch: uv run --with torch pytest …")


def pytest_runtest_setup(item):
    lacking = pytest.fail if item.config.getoption("require_all") else pytest.skip
    if item.get_closest_marker("ray") and not find_spec("ray"):
        lacking("needs Ray: uv run --extra ray pytest")
    if item.get_closest_marker("postgres") and not (find_spec("psycopg") and programs()):
        lacking("needs PostgreSQL's initdb and pg_ctl, and uv run --extra postgres pytest")
    if item.get_closest_marker("gpu") and driver_is_absent():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("no_driver") and not driver_is_absent():
        pytest.skip("needs a machine without an NVIDIA driver")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """One cache for all tests and all xdist workers, and never the user's."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "TUNER_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
        )
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def usual_log_level():
    """The command line sets one for its whole process."""
    logging.getLogger("tuner").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def spin_clock(monkeypatch):
    monkeypatch.setattr("tuner.measure.measurer.WORKER", "spin_clock:MeasuringWorker")


@pytest.fixture(scope="session")
def made_up_recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    with contextlib.chdir(folder):
        write_recordings(folder)
    return folder


@pytest.fixture(autouse=True)
def own_recordings(request, monkeypatch):
    if request.node.get_closest_marker("no_driver"):
        monkeypatch.setattr("tuner.system.shipped.RECORDINGS", request.getfixturevalue("made_up_recordings"))


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def language(request):
    return request.param
