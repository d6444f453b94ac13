import pytest

from tuner.backends.gpu.driver import driver_is_absent


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    from stand_in_gpu import kernels

    folder = tmp_path_factory.mktemp("stand-in")
    kernels.build_helpers(folder)
    return folder


@pytest.fixture(scope="module", params=["stand-in", pytest.param("GPU", marks=pytest.mark.gpu)])
def gpu(request):
    """Puts tensors on the GPU. Where there is none, the tests run on a stand-in."""
    from drop_in_kernels import Placement

    from tuner.triton_autotune.workers import WORKERS

    with pytest.MonkeyPatch.context() as patch:
        if request.param == "GPU":
            yield Placement(lambda tensor: tensor.cuda(), lambda tensor: tensor.pin_memory(), is_real=True)
            return
        if not driver_is_absent():
            pytest.skip("the GPU itself is tested")
        from stand_in_gpu import kernels, program

        folder = request.getfixturevalue("stand_in_folder")
        patch.setenv(kernels.FOLDER, str(folder))
        patch.setenv("TRITON_CACHE_DIR", str(folder / "triton"))
        program.install(patch.setattr)
        yield Placement(program.on_gpu, program.pinned, is_real=False)
        WORKERS.close()


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    """What the tuner has chosen, in a database of the test's own."""
    from tuner.triton_autotune.outcomes import OUTCOMES

    monkeypatch.setenv("TUNER_STORAGE", str(tmp_path / "tuner.db"))
    OUTCOMES.clear()
    return OUTCOMES
