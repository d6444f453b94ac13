"""A kernel: its spec, source and parameter values, checked against each other."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tuner import shipped
from tuner.digest import digest
from tuner.errors import InputError, did_you_mean
from tuner.problem import hardware
from tuner.problem.document import Document, Key, read_spec, validate
from tuner.problem.expressions import Expression
from tuner.problem.files import read_bytes
from tuner.problem.functions import NamedFunction
from tuner.problem.parameters import conditioned, read_conditions, read_parameters
from tuner.problem.scope import Scope, applies
from tuner.problem.sources import Source, read_source
from tuner.problem.spec import KernelSection, Spec
from tuner.problem.steps import StepTemplate, read_steps
from tuner.problem.values import IDENTIFIER, Configuration, Value

log = logging.getLogger(__name__)

DEFAULT_KERNEL = "matmul"

KernelSource = str | os.PathLike[str] | Mapping[str, Any]
"""A built-in kernel's name, the path of a spec or its folder, or a spec as a dict."""

# These choose which configurations are tried or how they are reported. A time stays valid when they change.
_NOT_IDENTITY = {"parameters", "space", "limits", "constraints", "default", "workloads", "shape_order",
                 "flops", "bytes", "baseline", "reuse", "only_for"}  # fmt: skip


def load_kernel(source: KernelSource, conf: Path | None = None) -> "Kernel":
    if isinstance(source, Mapping):
        document = Document("spec", Path.cwd())
        return Kernel(validate(source, document), document, conf)
    built_in = shipped.built_in_kernels()
    path = built_in[source] if isinstance(source, str) and source in built_in else Path(source)
    if path.suffix in (".cu", ".cpp", ".cc"):
        raise InputError(f"{path} is a source file, not a spec; `tuner init {path}` writes its spec")
    if not path.exists():
        raise InputError(f"'{source}' is no file and no built-in kernel{did_you_mean(str(source), built_in)}")
    return Kernel(*read_spec(path / "spec.yaml" if path.is_dir() else path), conf)


def with_arrays(source: KernelSource, arrays: Mapping[str, Any] | None) -> KernelSource:
    """In a spec that is a dict, an argument given as an array need not repeat its type and shape."""
    if not (arrays and isinstance(source, Mapping) and isinstance(source.get("arguments"), list)):
        return source
    known = {
        name: {"dtype": a.dtype.name, "shape": a.shape} for name, a in arrays.items() if hasattr(a, "dtype")
    }
    return {
        **source,
        "arguments": [
            {**known.get(a.get("name", ""), {}), **a} if isinstance(a, dict) else a
            for a in source["arguments"]
        ],
    }


class Kernel:
    def __init__(self, spec: Spec, document: Document, conf: Path | None = None) -> None:
        self.spec, self.document = spec, document
        self.name = spec.kernel.name.partition("<")[0].strip()
        self.options = {name: values[0] for name, values in spec.workload_options.items()}
        """The workload variables that a workload may leave out, with the values that they then have."""
        first = {name: values[0] for name, values in spec.workloads[0].items() if name != "weight"}
        self.variables = first | self.options
        self._sections: list[tuple[KernelSection, tuple[Key, ...]]] = [
            (spec.kernel, ("kernel",)),
            *((section, ("alternatives", index)) for index, section in enumerate(spec.alternatives)),
        ]
        self._sources = {section.source: self._read_source(section, keys) for section, keys in self._sections}
        files = {path: data for source in self._sources.values() for path, data in source.files.items()}
        self.source = replace(self.source_of(spec.kernel), files=files)
        """The main source, with the files of the alternatives too."""
        self.reference = self.function(spec.reference, "reference")
        self.baseline = self.function(spec.baseline, "baseline")
        self.conf = self._named_conf(conf) if conf else self._own_conf()
        axes, self.fallback, rules = read_parameters(spec, document, self.source, self.conf)
        self.parameters = [name for axis in axes for name in axis.parameters]

        self.context_names = [*self.variables, *hardware.VARIABLES]
        known = [*self.parameters, *self.context_names]
        self.scope = scope = Scope(document, known, spec.formulas)
        self._conditions = read_conditions(spec, scope, axes)
        self._check_choices()
        self.axes = conditioned(axes, self._conditions)
        self.constraints = [
            *(scope.read(text, "constraints", index) for index, text in enumerate(spec.constraints)),
            *map(scope.read_rule, rules),
        ]
        defines = spec.defines if isinstance(spec.defines, dict) else {name: name for name in spec.defines}
        self.defines = {name: scope.read(formula, "defines", name) for name, formula in defines.items()}
        self.reuse = [scope.read(c, "reuse", i, known=[*known, *defines]) for i, c in enumerate(spec.reuse)]
        self.scalars = {
            argument.name: scope.read(argument.value, "arguments", index, "value")
            for index, argument in enumerate(spec.arguments)
            if argument.value is not None
        }
        self.steps = list(read_steps(spec, scope))
        self._check_names()
        self._check_arguments()
        self.macros = [name for name in self.parameters if self._is_macro(name)]

    def completed(self, chosen: Mapping[str, Value], context: Mapping[str, Value]) -> Configuration:
        """`chosen`, with the default of every other parameter that exists for it, and none that does not."""
        values = {**context, **self.fallback, **chosen}
        exists = {name: when(values) for name, when in self._conditions.items()}
        return Configuration({name: values[name] for name in self.parameters if exists.get(name, True)})

    def has(self, configuration: Mapping[str, Value], context: Mapping[str, Value]) -> bool:
        """Whether it gives a value to just the parameters that exist for it."""
        return self.completed(configuration, context).keys() == configuration.keys()

    def broken_by(self, values: Mapping[str, Value]) -> list[Expression]:
        """The spec's own constraints that do not hold."""
        return [c for c in self.spec_constraints if applies(c, values) and not c(values)]

    def source_of(self, section: KernelSection) -> Source:
        return self._sources[section.source]

    @property
    def spec_constraints(self) -> list[Expression]:
        """Without the conf's, which only narrow one search."""
        return self.constraints[: len(self.spec.constraints)]

    @property
    def origin(self) -> str:
        """What names this kernel on a command line."""
        path = self.document.folder / Path(self.document.label).name
        return next((name for name, spec in shipped.built_in_kernels().items() if spec == path), str(path))

    def file(self, name: str, *keys: Key) -> Path:
        """A file that the spec names at `keys`."""
        if not (path := self.document.folder / name).is_file():
            raise self.document.error(f"no such file: {path}", *keys)
        return path.resolve()

    def function(self, text: str | None, *keys: Key) -> NamedFunction | None:
        if text is None:
            return None
        file, _, name = text.rpartition(":")
        return NamedFunction(self.file(file, *keys), name, self.document.where(*keys))

    def identity(self) -> dict[str, str]:
        """A digest of everything in the kernel's files that a time or a verdict depends on."""
        spec = self.spec.model_dump(mode="json", exclude=_NOT_IDENTITY, exclude_defaults=True)
        parts = {"spec": digest(spec), **self.source.digests}
        if self.reference:
            files = [self.reference.path]
        else:
            files, parts["default, which stands in for a reference"] = [], digest(self.spec.default)
        for index, argument in enumerate(self.spec.arguments):
            if match := re.fullmatch(r"(.+\.npy)|(.+\.py):\w+", argument.init or ""):
                files.append(self.file(match[1] or match[2], "arguments", index, "init"))
        for path in files:
            data = read_bytes(path, limit_mib=16384) if path.suffix == ".npy" else _script(path)
            parts[Path(os.path.relpath(path, self.document.folder)).as_posix()] = digest(data)
        return parts

    def _read_source(self, section: KernelSection, keys: tuple[Key, ...]) -> Source:
        folder, path = self.document.folder, self.file(section.source, *keys, "source")
        for index, name in enumerate(section.include):
            if not (folder / name).is_dir():
                raise self.document.error(f"no such folder: {folder / name}", *keys, "include", index)
        # Compilers run in the source's folder, so that is where the paths in flags start.
        flags = "\n".join(section.flags)
        searched = re.findall(r"^(?:-I|-isystem|--include-path)[=\s]?(.+)", flags, re.MULTILINE)
        forced = re.findall(r"^(?:-include|--pre-include)[=\s](.+)", flags, re.MULTILINE)
        include = [*(folder / name for name in section.include), *(path.parent / name for name in searched)]
        headers = [p / name for name in forced for p in [path.parent, *include] if (p / name).is_file()]
        return read_source(path, [p.resolve() for p in include], [p.resolve() for p in headers])

    def _named_conf(self, conf: Path) -> Path:
        """`wide` stands for wide.conf beside the spec, which a built-in kernel has deep in a package."""
        beside = self.document.folder / f"{conf}.conf"
        return beside if not conf.is_file() and beside.is_file() else conf

    def _own_conf(self) -> Path | None:
        name, folder = self.spec.space, self.document.folder
        if name is None:
            return None
        if self.spec.parameters:
            raise self.document.error("give 'space' or 'parameters', not both", "space")
        if not (folder / name).is_file() and (shipped.ROOT / name).is_file():
            # The matmul's conf is meant to be edited, so a copy in the working directory comes first.
            return Path(name) if Path(name).is_file() else shipped.ROOT / name
        return self.file(name, "space")

    def _check_choices(self) -> None:
        deciding = list(self._conditions.values())
        for index, alternative in enumerate(self.spec.alternatives):
            deciding.append(self.scope.read(alternative.when, "alternatives", index, "when"))
            # The toolchain is that of `kernel`, and Tile's builds CUDA C++ too.
            if (language := self.spec.kernel.language) != alternative.language and (
                language,
                alternative.language,
            ) != ("tile", "cuda"):
                message = f"a {language} kernel cannot have a {alternative.language} alternative"
                hint = "; make the Tile kernel the main one" * (
                    language == "cuda" and alternative.language == "tile"
                )
                raise self.document.error(message + hint, "alternatives", index, "language")
        for condition in deciding:
            for name in sorted(condition.names & self._conditions.keys()):
                raise InputError(f"{condition.where}: {name} does not always exist, so it cannot decide this")

    def _check_names(self) -> None:
        for name in self.parameters:
            if name in self.variables or name in self.defines:
                raise self.document.error(
                    f"{name} is a workload variable or a define too", "parameters", name
                )
        for name in self.spec.shape_order:
            if name not in self.variables:
                hint = did_you_mean(name, self.variables)
                raise self.document.error(f"unknown workload variable '{name}'{hint}", "shape_order")
        for section, keys in self._sections:
            name, source = section.name.partition("<")[0].strip().rpartition("::")[2], self.source_of(section)
            if name not in source.identifiers and "##" not in source.code:
                hint = did_you_mean(name, re.findall(rf"\bvoid\s+({IDENTIFIER})\s*\(", source.code))
                raise self.document.error(f"{source.path.name} has no '{name}'{hint}", *keys, "name")

    def _check_arguments(self) -> None:
        names = [argument.name for argument in self.spec.arguments]
        for index, argument in enumerate(self.spec.arguments):
            if names.index(argument.name) != index:
                raise self.document.error(f"'{argument.name}' is given twice", "arguments", index, "name")
            if (argument.shape is None) == (argument.value is None):
                raise self.document.error("give an array's 'shape' or a scalar's 'value'", "arguments", index)
            if argument.shape is None and (argument.role != "input" or argument.init):
                raise self.document.error("a scalar is an input, and has no 'init'", "arguments", index)
        if not any(argument.role in ("output", "inout") for argument in self.spec.arguments):
            raise self.document.error(
                "none has the role output or inout, so nothing can be checked", "arguments"
            )

    def _is_macro(self, name: str) -> bool:
        """False for a parameter that only fills in a launch or a template: it needs no build of its own."""
        source, in_template = self.source, any(name in step.template_arguments for step in self.steps)
        where = self.document.where("parameters", name)
        if source.overrides(name):
            raise InputError(
                f"{where}: the source's own #define {name} would win; put it under #ifndef {name}"
            )
        if name in source.identifiers:
            return not (in_template and name in source.template_parameters)
        users: list[StepTemplate | Expression] = [*self.steps, *self.scalars.values(), *self.defines.values()]
        users += self._conditions.values()
        used = in_template or any(name in user.names for user in users)
        taken = {*self.parameters, *self.defines, *source.template_parameters}
        taken |= set(re.findall(rf"\bconst(?:expr)?\s+\w+\s+({IDENTIFIER})\s*=", source.code))
        free = sorted(word for word in source.identifiers - taken if word.isupper() or not name.isupper())
        close = get_close_matches(name, free, n=1, cutoff=0.8) or get_close_matches(
            name.upper(), free, 1, 0.8
        )
        message = f"{where}: {source.path.name} never uses {name}"
        if close and not used:
            raise InputError(f"{message}; did you mean '{close[0]}'?")
        if close:
            log.warning("%s, so it changes only the launch; did you mean '%s'?", message, close[0])
        elif not used:
            log.warning("%s, and neither does the launch", message)
        return not used


def _script(path: Path) -> bytes:
    return read_bytes(path, limit_mib=16).replace(b"\r\n", b"\n")
