import pytest

KINDS = [pytest.param("stand-in", marks=pytest.mark.no_driver), pytest.param("GPU", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module", params=KINDS)
def gpu(request):
    """Makes tensors on the GPU. Where there is none, the tests run on a stand-in."""
    from drop_in_kernels import any_gpu

    with any_gpu(request) as placement:
        yield placement


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    """What the tuner has chosen, in a database of the test's own."""
    from tuner.triton_autotune.outcomes import OUTCOMES

    monkeypatch.setenv("TUNER_STORAGE", str(tmp_path / "tuner.db"))
    OUTCOMES.clear()
    pytest.importorskip("torch").manual_seed(0)
    return OUTCOMES
