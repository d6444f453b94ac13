"""The peer of end_to_end.py: compiles and times a conf's configurations one after another.

It is as lean as that can be: one process, the tuner's own compiler options, no check, no database and no
final rounds.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu.calls import BoundLaunch, describe_gpu, ok, word
from tuner.backends.registry import BACKENDS, load_kernel
from tuner.build.worker import Compiler
from tuner.problem.spec.problem import SpecProblem
from tuner.records.steps import Launch, Scalar

WARMUP, ITERS = 5, 20


def main(conf: Path, scratch: Path) -> None:
    kernel, gpu = load_kernel("matmul", conf), describe_gpu(0)
    problem, toolchain = SpecProblem(kernel, kernel.variables, gpu), BACKENDS["tile"].find_toolchain("nvrtc")
    ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(0))))
    stream, start, stop = (
        ok(driver.cuStreamCreate(0)),
        ok(driver.cuEventCreate(0)),
        ok(driver.cuEventCreate(0)),
    )
    pointers = {}
    for name, array in problem.arrays.items():
        pointers[name] = int(ok(driver.cuMemAlloc(array.nbytes)))
        data = np.random.default_rng(0).random(array.shape, np.float32).astype(array.dtype)
        ok(driver.cuMemcpyHtoD(pointers[name], data.ctypes.data, data.nbytes))

    compiler, times = Compiler(scratch), []
    for configuration in map(problem.space.configuration, problem.space.grid()):
        build = compiler.compile(
            BACKENDS["tile"], problem.program(configuration), toolchain, f"sm_{gpu.arch}"
        )
        function = ok(driver.cuModuleGetFunction(ok(driver.cuModuleLoadData(build.image)), b"matmul"))
        (step,) = problem.steps(configuration)
        assert isinstance(step, Launch)
        arguments = [a.data if isinstance(a, Scalar) else word(pointers[str(a)]) for a in step.arguments]
        launch = BoundLaunch(function, stream, arguments, step.grid, step.block)
        for count, event in [(WARMUP, start), (ITERS, stop)]:
            for _ in range(count):
                launch()
            ok(driver.cuEventRecord(event, stream))
        ok(driver.cuEventSynchronize(stop))
        times.append(ok(driver.cuEventElapsedTime(start, stop)) / ITERS)
    print(len(times), min(times))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
