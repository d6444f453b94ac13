"""The coordinator's ends of the build tasks and the measuring actors."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from tuner.build.cache import Cache
from tuner.build.pool import BuildPool
from tuner.cluster import node
from tuner.cluster.bundle import Bundle
from tuner.measure.measurer import MeasurerLost
from tuner.problem.spec.kernel import Kernel
from tuner.records.build import Build, Program, Toolchain
from tuner.system.errors import InputError, MachineError

BUILD_RETRIES = 10
_LOOK_EVERY_S = 1


@dataclass(frozen=True)
class Node:
    """A machine of the cluster."""

    id: str
    name: str
    cores: int
    gpus: int


def living_nodes() -> list[Node]:
    return [
        Node(
            about["NodeID"],
            f"the node {about['NodeName']} ({about['NodeManagerHostname']}, {about['NodeID'][:8]})",
            int(about["Resources"].get("CPU", 0)),
            int(about["Resources"].get("GPU", 0)),
        )
        for about in ray.nodes()
        if about["Alive"]
    ]


def among(nodes: Sequence[Node]) -> dict[str, str]:
    """The `label_selector` that keeps a task or an actor on these nodes."""
    return {"ray.io/node-id": f"in({','.join(node.id for node in nodes)})"}


def last_line(error: Exception) -> str:
    """Ray's errors hold whole tracebacks."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    return (str(cause).strip().splitlines() or [type(cause).__name__])[-1]


class RayBuildPool(BuildPool):
    """The cache stays here. `builders` has the nodes that may build for each target."""

    def __init__(
        self,
        toolchain: Toolchain,
        builders: Mapping[str, Sequence[Node]],
        cache: Cache,
        jobs: int,
        kernel: Kernel,
    ) -> None:
        # The nodes get the headers as they were read, so an edit during the run does no harm.
        super().__init__(toolchain, next(iter(builders)), cache, jobs, lambda: None)
        sources = [variant.source for variant in kernel.variants]
        self._builders = builders
        self._bundle = ray.put(Bundle.of_sources(sources))
        self._tasks = {
            target: ray.remote(num_cpus=1, max_retries=BUILD_RETRIES, label_selector=among(nodes))(node.build)
            for target, nodes in builders.items()
        }
        self._language = kernel.language.name
        self._ending = threading.Event()

    def _compile(self, program: Program, arch: str) -> Build:
        target = arch if arch in self._builders else arch.rstrip("af")
        try:
            task = self._tasks[target].remote(
                self._bundle,
                program,
                self._language,
                self.toolchain.backend,
                self.toolchain.description,
                arch,
            )
            built = self._outcome(task, self._builders[target])
        except RayError as error:
            raise MachineError(f"Ray cannot build: {last_line(error)}; the same command resumes") from error
        if isinstance(built, InputError):
            raise built
        if isinstance(built, Exception):
            raise MachineError(f"a node cannot build: {built}")
        return built

    def _outcome(self, task: Any, nodes: Sequence[Node]) -> Build | Exception:
        """Ray runs the task again when its node is lost, but would wait for ever if none is left."""
        looks = 0
        while not self._ending.is_set():
            with suppress(GetTimeoutError):
                return ray.get(task, timeout=_LOOK_EVERY_S)
            looks += 1
            if looks % 10 == 0 and not set(nodes) & set(living_nodes()):
                raise MachineError("every node that could build is lost; the same command resumes")
        ray.cancel(task, force=True)
        raise MachineError("the run has ended")

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        super().__exit__()


class RemoteWorker:
    """A `Process` on a node. Its actor starts another worker at the first call after `close`."""

    def __init__(self, actor: Any, name: str) -> None:
        self._actor = actor
        self._name = name

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        try:
            returned = ray.get(self._actor.call.remote(method, arguments, timeout_s))
        except RayTaskError as error:
            raise MeasurerLost(f"{self._name} failed ({last_line(error)})") from error
        except RayError as error:
            raise MeasurerLost(f"{self._name} is lost") from error
        if isinstance(returned, Exception):
            raise returned
        return returned

    def close(self) -> None:
        self._actor.retire.remote()  # An actor takes its calls in order, so there is no need to wait.
