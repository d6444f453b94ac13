"""What the tests share: small kernels, tables, and ways to run the command line."""

import contextlib
import io
import itertools
import json
import logging
import os
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml

from tuner.cli import main

ROOT = Path(__file__).parents[1]
DATABASE = "studies/tuner.db"

SAMPLE_CONF = """\
tile 64 64 32
tile 128 64 32
tile 64 128 32
tile 128 128 32
load_latency 2 5 8
store_latency 2 5 8
"""

# One body serves as a host kernel and as a CUDA kernel. EACH(i) visits the indices below n.
PRELUDE = {
    "host": """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#define KERNEL extern "C" void
#define EACH(i) for (int i = 0; i < n; ++i)
#define FIRST true
#define ABORT() abort()
inline long now_ns() {
  timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1000000000L + t.tv_nsec;
}
inline void spin_us(long us) {
  if (const char* address = getenv("SPUN_NS_AT")) {  // See spin_clock.py.
    *(long*)atol(address) += 1000 * us;
    if (us < 5000) return;
  }
  for (long end = now_ns() + 1000 * us; now_ns() < end;) {}
}
""",
    "cuda": """
#include <stdio.h>
#define KERNEL extern "C" __global__ void
#define EACH(i) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
#define FIRST (blockIdx.x + threadIdx.x == 0)
#define ABORT() __trap()
__device__ inline long now_ns() { long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
__device__ inline void spin_us(long us) { for (long end = now_ns() + 1000 * us; now_ns() < end;) {} }
""",
}

DOUBLING = "EACH(i) y[i] = 2 * x[i];"


def write_kernel(body=DOUBLING, language="host", *, signature="float* y, float* x, int n", preamble="",
                 reference="return {'y': 2 * x}", **keys):  # fmt: skip
    """Writes kernel.cu, reference.py and spec.yaml into the working directory; `keys` replace the spec's."""
    spec = {
        "kernel": {"source": "kernel.cu", "name": "twice", "language": language} | keys.pop("kernel", {}),
        "parameters": {"A": [1, 2, 3, 4]},
        "workloads": [{"N": 1000}],
        "arguments": [
            {"name": "y", "dtype": "float32", "shape": ["N"], "role": "output"},
            {"name": "x", "dtype": "float32", "shape": ["N"]},
            {"name": "n", "dtype": "int32", "value": "N"},
        ],
        "launch": {"grid": [4], "block": [128]} if language == "cuda" else None,
        "reference": reference and "reference.py:twice",
    } | keys
    # Every parameter reaches the binary, so that no two configurations share a measurement.
    names = [name for name in spec["parameters"] or [] if name in "ABC"]
    marks = "".join(f"{'__device__ ' * (language == 'cuda')}int mark_{name} = {name};\n" for name in names)
    Path("kernel.cu").write_text(
        f"{PRELUDE[language]}{marks}{preamble}\nKERNEL twice({signature}) {{\n{body}\n}}\n"
    )
    Path("reference.py").write_text(f"import numpy as np\ndef twice(x, **others):\n    {reference}\n")
    Path("spec.yaml").write_text(
        yaml.safe_dump({k: v for k, v in spec.items() if v is not None}, sort_keys=False)
    )
    return "spec.yaml"


def wrap_compiler(monkeypatch, script):
    """A stand-in for the C++ compiler that runs `script` with the source in $source, then really compiles."""
    Path("cxx").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && exec echo {Path.cwd()}\nsource=$(cat)\n{script}\n'
        'printf "%s\\n" "$source" | c++ "$@"\n'
    )
    Path("cxx").chmod(0o755)
    monkeypatch.setenv("CXX", str(Path("cxx").resolve()))


def write_table(time_of, name="table.csv", **domains):
    """A made-up table. `time_of` gives a row's time, None for a compile error, or False for no row."""
    lines = [",".join([*domains, "time_ms", "status"])]
    for values in itertools.product(*domains.values()):
        if (time_ms := time_of(*values)) is not False:
            result = ["", "compile"] if time_ms is None else [time_ms, "ok"]
            lines.append(",".join(map(str, [*values, *result])))
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def bowl(a, b):
    return 1 + (a - 5) ** 2 / 10 + (b - 2) ** 2 / 7


def statuses(result, parameter="A"):
    return {m.params[parameter]: m.status for m in result.measurements}


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def first(self):
        assert self.status == 0, self.err
        return self.json["results"][0]


def cli(*words):
    """Runs the command line in this process, which saves a second of imports."""
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("tuner")
    with (
        mock.patch.object(sys, "argv", ["tuner", *map(str, words)]),
        mock.patch.object(signal, "signal"),
        mock.patch.multiple(logger, handlers=[], propagate=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            return Ran(ending.code, out.getvalue(), err.getvalue())
    raise AssertionError("the command line always exits")


def start(*words, **environment):
    command = [sys.executable, "-m", "tuner", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | environment, **pipes)


def finish(process):
    out, err = process.communicate(timeout=300)
    print(f"status {process.returncode}:", err)  # pytest shows it if the test fails.
    assert "Traceback" not in err, err
    return Ran(process.returncode, out, err)


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.05)


def restore(dump, database="old.db"):
    """Makes a database from a file of SQL in tests/fixtures."""
    Path(database).parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.executescript((ROOT / "tests/fixtures" / dump).read_text())
