"""What every Problem, Arguments and Oracle must do. A new one adds a maker of devices to MAKERS.

Each maker gives three right configurations, and a last one that is wrong.
"""

import ast
import pickle
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import yaml
from support import ROOT, write_kernel

from tuner.backends.registry import load_kernel
from tuner.checking.given import Given
from tuner.measure.live import LiveDevice
from tuner.measure.machine import Machine
from tuner.measure.of_spec import device_of
from tuner.problem.spec.problem import problem_of
from tuner.records.values import Configuration
from tuner.run.options import Options

BODY = "EACH(i) y[i] = (2 + (A == 4)) * x[i];"


@dataclass
class Sample:
    device: LiveDevice
    right: list[Configuration]
    wrong: Configuration

    def measured(self, configuration):
        build = self.device.build(configuration).result()
        return self.device.measure(configuration, build, float("inf"), {})


def of_spec(stack, spec, given=None):
    kernel = load_kernel(spec)
    machine = stack.enter_context(Machine(kernel, Options()))
    device = device_of(machine, problem_of(kernel, kernel.variables, machine.hardware), Options(), given)
    *right, wrong = (Configuration(A=value) for value in (1, 2, 3, 4))
    return Sample(device, right, wrong)


def with_reference(stack, request):
    return of_spec(stack, write_kernel(BODY))


def with_the_defaults_results(stack, request):
    return of_spec(stack, write_kernel(BODY, reference=None))


def with_own_check(stack, request):
    def check(x, y):
        assert (y == 2 * x).all()

    return of_spec(stack, write_kernel(BODY, reference=None), Given(check=check))


def whole_program(stack, request):
    spec = {"command": {"run": ["test", "{A}", "-lt", "4"]}, "parameters": {"A": [1, 2, 3, 4]}}
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    return of_spec(stack, "spec.yaml")


def python_function(stack, request):
    Path("f.py").write_text("def f(A):\n    return 2.0 + (A == 4)\n")
    spec = {
        "kernel": {"source": "f.py", "name": "f", "language": "python"},
        "parameters": {"A": [1, 2, 3, 4]},
    }
    return of_spec(stack, spec)


def triton_call(stack, request, **extras):
    import drop_in_kernels as kernels

    import tuner
    from tuner.measure.shared import gpu as card
    from tuner.triton_autotune.call import Invocation
    from tuner.triton_autotune.device import POLICY, CallDevice
    from tuner.triton_autotune.identity import subject_of
    from tuner.triton_autotune.problem import CallProblem
    from tuner.triton_autotune.settings import Settings
    from tuner.triton_autotune.workers import Processes

    gpu = stack.enter_context(kernels.any_gpu(request))
    autotuner = tuner.autotune(kernels.configs(kernels.DRIFTS), ["n"], **extras)(kernels.add)
    tensors = [gpu.random(kernels.N) for _ in range(3)]
    call = Invocation(autotuner, (*tensors, kernels.N, 1), {"grid": kernels.blocks, "warmup": False})
    hardware = card.current_hardware()
    candidates = call.candidates(hardware)
    processes = stack.enter_context(closing(Processes(Settings("unused:", False, 1))))
    devices = processes.devices_for(card.current_index(), hardware)
    problem = CallProblem(call, candidates, hardware)
    subject = subject_of(call, candidates, hardware)
    wrong, *right = candidates.listed
    return Sample(CallDevice(devices, subject, call, problem, Options(policy=POLICY)), right, wrong)


MAKERS = {
    "a reference": with_reference,
    "the default's results": with_the_defaults_results,
    "a check": with_own_check,
    "a whole program": whole_program,
    "a function": python_function,
    "a call and a vote": triton_call,
    "a call and a reference": partial(triton_call, reference=lambda x, y: {"out": x + y}),
    "a call and a check": partial(triton_call, check=lambda x, y, out: out == x + y),
}


@pytest.fixture(params=MAKERS)
def sample(request):
    with ExitStack() as stack:
        yield MAKERS[request.param](stack, request)


def test_a_problem_says_the_same_each_time_in_a_form_that_a_worker_can_take(sample):
    problem = sample.device.problem
    keys = set()
    for configuration in sample.right:
        assert problem.program(configuration) == problem.program(configuration)
        build = sample.device.build(configuration).result()
        candidate = problem.candidate(configuration, build)
        assert pickle.loads(pickle.dumps(candidate)).key == problem.candidate(configuration, build).key
        assert all({"grid", "block"} <= sizes.keys() for sizes in problem.launch_sizes(configuration, build))
        keys.add(candidate.key)
    assert len(keys) == len(sample.right)


def test_arguments_reach_a_worker_that_was_replaced_at_any_point(sample):
    device = sample.device
    first, second, third = sample.right
    assert sample.measured(first).ok
    device.measurer.retire()
    assert sample.measured(second).ok and sample.measured(third).ok
    device.measurer.retire()
    assert not device.conclude(sample.right).refused
    device.measurer.retire()
    device.vet(first, float("inf"))
    device.measurer.retire()
    with device.rounds(float("inf")) as rounds:
        assert rounds.enter(second)() > 0


def test_an_oracle_refuses_the_wrong_one_alone_at_its_launch_or_at_the_end(sample):
    measurements = [sample.measured(c) for c in [sample.right[0], sample.wrong, *sample.right[1:]]]
    verdict = sample.device.conclude([m.params for m in measurements if m.ok])
    reasons = {m.params: m.reason for m in measurements if not m.ok}
    reasons |= {configuration: failure.reason for configuration, failure in verdict.refused.items()}
    assert list(reasons) == [sample.wrong] and reasons[sample.wrong]
    assert not verdict.passed_over


def test_tritons_private_names_are_imported_in_one_file():
    public = re.compile(r"triton(\.language|\.testing)?")
    found = set()
    for path in (ROOT / "tuner").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(name.partition(".")[0] == "triton" and not public.fullmatch(name) for name in names):
                found.add(path.relative_to(ROOT).as_posix())
    assert found == {"tuner/backends/triton/internals.py"}
