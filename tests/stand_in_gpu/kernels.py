"""Runs the kernels that the stand-in's driver launches: Triton's by its interpreter, check.cu as C++."""

import ctypes
import itertools
import math
import os
import pickle
import re
import subprocess
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.runtime import JITFunction, interpreter
from triton.tools.tensor_descriptor import TensorDescriptor

import tuner.backends.gpu
from tuner.records.buffers import Errors
from tuner.system.digest import digest
from tuner.triton_autotune.packing import pack

FOLDER = "STAND_IN_GPU_FOLDER"
"""The variable that says where the helpers' library and the source of each cubin lie."""
_LAUNCHES = itertools.count()


def made_up_ms(grid):
    """So long that a finalist's check makes do with a few launches."""
    return 60 * (1 + math.log2(math.prod(grid)))


def build_helpers(folder):
    source = Path(__file__).with_name("helpers.cpp")
    include = Path(tuner.backends.gpu.__file__).parent
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", f"-I{include}"]
    subprocess.run(["c++", *flags, source, "-o", folder / "helpers.so"], check=True)


def note_source(image, source, warps):
    path = Path(os.environ[FOLDER], digest(image))
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}.{id(source)}")
        draft.write_bytes(pack((source, warps)))
        draft.replace(path)


def function_in(image, name):
    """It takes a grid, and the bytes of each parameter."""
    path = Path(os.environ[FOLDER], digest(image))
    if path.exists():
        return partial(_run_cubin, path)
    return partial(_run_helper, ctypes.CDLL(path.with_name("helpers.so")), name)


def _run_helper(library, name, grid, parameters):
    if name == "sweep":
        return
    is_comparison = name == "compare_floats"
    kinds = [ctypes.c_double if is_comparison and at in (9, 10) else ctypes.c_uint64 for at in range(12)]
    values = [kind.from_buffer_copy(raw) for kind, raw in zip(kinds, parameters, strict=False)]
    # A comparison's first threads each hand in one of the sums.
    for row, thread in itertools.product(range(grid[1]), range(len(Errors._fields) if is_comparison else 1)):
        library.be(row, thread)
        getattr(library, name)(*values)


def _run_cubin(path, grid, parameters):
    source, warps = _source_at(path)
    waiting = iter(parameters)
    kinds = enumerate(source.signature.values())
    interpret(source, warps, grid, [_unpacked(source, (at,), kind, waiting) for at, kind in kinds])


@cache
def _source_at(path):
    return pickle.loads(path.read_bytes())


def _unpacked(source, place, kind, waiting):
    if isinstance(kind, tuple):
        items = [_unpacked(source, (*place, at), item, waiting) for at, item in enumerate(kind)]
        return getattr(kind, "_make", tuple)(items)
    if kind == "constexpr":
        return source.constants[place]
    raw = next(waiting)
    if kind.startswith("tensordesc"):
        dtype, sizes = re.search(r"<(\w+)\[(.*)\]", kind).groups()
        block = list(map(int, sizes.split(",")))
        numbers = [int.from_bytes(next(waiting), "little") for _ in 2 * block]
        return TensorDescriptor(_pointer(dtype, raw), numbers[: len(block)], numbers[len(block) :], block)
    if kind.startswith("*"):
        return _pointer(kind[1:], raw)
    if kind.startswith("fp"):
        return np.frombuffer(raw, f"f{len(raw)}").item()
    return int.from_bytes(raw, "little", signed=kind.startswith("i"))


def _pointer(kind, raw):
    dtype = tl.str_to_ty(kind, None)
    return SimpleNamespace(data_ptr=lambda: int.from_bytes(raw[:8], "little"), dtype=dtype)


@cache
def _rewritten(function):
    return interpreter.FunctionRewriter(function).rewrite_ast()


def interpret(source, warps, grid, values):
    kernel = _rewritten(source.fn.fn)
    launch_number = next(_LAUNCHES)
    parameters = zip(source.fn.params, values, strict=True)
    arguments = [v if parameter.is_constexpr else interpreter._implicit_cvt(v) for parameter, v in parameters]
    scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        with (
            patch.object(JITFunction, "__call__", lambda self, *a, **k: _rewritten(self.fn)(*a, **k)),
            patch.object(tl.extra.cuda, "num_warps", lambda: warps),
            patch.object(tl.extra.cuda, "globaltimer", lambda: launch_number << 10),
            np.errstate(all="ignore"),
        ):
            interpreter.interpreter_builder.set_grid_dim(*grid)
            for block in itertools.product(*map(range, grid)):
                interpreter.interpreter_builder.set_grid_idx(*block)
                kernel(*arguments)
    finally:
        scope.restore()
