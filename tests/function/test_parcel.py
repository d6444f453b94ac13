"""Arrays and functions reach a worker as they were."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuner.backends.function.arrays import Place
from tuner.backends.function.memory import HostMemory
from tuner.backends.function.parcel import SMALL_BYTES, Parcel
from tuner.records.dtypes import DTYPES

slices = st.builds(slice, st.integers(-9, 9), st.none() | st.integers(-9, 9), st.sampled_from([1, 2, -1, -3]))


@given(st.lists(st.tuples(slices, slices), min_size=1, max_size=3), st.booleans())
def test_views_keep_their_strides_and_their_aliasing(cuts, transposes):
    whole = np.arange(64, dtype=np.int16).reshape(8, 8)
    views = [(whole.T if transposes else whole)[cut] for cut in cuts]
    twin, twins = Parcel.of((whole, views)).open()
    twin += 100
    for view, other in zip(views, twins, strict=True):
        assert np.array_equal(view + 100, other) and (not view.size or view.strides == other.strides)


def test_tensors_do_too():
    torch = pytest.importorskip("torch")
    whole = torch.arange(24.0).to(torch.bfloat16).view(4, 6)
    sent = {"whole": whole, "part": whole.T[1::2], "model": torch.nn.Linear(2, 3), "none": torch.ones(0, 2)}
    sent["bytes"] = whole.view(torch.float8_e5m2)
    got = Parcel.of(sent).open()
    got["whole"] += 1
    assert torch.equal(got["part"], sent["part"] + 1) and got["part"].stride() == (2, 6)
    assert got["bytes"].data_ptr() == got["whole"].data_ptr() and got["none"].shape == (0, 2)
    assert isinstance(got["model"].weight, torch.nn.Parameter)
    assert torch.equal(got["model"].weight, sent["model"].weight)


def test_a_light_parcel_has_no_contents_of_large_arrays():
    sent = np.ones(SMALL_BYTES + 1, np.uint8), np.ones(3)
    for parcel in Parcel.of(sent, light=True), Parcel.of(sent).lightened():
        large, small = parcel.open()
        assert parcel.storages[0].contents is None and large.shape == sent[0].shape and small.sum() == 3


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_a_nudge_is_small_and_leaves_zeros_and_infinities(name):
    values = np.array([0, np.inf, -np.inf, *np.linspace(-9, 9, 1000)]).astype(DTYPES[name])
    nudged = values.copy()
    HostMemory().nudge(Place.of_bytes(nudged), values.dtype, 1 / 32, 0)
    changes = nudged[3:].astype(float) / values[3:].astype(float) - 1
    assert (nudged[:3] == values[:3]).all() and abs(changes.mean()) < 0.005
    assert abs(changes).min() > 1 / 64 and abs(changes).max() < 1 / 16


def test_a_cached_function_and_a_class_that_goes_by_another_name_travel():
    attention = pytest.importorskip("torch.nn.attention")
    twice = functools.lru_cache(7)(lambda value: 2 * value)
    cached, kind, flash = Parcel.of(
        (twice, attention.SDPBackend, attention.SDPBackend.FLASH_ATTENTION)
    ).open()
    assert cached(4) == 8 and cached.cache_parameters()["maxsize"] == 7
    assert kind is attention.SDPBackend and flash == kind.FLASH_ATTENTION


def test_operators_and_settings_of_pytorch_travel():
    torch = pytest.importorskip("torch")
    relu = torch.ops.aten.relu.default

    def layer(x):
        return torch.ops.aten.neg(relu(x)), torch.backends.cudnn.enabled

    assert Parcel.of(layer).open()(torch.ones(())) == (-1, True)
