"""The live device of a spec: which problem, arguments and oracle it has, and what its study is about."""

from dataclasses import replace
from functools import lru_cache

from tuner.backends.registry import backend_of
from tuner.checking.data import Data
from tuner.checking.given import Given
from tuner.checking.of_spec import oracle_of
from tuner.measure.device_pool import DevicePool
from tuner.measure.generated import GeneratedArguments
from tuner.measure.live import CHECKS, LiveDevice
from tuner.measure.options import MeasureOptions
from tuner.measure.sanitizer import find_sanitizer
from tuner.measure.worker import Baseline
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import FunctionProblem, ProgramProblem, SpecProblem, problem_of
from tuner.problem.spec.snapshot import snapshot_of
from tuner.problem.subject import Subject
from tuner.records.checked_against import OWN_CHECK
from tuner.records.objectives import in_fingerprint
from tuner.records.values import Configuration, Workload
from tuner.system.code_digest import behaviour_digest
from tuner.system.errors import InputError


def device_of(
    devices: DevicePool, problem: SpecProblem, options: MeasureOptions, given: Given | None = None
) -> LiveDevice:
    if options.sanitize and isinstance(problem, FunctionProblem):
        raise InputError(
            "--sanitize is for GPU kernels; for a function, put compute-sanitizer before `tuner run`"
        )
    if options.sanitize and not problem.kernel.language.on_gpu:
        raise InputError("--sanitize is for GPU kernels; for a host kernel, leave it out")
    if options.sanitize and options.ray_address is None:
        find_sanitizer()  # Its lack shows before the search, not after it.
    device = _device_of(devices, problem, options, given)

    def resized(sizes: Workload, visitor: Configuration | None) -> LiveDevice:
        if visitor is not None:
            values = {**problem.context, **sizes, **problem.first}
            if not problem.kernel.broken_by(values):
                visitor = problem.first
            elif _needs_default(problem, device.subject):
                raise InputError("the configuration that stands in for a reference is not legal there")
        other = problem_of(problem.kernel, {**problem.workload, **sizes}, devices.hardware, visitor)
        found = device_of(devices, other, options, given)
        if visitor is not None:
            found.trust_failures()
        return found

    device.resized = resized
    return device


def _needs_default(problem: SpecProblem, subject: Subject) -> bool:
    """Whether the default gives the right results."""
    if isinstance(problem, ProgramProblem):
        return problem.command.section.kernels is not None
    return not subject.has_reference


def _device_of(
    devices: DevicePool, problem: SpecProblem, options: MeasureOptions, given: Given | None
) -> LiveDevice:
    if isinstance(problem, ProgramProblem):
        return _of_program(devices, problem, options)
    if options.policy.rotating is not None:
        options = replace(options, policy=replace(options.policy, rotating=problem.kernel.rotating))
    if isinstance(problem, FunctionProblem):
        return _of_function(devices, problem, options)
    return _of_kernel(devices, problem, options, given)


def _of_program(devices: DevicePool, problem: ProgramProblem, options: MeasureOptions) -> LiveDevice:
    from tuner.measure.program.device import ProgramDevice, options_for

    options = options_for(problem, options)
    return ProgramDevice(devices, _subject(devices, problem, options), problem, options)


def _of_function(devices: DevicePool, problem: FunctionProblem, options: MeasureOptions) -> LiveDevice:
    from tuner.measure.function.devices import function_device

    return function_device(devices, _subject(devices, problem, options), problem, options)


def _of_kernel(
    devices: DevicePool, problem: SpecProblem, options: MeasureOptions, given: Given | None
) -> LiveDevice:
    kernel = problem.kernel
    data = Data(problem, given)
    oracle = oracle_of(data)
    arguments = GeneratedArguments(data, oracle, devices.memory, devices.hardware, options.policy.cold_l2)
    subject = _subject(devices, problem, options)
    subject = replace(subject, has_reference=data.has_reference or not data.compared)
    if data.has_check and not data.compared:
        subject = replace(subject, checked_against=OWN_CHECK)
    from_python = data.identity() if problem.visitor is None else {}
    if from_python:
        subject = replace(subject, fingerprint=subject.fingerprint | from_python, invocation={})
    if given and given.check:
        checked_under = subject.checked_under | {"check=": behaviour_digest([given.check])}
        subject = replace(subject, checked_under=checked_under)
    baseline = None
    if kernel.baseline:
        baseline = Baseline(kernel.baseline, problem.scalars(problem.first), problem.variables)
    return LiveDevice(devices, subject, problem, arguments, oracle, options, baseline)


def _subject(devices: DevicePool, problem: SpecProblem, options: MeasureOptions) -> Subject:
    kernel = problem.kernel
    toolchain = devices.pool.toolchain.description
    conditions = {"device": devices.hardware.name, "toolchain": toolchain, "timing": str(options.policy)}
    invocation = {
        "spec": kernel.origin,
        "backend": backend_of(kernel).compiler_of(toolchain),
        "conf": options.conf and kernel.conf and str(kernel.conf.resolve()),
    }
    checked_under = _checked_under(kernel)
    confirmed_under = {"checks": CHECKS}
    if kernel.baseline:
        confirmed_under["baseline"] = kernel.baseline.digest()
    confirmed_under |= {key: checked_under[key] for key in ("reference", "check") if key in checked_under}
    if options.sanitize:
        confirmed_under["sanitized"] = "yes"
    return Subject(
        kernel.name,
        problem.workload,
        problem.space,
        devices.hardware,
        toolchain,
        kernel.identity() | conditions | in_fingerprint(options.objective),
        problem.default,
        kernel.baseline.name if kernel.baseline else None,
        problem.flops,
        problem.bytes,
        invocation=invocation if kernel.document.root else {},
        confirmed_under=confirmed_under,
        checked_under=checked_under,
        conf=kernel.conf.name if kernel.conf else None,
        snapshot=_snapshot_of(kernel),
    )


@lru_cache(1)
def _checked_under(kernel: Kernel) -> dict[str, str]:
    """A fingerprint has the files of these functions, and not the helpers that those import."""
    functions = {"reference": kernel.reference, "check": kernel.check, "inputs": kernel.inputs}
    functions |= {f"the dataset {function.name}": function for function in kernel.datasets}
    for leaf in kernel.leaves:
        init = leaf.argument.init or ""
        if ".py:" in init:
            functions[f"the init of {leaf.name}"] = kernel.document.function(init, *leaf.keys, "init")
    return {key: function.digest() for key, function in functions.items() if function}


_snapshot_of = lru_cache(1)(snapshot_of)
"""A run has one kernel, and may have thousands of workloads."""
