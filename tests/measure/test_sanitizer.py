import re

import pytest
from support import cli, statuses, write_kernel

import tuner
from tuner.measure.sanitizer import find_sanitizer, judge
from tuner.records.measurement import Failure


def test_where_it_is_missing_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(tuner.MachineError, match=r"CUDA Toolkit.*conda install"):
        find_sanitizer()


def test_it_is_not_for_host_kernels():
    ran = cli("optimize", write_kernel(), "--sanitize")
    assert ran.status == 2 and "--sanitize is for GPU kernels" in ran.err


@pytest.mark.gpu
def test_a_race_and_a_stray_read_that_give_right_results_are_found():
    body = """__shared__ volatile float slots[128];
        slots[threadIdx.x] = 0;
        if (A != 2) __syncthreads();
        float nothing = slots[127 - threadIdx.x];
        if (A == 3 && FIRST) nothing = ((volatile float*)x)[n + 1] == 12345;
        if (FIRST) spin_us(100);
        EACH(i) y[i] = 2 * x[i] + (nothing == 12345);"""
    spec = write_kernel(body, "cuda", parameters={"A": [1, 2, 3]})
    assert tuner.optimize(spec).results[0].counts == {"ok": 3}
    result = tuner.optimize(spec, sanitize=True)
    assert statuses(result) == {1: "ok", 2: "wrong_result", 3: "wrong_result"}
    reasons = {m.params["A"]: m.reason for m in result.measurements}
    assert reasons[2].startswith("racecheck finds") and reasons[3].startswith("memcheck finds")


def report(*lines):
    return "\n".join(f"========= {line}" for line in ["COMPUTE-SANITIZER", *lines]) + "\n"


@pytest.mark.parametrize(
    "lines",
    [
        ["Invalid __global__ read of size 4 bytes", "    at twice+0x70", "ERROR SUMMARY: 1 error"],
        [
            "Warning: Race reported between Write access at twice+0x50",
            "    and Read access at twice+0x90 [128 hazards]",
            "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)",
        ],
        ["Cluster target block not present", "    at twice+0x1a0", "ERROR SUMMARY: 1 error"],
    ],
)
def test_whatever_it_reports_of_the_kernel_is_a_wrong_result(lines):
    with pytest.raises(Failure, match=re.escape(lines[0])):
        judge("memcheck", report(*lines), 0)


def test_a_clean_report_passes_and_a_tool_that_cannot_run_condemns_nothing():
    judge("memcheck", report("ERROR SUMMARY: 0 errors"), 0)
    with pytest.raises(tuner.MachineError, match="Device not supported"):
        judge("memcheck", report("Error: Device not supported", "ERROR SUMMARY: 1 error"), 0)
