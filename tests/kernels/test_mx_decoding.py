"""Every code under every scale, against ml_dtypes."""

import runpy
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from emulation import built_for_the_cpu
from support import ROOT

import tuner

FOLDER = ROOT / "kernels/mx_matmul"
FORMATS = {"mxfp8": (8, ml_dtypes.float8_e4m3fn), "mxfp4": (4, ml_dtypes.float4_e2m1fn)}

ON_THE_CPU = """
#include "mx_matmul/ptx.cuh"
#include "mx_matmul/decode.cuh"
using Format = FORMAT<PRETILED>;
int main() {
  for (unsigned in[2]; std::fread(in, 4, 2, stdin);)
    for (int pair = 0; pair < 16 / Format::bits; ++pair) {
      auto path = is_usual(in[1] | Format::nan_marks(in[0])) ? decode<Format, true> : decode<Format, false>;
      Pair values = path(in[0], pair, in[1]);
      std::fwrite(&values, 4, 1, stdout);
    }
}
"""


def scaled(codes, scales, format):
    values = codes.astype(np.uint8).view(FORMATS[format][1]).astype(np.float64)
    factors = scales.astype(np.uint8).view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    with np.errstate(over="ignore"):
        return (values * factors).astype(ml_dtypes.bfloat16).astype(np.float32)


def packed(codes, format):
    return (codes if format == "mxfp8" else codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)


def one_code_a_row(format, width):
    """Each code in each place of a 32-bit word under each scale. Rows of one code lie together."""
    bits = FORMATS[format][0]
    code, place, scale = (axis.ravel() for axis in np.indices((2**bits, 32 // bits, 256)))
    codes = np.zeros((len(code), width), np.uint8)
    codes[np.arange(len(code)), (place + scale * 32 // bits) % width] = code
    return codes, scale.astype(np.uint8)[:, None]


@pytest.mark.parametrize(("format", "pretiled"), [("mxfp8", 0), ("mxfp4", 0), ("mxfp4", 1)])
def test_the_kernels_decoder(format, pretiled):
    program = built_for_the_cpu(ON_THE_CPU, f"-DFORMAT={format}", f"-DPRETILED={pretiled}")
    bits = FORMATS[format][0]
    codes, scales = one_code_a_row(format, 32 // bits)
    codes = np.vstack([codes, np.random.default_rng(0).integers(0, 2**bits, codes.shape, np.uint8)])
    scales = np.vstack([scales, scales])
    stored = packed(codes, format)
    if pretiled:
        stored = runpy.run_path(FOLDER / "reference.py")["shuffle"](stored)
    words = np.hstack([stored.view(np.uint32), scales])
    found = np.frombuffer(subprocess.check_output(program, input=words.tobytes()), ml_dtypes.bfloat16)
    np.testing.assert_array_equal(found.astype(np.float32), scaled(codes, scales, format).ravel())


@pytest.mark.parametrize("format", FORMATS)
def test_the_references_decoder(format):
    codes, scales = one_code_a_row(format, 32)
    found = runpy.run_path(FOLDER / "reference.py")["decode"](packed(codes, format), scales, format)
    np.testing.assert_array_equal(found.astype(np.float32), scaled(codes, scales, format))


@pytest.mark.gpu
@pytest.mark.parametrize("format", FORMATS)
def test_the_whole_kernel(format):
    spec = Path(shutil.copytree(FOLDER.parent, "exact")) / FOLDER.name / "spec.yaml"
    spec.write_text(spec.read_text().replace("rtol: 0.01", "rtol: 0, atol: 0").replace("\nbaseline:", "\n#"))
    Path("space.conf").write_text("pretiled false true\nwgmma false true\ntile_k 128\ncolumns 64 16")
    codes, scales = one_code_a_row(format, 32)
    result = tuner.optimize(
        spec,
        conf="space.conf",
        workloads={"M": 1, "N": len(codes), "K": 32, "FORMAT": format},
        inputs={"a": np.ones((1, 32)), "codes": packed(codes, format), "scales": scales},
        reference=lambda: scaled(codes.max(axis=1), scales[:, 0], format),
    )
    count = 4 if result.results[0].attributes["device"]["arch"] == 90 else 2
    assert [(m.status, m.reason) for m in result.measurements] == [("ok", "")] * count
