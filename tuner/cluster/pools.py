"""Finds the nodes that may take part, and starts a measurer on each of their GPUs."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

import tuner
from tuner.backends.base import Backend
from tuner.build.cache import Cache
from tuner.build.choice import choose_compiler, first_toolchain
from tuner.build.pool import BuildPool
from tuner.cluster.bundle import Bundle
from tuner.cluster.connection import connected
from tuner.cluster.node import MeasuringActor, Survey, survey
from tuner.cluster.remote import Node, RayBuildPool, RemoteWorker, among, last_line, living_nodes
from tuner.measure import measurer
from tuner.measure.device_pool import DevicePool, pools_by_model, target_of
from tuner.measure.measurer import Processor
from tuner.measure.options import MeasureOptions
from tuner.problem.spec.kernel import Kernel
from tuner.records.build import Toolchain
from tuner.system.errors import MachineError

log = logging.getLogger(__name__)

SURVEY_S = 120
GRACE_S = 30
"""How long the other measurers are waited for once the first is ready. Another job may hold their GPUs."""
MAX_JOBS = 1024


def open_pools(
    stack: ExitStack, kernel: Kernel, options: MeasureOptions, backend: Backend
) -> list[DevicePool]:
    toolchain = first_toolchain(kernel, options.backend)
    cache = Cache(options.cache_dir)
    with BuildPool(toolchain, "", cache, 1, kernel.source.require_unchanged) as here:
        choose_compiler(here, kernel, options.backend)
    toolchain = here.toolchain
    stack.enter_context(connected(options.ray_address))
    nodes = [node for node in living_nodes() if node.cores or node.gpus]
    backend = backend.on_cluster(any(node.gpus for node in nodes))
    on_gpu = backend.on_gpu
    if on_gpu and not any(node.gpus for node in nodes):
        raise MachineError("the Ray cluster has no GPU; check `ray status` and CUDA_VISIBLE_DEVICES")
    surveys = _accepted(nodes, backend.name, toolchain)
    # Half of the cores stay with the compilers. The nodes take turns, in case --workers cuts the list short.
    places = [
        (number, node)
        for node in surveys
        for number in range(node.gpus if on_gpu else min(node.cores, max(node.cores // 2, 1)))
    ]
    places = sorted(places, key=lambda place: place[0])[: options.workers]
    processors = _processors(stack, [node for _, node in places], kernel, backend)
    # A host kernel may be built with -march=native.
    builders = {
        target_of(hardware): [n for n, s in surveys.items() if n.cores and (on_gpu or s.cpu == hardware)]
        for hardware in {processor.hardware for processor in processors}
    }
    if not all(builders.values()):
        raise MachineError("no node of the Ray cluster has a core to build on")
    cores = sum(node.cores for node in surveys) - (0 if on_gpu else sum(node.cores > 1 for _, node in places))
    pool = RayBuildPool(toolchain, builders, cache, options.jobs or min(cores, MAX_JOBS), kernel)
    return pools_by_model(
        stack, processors, backend, stack.enter_context(pool), remote=options.ray_address is not None
    )


def _accepted(nodes: Sequence[Node], language: str, toolchain: Toolchain) -> dict[Node, Survey]:
    """Times from two toolchains must not mix, so each node needs the coordinator's."""
    task = ray.remote(survey)
    asked = [
        task.options(num_cpus=0, label_selector=among([node])).remote(language, toolchain.backend)
        for node in nodes
    ]
    answered, _ = ray.wait(asked, num_returns=len(asked), timeout=SURVEY_S)
    accepted = {}
    refusals = []
    for node, answer in zip(nodes, asked, strict=True):
        try:
            found = ray.get(answer) if answer in answered else None
        except RayError as error:
            refusals.append(f"{node.name}: it cannot run the tuner ({last_line(error)})")
            continue
        if found is None:
            ray.cancel(answer)
            refusals.append(f"{node.name}: it does not answer")
        elif found.version != tuner.__version__:
            refusals.append(f"{node.name}: it has tuner {found.version}, not {tuner.__version__}")
        elif found.toolchain != toolchain.description:
            refusals.append(
                f"{node.name}: its toolchain is '{found.toolchain}', not '{toolchain.description}'"
            )
        else:
            accepted[node] = found
    if refusals and not accepted:
        raise MachineError("refusing every node: " + "; ".join(refusals))
    for refusal in refusals:
        log.warning("refusing %s", refusal)
    return accepted


def _processors(stack: ExitStack, nodes: Sequence[Node], kernel: Kernel, backend: Backend) -> list[Processor]:
    """One for each entry of `nodes` whose GPU or core is free."""
    on_gpu = backend.on_gpu
    bundle = ray.put(Bundle.beside(kernel.baseline.path) if kernel.baseline else Bundle({}))
    actors: Any = ray.remote(MeasuringActor)
    opening = {}
    for node in nodes:
        # A node's only core is shared with its compiler.
        needs = {"num_gpus": int(on_gpu), "num_cpus": int(not on_gpu and node.cores > 1)}
        actor = actors.options(**needs, label_selector=among([node])).remote(
            backend.worker or measurer.WORKER, bundle
        )
        stack.callback(ray.kill, actor)
        opening[actor.open.remote(on_gpu)] = node, actor
    kind = "GPU" if on_gpu else "core"
    processors = []
    if opening and not ray.wait(list(opening), timeout=GRACE_S)[0]:
        log.warning("waiting for a free %s in the Ray cluster", kind)
        ray.wait(list(opening))
    ready = set(ray.wait(list(opening), num_returns=len(opening), timeout=GRACE_S)[0])
    for answer, (node, actor) in opening.items():
        name = f"a {kind} of {node.name}"
        try:
            hardware = ray.get(answer) if answer in ready else MachineError("it is in use")
        except RayError as error:
            hardware = MachineError(last_line(error))
        if isinstance(hardware, Exception):
            log.warning("leaving out %s: %s", name, hardware)
            ray.kill(actor)
        else:
            start = partial(RemoteWorker, actor, name)
            processors.append(Processor(name, hardware, 0 if on_gpu else None, start(), start))
    if not processors:
        raise MachineError(f"no {kind} of the Ray cluster can measure")
    return sorted(processors, key=lambda processor: processor.hardware.name)
