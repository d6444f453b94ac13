"""Runs a finalist under compute-sanitizer, in a process of its own."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tuner.records.buffers import Buffer
from tuner.records.candidate import Candidate
from tuner.records.measurement import Failure
from tuner.system.errors import MachineError

LIMIT_S = 900
TOOLS = {"memcheck": [], "racecheck": ["--racecheck-report", "analysis"]}
_LAUNCH_ONCE = (
    "import sys; sys.path[:] = sys.argv[2:]; import tuner.backends.gpu.once as m; m.main(sys.argv[1])"
)
_FAULT = re.compile(r"^=+ (\S.*)\n(?:=+ .*\n){0,3}?=+  +(?:at|and|by) ", re.MULTILINE)
"""Any report that goes on to a place in the kernel: an error, a warning of a race, or a cluster's fault."""
_SUMMARY = re.compile(r"^=+ \w+ SUMMARY: (\d+)", re.MULTILINE)
_LOG_LENGTH = 4000


def find_sanitizer() -> str:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes if home)]
    if not (path := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))):
        raise MachineError(
            "--sanitize needs compute-sanitizer on PATH or in CUDA_HOME; it comes with the CUDA Toolkit, "
            "and with `conda install -c conda-forge cuda-sanitizer-api`"
        )
    return path


def sanitize(gpu: int, candidate: Candidate, buffers: Sequence[Buffer], scratch: Path) -> None:
    """Raises Failure for what it finds, and MachineError where it cannot look."""
    (order := scratch / "sanitize.pickle").write_bytes(pickle.dumps((gpu, candidate, buffers), protocol=5))
    for tool, options in TOOLS.items():
        command = [
            find_sanitizer(),
            "--tool",
            tool,
            *options,
            "--report-api-errors",
            "no",
            "--print-limit",
            "5",
        ]
        command += ["--show-backtrace", "device", sys.executable, "-c", _LAUNCH_ONCE, str(order), *sys.path]
        try:
            ran = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=LIMIT_S)
        except subprocess.TimeoutExpired as error:
            raise MachineError(
                f"{tool} took over {LIMIT_S} s; use --sanitize on a smaller workload"
            ) from error
        judge(tool, (ran.stdout + ran.stderr).strip(), ran.returncode)


def judge(tool: str, report: str, status: int) -> None:
    fault = _FAULT.search(report.replace("COMPUTE-SANITIZER\n", "\n"))
    if fault:
        raise Failure("wrong_result", f"{tool} finds: {fault[1][:200]}", log=report[:_LOG_LENGTH])
    if status or "Error: " in report or any(map(int, _SUMMARY.findall(report))):
        raise MachineError(f"compute-sanitizer cannot run the kernel here: {report[-500:]}")
