"""The kernel of a function that is passed to `optimize`, whose other arguments stand in for a spec."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.backends.function.backend import PythonFunctions
from tuner.backends.function.calling import Signature
from tuner.backends.function.given import SOURCE_NAME, name_of, source_of
from tuner.backends.registry import BACKENDS
from tuner.problem.language import Language, Source
from tuner.problem.spec.document import Document, Key, validate
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.lookup import plain
from tuner.problem.spec.workloads import WorkloadSource
from tuner.records.values import Value


@dataclass(frozen=True, kw_only=True)
class _CallDocument(Document):
    """A spec whose function is at hand, and in no file."""

    function_source: Source

    def source(
        self, language: Language, name: str, include: Sequence[Path], flags: Sequence[str], *keys: Key
    ) -> Source:
        return self.function_source


def kernel_of(
    function: Callable[..., Any],
    keys: Mapping[str, Any],
    inputs: Any,
    workloads: Sequence[WorkloadSource] | WorkloadSource,
    conf: Path | None,
) -> tuple[Kernel, Sequence[WorkloadSource]]:
    """`keys` are those of a spec. Also returns the workloads that the kernel's own do not stand for."""
    sources = [workloads] if isinstance(workloads, Mapping | str | Path) else list(workloads)
    spec = {"kernel": {"source": SOURCE_NAME, "name": name_of(function), "language": PythonFunctions.name}}
    data = plain(spec | {key: value for key, value in keys.items() if value is not None})
    if isinstance(data.get("constraints"), str):
        data["constraints"] = [data["constraints"]]
    listed = plain([source for source in sources if isinstance(source, Mapping)])
    if listed:
        data["workloads"] = listed
    elif callable(inputs):
        data |= _workloads_of(Signature(inputs, "inputs"), bool(sources))
    document = _CallDocument("tuner.optimize", Path.cwd(), data=data, function_source=source_of(function))
    kernel = Kernel(validate(data, document), document, BACKENDS, conf)
    return kernel, () if len(listed) == len(sources) else sources


def _workloads_of(inputs: Signature, has_shapes: bool) -> dict[str, Any]:
    """The variables of a shape or a CSV file are what `inputs` takes. One without a default is a size."""
    if not has_shapes:
        return {}
    sizes = [name for name in inputs.names if name != "rng" and name not in inputs.defaults]
    others = {name: value for name, value in inputs.defaults.items() if isinstance(value, Value)}
    return {"workloads": [dict.fromkeys(sizes, 1) | others], "shape_order": sizes}
