"""Faults that one launch on uniform data does not show, each beside right variants."""

import re

import numpy as np
import pytest
from support import DOUBLING, cli, statuses, write_kernel

import tuner
from tuner.backends.host.runtime import this_cpu
from tuner.backends.registry import load_kernel
from tuner.checking.comparison import errors_of, is_right
from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.checking.rows import likely_shape
from tuner.problem.spec.problem import SpecProblem

BFLOAT = """
#ifndef __CUDACC__
#include <math.h>
#include <string.h>
#define __device__
#endif
__device__ float wide(unsigned short h) { unsigned bits = h << 16; float f; memcpy(&f, &bits, 4); return f; }
__device__ unsigned short narrow(float f, bool rounds) {
  unsigned bits; memcpy(&bits, &f, 4); return (bits + (rounds ? 0x7fff + (bits >> 16 & 1) : 0)) >> 16;
}
"""


def arrays(output, given, dtype="float32", n="N", **keys):
    return [
        {"name": "y", "dtype": dtype, "shape": output, "role": "output"},
        {"name": "x", "dtype": dtype, "shape": given, **keys},
        {"name": "n", "dtype": "int32", "value": n},
    ]


def right_ones(spec, **options):
    found = statuses(tuner.optimize(spec, **options))
    assert set(found.values()) <= {"ok", "wrong_result"}
    return {variant for variant, status in found.items() if status == "ok"}


def test_work_that_is_done_only_once_is_wrong(language):
    body = """static int launches[1000]; static float kept[1000];
        EACH(i) { bool is_first = !launches[i]++;
                  if (is_first) kept[i] = 2 * x[i];
                  if (A == 2) { if (is_first) y[i] = kept[i]; } else y[i] = A == 3 ? kept[i] : 2 * x[i]; }"""
    assert right_ones(write_kernel(body, language, parameters={"A": [1, 2, 3]})) == {1}


def test_a_work_counter_in_scratch_must_be_reset(language):
    body = """if (!FIRST) return;
        for (; *next < n; ++*next) y[*next] = 2 * x[*next];
        if (A == 1) *next = 0;"""
    counter = {"name": "next", "dtype": "int32", "shape": [1], "role": "scratch", "init": "zeros"}
    restored = write_kernel(body, language, signature="float* y, float* x, int n, int* next",
                            arguments=[*arrays(["N"], ["N"]), counter], parameters={"A": [1, 2]})  # fmt: skip
    assert right_ones(restored) == {1, 2}  # The spec says that it starts at zero.
    in_a_global = write_kernel(
        f"static int count; int* next = &count; {body}", language, parameters={"A": [1, 2]}
    )
    assert right_ones(in_a_global, validate=True) == {1}


def test_a_finalist_that_is_wrong_once_in_fifty_launches_gives_way(language):
    body = f"""static int launches; if (FIRST) spin_us(A * 300); {DOUBLING}
        if (FIRST && A == 1 && ++launches % 50 == 0) y[0] = 7;"""
    seen = []
    spec = write_kernel(body, language, parameters={"A": [1, 2]})
    result = tuner.optimize(spec, iters=3, progress=lambda p: seen.append(p.latest.status))
    assert seen == ["ok", "ok"]
    assert statuses(result) == {1: "wrong_result", 2: "ok"}
    assert result.best.params == {"A": 2}


def test_a_norm_in_bfloat16_is_told_from_near_misses(language):
    body = """EACH(i) {
        float squares = 0; int row = A == 4 ? 0 : i;
        for (int j = 0; j < 1024; ++j) squares += powf(wide(x[row * 1024 + (A == 2 ? 1023 - j : j)]), 2);
        float factor = A == 3 ? 1.7320508f : 1 / sqrtf(squares / 1024 + (A == 5 ? 0 : 1e-5f));
        for (int j = 0; j < 1024; ++j) y[i * 1024 + j] = narrow(wide(x[i * 1024 + j]) * factor, A != 6); }"""
    spec = write_kernel(
        body, language, preamble=BFLOAT, signature="unsigned short* y, unsigned short* x, int n",
        arguments=arrays(["N", 1024], ["N", 1024], "bfloat16"), workloads=[{"N": 16}],
        parameters={"A": [*range(1, 7)]},
        reference="x = x.astype(float); return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)",
    )  # fmt: skip
    assert right_ones(spec) == {1, 2}


def test_a_long_sum_must_have_its_last_term(language):
    body = """if (!FIRST) return; float parts[64] = {};
        for (int i = A == 4; i < n - (A == 3); ++i) parts[A == 2 ? i % 64 : 0] += x[i];
        float total = 0; for (float part : parts) total += part; *y = total;"""
    spec = write_kernel(body, language, arguments=arrays([1], ["N"]), workloads=[{"N": 200_003}],
                        reference="return x.sum(dtype=float)")  # fmt: skip
    assert right_ones(spec, iters=1, warmup=0) == {1, 2}


@pytest.mark.parametrize("rows", [24, 4096], ids=["of every configuration", "of the finalists"])
def test_a_softmax_must_subtract_the_true_maximum(language, rows):
    body = """EACH(i) { float* row = x + 64 * i; float top = A == 1 ? row[0] : 0, total = 0;
        if (A != 2) for (int j = 0; j < 64; ++j) top = fmaxf(top, row[j]);
        for (int j = 0; j < 64; ++j) total += expf(row[j] - top);
        for (int j = 0; j < 64; ++j) y[64 * i + j] = expf(row[j] - top) / total; }"""
    spec = write_kernel(
        body, language, preamble=BFLOAT, arguments=arrays(["N", 64], ["N", 64]), workloads=[{"N": rows}],
        parameters={"A": [1, 2, 3]},
        reference="e = np.exp(x - x.max(1, keepdims=True), dtype=float); return e / e.sum(1, keepdims=True)",
    )  # fmt: skip
    assert tuner.optimize(spec).best.params == {"A": 1}
    assert rows > 24 or right_ones(spec) == {1}


def test_a_prefix_sum_in_order_is_right_over_sixteen_million_values():
    kernel = load_kernel(write_kernel(reference="return np.cumsum(x, dtype=float)"))
    data = Data(SpecProblem(kernel, {"N": 1 << 24}, this_cpu()))
    for dataset in Datasets(data, data.reference, data.reference_outputs).for_all():
        y, x = dataset.buffers
        assert is_right(errors_of(np.cumsum(x.initial), y.expected), y.expected)


def test_the_data_for_checking_keeps_to_the_range_and_gives_way_to_the_reference(language):
    body = "EACH(i) { if (x[i] < 3 || x[i] > 5) ABORT(); y[i] = 2 * x[i]; }"
    within = write_kernel(body, language, arguments=arrays(["N"], ["N"], range=[3, 5]), parameters={"A": [1]})
    assert right_ones(within) == {1}
    steep = write_kernel("EACH(i) y[i] = expf(80 * x[i]);", language, preamble=BFLOAT, parameters={"A": [1]},
                         reference="return np.exp(80 * x.astype(float))")  # fmt: skip
    assert right_ones(steep) == {1}


def test_errors_are_stored_and_a_wrong_result_is_placed(language):
    body = "EACH(i) y[i] = 2 * x[i] + (A == 2 && i % 40 >= 38 ? 1 : 1e-6f);"
    spec = write_kernel(body, language, arguments=arrays([25, 40], [25, 40]), parameters={"A": [1, 2]})
    assert re.search(r"Error +1(\.\d)?e-06 at most, [\d.]+e-07 in norm", cli("optimize", spec).out)
    right, wrong = sorted(cli("trials", "--json").json, key=lambda trial: trial["params"]["A"])
    assert right["max_error"] == pytest.approx(1e-6, rel=0.2) and wrong["max_error"] == pytest.approx(1)
    told = cli("explain", wrong["number"]).out
    assert "50 of 1,000 values" in told and "Wrong rows of y: all 25." in told
    assert "Wrong columns of y: 38 to 39 (2 of 40, the last)." in told


def test_a_long_sum_in_bfloat16_counts_each_term_once():
    body = """float total = 0;
        for (int first = 0; first < n; first += 1024) {
          float part = 0;
          for (int i = first; i < first + 1024 + (A == 3) && i < n - (A == 4); ++i) part += wide(x[i]);
          total += A == 2 ? wide(narrow(part, true)) : part; }
        *y = narrow(total, true);"""
    spec = write_kernel(
        body, preamble=BFLOAT, signature="unsigned short* y, unsigned short* x, int n",
        arguments=arrays([1], ["N"], "bfloat16"), workloads=[{"N": 9001}],
        reference="return x.astype(float).sum()",
    )  # fmt: skip
    assert right_ones(spec) == {1, 2}


@pytest.mark.parametrize(
    ("size", "likely"), [("R * C", (12, 50)), ("C * R", (50, 12)), (144, (12, 12)), ("N", (24,)), (7, (7,))]
)
def test_a_flat_array_is_filled_as_the_rows_that_it_stands_for(size, likely):
    kernel = load_kernel(
        write_kernel(arguments=arrays([1], [size], n="R"), workloads=[{"R": 12, "C": 50, "N": 24}])
    )
    problem = SpecProblem(kernel, kernel.variables, this_cpu())
    assert likely_shape(problem.arrays["x"], problem) == likely
