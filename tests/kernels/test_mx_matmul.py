"""The block-scaled matmul's kernels on the CPU, and what its exports take."""

import runpy
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from emulation import on_the_cpu
from pretend import pretend_tuned
from support import ROOT

import tuner
from tuner.backends.registry import BACKENDS

FUNCTIONS = runpy.run_path(ROOT / "kernels/mx_matmul/reference.py")
HOPPER = {"WGMMA": True, "TILE_K": 128}
IN_TURNS = HOPPER | {"TILE_M": 128, "TILE_N": 128, "WARP_N": 16}


def block_scaled(rows, k, format, random):
    """With scales above 1 and a NaN here and there, for which the kernels take another path."""
    codes = FUNCTIONS["make_codes"]((rows, k if format == "mxfp8" else k // 2), random, format)
    scales = random.integers(120, 128, (rows, k // 32), np.uint8)
    scales[rows // 2, 0], scales[rows // 3, -1], codes[1, -3] = 130, 255, 0x7F
    return codes, scales


def assert_is_product(found, a, w):
    a, w = a.astype(np.float64), w.astype(np.float64)
    expected, found = a @ w.T, found.astype(np.float64)
    room = 2**-8 * abs(expected) + 2**-20 * (abs(a) @ abs(w.T))
    assert (np.isnan(found) == np.isnan(expected)).all() and not (abs(found - expected) > room).any()


@pytest.mark.parametrize(
    ("m", "n", "k", "format", "parameters"),
    [
        (5, 50, 288, "mxfp4", {"TILE_M": 8, "TILE_N": 32, "WARP_N": 16, "PRETILED": True, "SPLITS": 2}),
        (19, 70, 544, "mxfp4", HOPPER | {"TILE_N": 128, "STAGES": 2, "PRETILED": True, "GROUP_M": 2}),
        (21, 67, 384, "mxfp4", HOPPER | {"TILE_M": 24, "WARP_N": 16, "SPLITS": 2}),
        (7, 130, 416, "mxfp8", HOPPER | {"TILE_M": 8, "TILE_N": 128, "WARP_N": 16, "STAGES": 3}),
        (9, 34, 640, "mxfp8", HOPPER | {"WARP_N": 16, "STAGES": 2, "SPLITS": 3, "PRETILED": True}),
        (130, 20, 416, "mxfp8", IN_TURNS | {"STAGES": 2, "PRETILED": True}),
        (66, 20, 384, "mxfp4", IN_TURNS | {"SPLITS": 2}),
    ],
)
def test_it_is_right(m, n, k, format, parameters):
    random = np.random.default_rng(0)
    a, weights = random.normal(size=(m, k)).astype(ml_dtypes.bfloat16), block_scaled(n, k, format, random)
    given = dict(zip(["codes", "scales"], weights, strict=True))
    if parameters.get("PRETILED"):
        given = {"tiled": FUNCTIONS["tile"](*weights, format)}
    found = on_the_cpu("mx_matmul", {"M": m, "N": n, "K": k, "FORMAT": format}, parameters)(a=a, **given)
    for product in (found, FUNCTIONS["mx_matmul"](a, *weights, format)):
        assert_is_product(product["c"], a, FUNCTIONS["decode"](*weights, format))


@pytest.mark.parametrize(
    ("a_format", "parameters"), [("mxfp8", {"TILE_M": 8}), ("mxfp4", HOPPER | {"WARP_N": 16})]
)
def test_both_operands_may_be_block_scaled(a_format, parameters):
    random = np.random.default_rng(0)
    a, w = block_scaled(7, 96, a_format, random), block_scaled(20, 96, "mxfp4", random)
    multiply = on_the_cpu("mx_matmul", {"M": 7, "N": 20, "K": 96, "A_FORMAT": a_format}, parameters)
    found = multiply(a_codes=a[0], a_scales=a[1], codes=w[0], scales=w[1])
    decoded = FUNCTIONS["decode"](*a, a_format), FUNCTIONS["decode"](*w, "mxfp4")
    assert_is_product(found["c"], *decoded)
    assert_is_product(FUNCTIONS["mx_matmul"](None, *w, "mxfp4", *a, a_format)["c"], *decoded)


@pytest.mark.parametrize(
    ("options", "arrays"),
    [("", "c a codes scales tiled"), (",A_FORMAT=mxfp8", "c codes scales tiled a_codes a_scales decoded")],
)
def test_an_export_asks_only_for_the_form_of_a_that_it_was_tuned_for(options, arrays):
    pretend_tuned("mx_matmul", [("sm_90", f"64x7168x256{options}", HOPPER | {"TILE_M": 64, "WARP_N": 16})])
    parameters = ", ".join(f"CUdeviceptr {name}" for name in arrays.split())
    assert f"workload, {parameters})" in Path("cpp/mx_matmul_launcher.hpp").read_text()
    example = ROOT / "examples/kernels/mx_matmul.cpp" if not options else "cpp/mx_matmul_launcher.hpp"
    include = [f"-isystem{folder}" for folder in BACKENDS["cuda"].find_toolchain("nvrtc").include]
    subprocess.run(["c++", "-std=c++17", "-fsyntax-only", "-Icpp", *include, example], check=True)


@pytest.mark.gpu
def test_a_block_scaled_a_is_right_on_a_gpu():
    Path("space.conf").write_text("wgmma false true\ntile_k 128")
    workloads = ["37x300x416,A_FORMAT=mxfp8", "37x300x416,A_FORMAT=mxfp4,FORMAT=mxfp8"]
    for study in tuner.optimize("mx_matmul", conf="space.conf", workloads=workloads, iters=1).results:
        assert [m.reason for m in study.measurements if not m.ok] == [] and study.best.baseline_ms


@pytest.mark.gpu
def test_tall_tiles_are_right_on_odd_sizes_on_a_gpu():
    Path("space.conf").write_text(
        "wgmma true\ntile_m 128 256\ncolumns 128 16\ntile_k 128\nstages 3\nsplits 1 3\npretiled false true"
    )
    workloads = ["300x777x1056,FORMAT=mxfp8", "1100x4100x384,FORMAT=mxfp4"]
    for study in tuner.optimize("mx_matmul", conf="space.conf", workloads=workloads, iters=1).results:
        assert study.counts == {"ok": 8}
