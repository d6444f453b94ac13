"""A spec's `command`: checked once, then filled in for each configuration."""

import glob
import logging
import re
import shutil
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path, PurePosixPath

from tuner.problem.expressions import Expression
from tuner.problem.language import Language, Source
from tuner.problem.space import MAX_VALUES, Axis
from tuner.problem.spec.constant_files import ConstantFiles, root_of
from tuner.problem.spec.document import Document
from tuner.problem.spec.schema import CommandSection, Spec
from tuner.problem.spec.scope import Scope, applies
from tuner.problem.spec.variants import Variant
from tuner.records.build import COMPILE_LIMIT_S, Program
from tuner.records.command import BUILD_DIR, CommandProgram, Run
from tuner.records.values import IDENTIFIER, Value, macro_text
from tuner.system.digest import digest
from tuner.system.errors import InputError, did_you_mean

log = logging.getLogger(__name__)

# `{{NAME}}` stands for the text `{NAME}`, and `${NAME}` is left to the shell that the user may have called.
_PLACE = re.compile(rf"\{{(\{{[\w.]+\}})\}}|(?<!\$)\{{({IDENTIFIER}(?:\.{IDENTIFIER})?)\}}")
_SHELL_WORDS = {"&&", "||", "|", ">", ">>", "<", "2>", "2>&1"}
_MS_IN = {"time_us": 1e-3, "time_ms": 1.0, "time_s": 1e3}
_KERNEL_KEYS = (
    *("kernel", "alternatives", "arguments", "symbols", "tensor_maps", "launch", "defines", "reuse"),
    *("reference", "check", "baseline", "inputs", "datasets"),
)
ANY_NUMBER = "\1"
"""In the spelling of a word, stands for any whole number."""

Spellings = Sequence[Sequence[str]]
"""For each word of a command, what it may come out as."""


@dataclass(frozen=True)
class ProgramFiles(Source):
    """The files that a command reads. They may be large, so only their digests are kept."""

    for_build: dict[str, str]
    for_run: dict[str, str]
    """Each by its path from the spec's folder, or by its name on the PATH."""

    @property
    def identifiers(self) -> frozenset[str]:
        return frozenset()


class ProgramLanguage(Language):
    """What reading a spec's `command` needs of its backend."""

    @abstractmethod
    def read_files(
        self, path: Path, build: Spellings, run: Spellings, listed: Sequence[Path]
    ) -> ProgramFiles:
        """`path` is the spec's. `listed` are the files that it declares beside those in the words."""


def program_name(run: Sequence[str]) -> str:
    """`bench` for `[python, bench.py]`, `["{build_dir}/bench", 5]` and `[sh, -c, "bench > a.txt"]`."""
    if len(run) > 2 and PurePosixPath(run[0]).name in ("sh", "bash") and re.fullmatch(r"-\w*c", run[1]):
        line = re.findall(r"[^\s|&;()]+", re.sub(r"\d?[<>]+\s*\S+|\b\w+=\S*", "", run[2]))
        run = [word for word in line if word.startswith(("./", "{build_dir}/"))] or line or run
    words = [word for word in run if re.fullmatch(r"[^-\s=][^\s=]*", word)]
    named = [word for word in words if re.search(r"/|\.[A-Za-z]\w*$", word)]
    stem = PurePosixPath(_PLACE.sub("", next(iter(named), run[0]))).stem
    return re.sub(r"\W+", "_", stem).strip("_") or "program"


def program_variant(spec: Spec, document: Document, languages: Mapping[str, Language]) -> Variant:
    """It has no files yet, since their names may hold parameters."""
    for key in _KERNEL_KEYS:
        if key in spec.model_fields_set:
            raise document.error(f"a spec with 'command' has no '{key}': the program does that itself", key)
    if "tolerance" in spec.model_fields_set and spec.command and spec.command.kernels is None:
        raise document.error("without command.kernels no results are compared, so it has no use", "tolerance")
    language = languages[spec.kernel.language]
    assert isinstance(language, ProgramLanguage)
    source = language.read_files(document.folder / Path(document.label).name, [], [], [])
    return Variant(spec.kernel, [], None, (), language, source)


def placeholders(section: CommandSection) -> set[str]:
    words = (*section.build, *section.run)
    return {name for word in words for _, name in _PLACE.findall(word)} - {"", "build_dir"}


class Command:
    """`known` are the names that its words may use."""

    def __init__(
        self,
        spec: Spec,
        scope: Scope,
        variant: Variant,
        axes: Sequence[Axis],
        known: Collection[str],
        constants: ConstantFiles | None,
    ) -> None:
        language = variant.language
        assert spec.command and isinstance(language, ProgramLanguage)
        self.section = spec.command
        self._document = scope.document
        self._language = language
        self.constants = constants
        self.root = root_of(self.section, self._document)
        self._parameters = [name for axis in axes for name in axis.parameters]
        _check(self.section, self._document, known)
        self._places = {name: scope.read(name, "command") for name in placeholders(self.section)}
        self._time_pattern, self._unit_ms = _time_rule(self.section, self._document)
        choices = _choices(spec, axes)
        build, run = (
            [self._spellings(word, choices) for word in words]
            for words in (self.section.build, self.section.run)
        )
        listed = [*_listed_files(self.section, self._document), *(constants.texts if constants else ())]
        if constants:  # Its words name what the build makes, too. The trace tells the two apart.
            build = run = []
        self.source = language.read_files(variant.source.path, build, run, listed)
        self._source_digest = digest(self.source.for_build, str(self._document.folder), self.section.root)

    @cached_property
    def shared(self) -> Path:
        """A folder for what the builds and runs of this spec share. It goes when the spec does."""
        folder = Path(tempfile.mkdtemp(prefix="tuner-")).resolve()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def warn_of_unused(self, conditions: Collection[Expression]) -> None:
        used = {name for expression in (*self._places.values(), *conditions) for name in expression.names}
        for name in self._parameters:
            if name not in used and not self.constants:
                log.warning(
                    "%s: no word of the command has {%s}", self._document.where("parameters", name), name
                )

    def program(self, values: Mapping[str, Value]) -> Program:
        words = self._filled(self.section.build, values)
        limit_s = self.section.build_timeout_s or COMPILE_LIMIT_S
        key = self._source_digest
        edits = None
        if self.constants:
            edits = tuple(self._edited(values).items())
            key = digest(key, *(part for path, text in edits for part in (str(path), text)), "constants")
            if edits:
                limit_s *= 2  # It may first wait for the build of the unchanged files.
        return CommandProgram(
            self._language.name, self.source.path, b"", (), words, (), (), key,
            limit_s=limit_s, root=self.root, shared=self.shared, edits=edits,
        )  # fmt: skip

    def run(self, values: Mapping[str, Value]) -> Run:
        words = self._filled(self.section.run, values)
        if not words:
            raise self._document.error("no word of it is left for a configuration", "command", "run")
        inputs = tuple(self._document.folder / name for name in self.source.for_run)
        return Run(
            words, self.source.path, self.root, self._time_pattern, self._unit_ms, inputs,
            self.section.kernels, bool(self.constants), tuple(self._edited(values)),
        )  # fmt: skip

    def _edited(self, values: Mapping[str, Value]) -> dict[Path, bytes]:
        own = {name: values[name] for name in self._parameters if name in values}
        return self.constants.edited(own) if self.constants else {}

    def _filled(self, words: Sequence[str], values: Mapping[str, Value]) -> tuple[str, ...]:
        """A word is left out if it comes out empty, or names a parameter that the configuration lacks."""
        texts = {n: macro_text(place(values)) for n, place in self._places.items() if applies(place, values)}
        lacking = self._places.keys() - texts.keys()
        kept = [word for word in words if lacking.isdisjoint(name for _, name in _PLACE.findall(word))]
        return tuple(text for word in kept if (text := _fill(word, texts)) or not word)

    def _spellings(self, word: str, choices: Mapping[str, Sequence[Value]]) -> list[str]:
        """Whole numbers are left open, since `--shape` may bring others."""
        options = {}
        for name in {name for _, name in _PLACE.findall(word)} & self._places.keys():
            place = self._places[name]
            texts = set()
            names = sorted(place.names)
            for row in islice(product(*(choices.get(n, []) for n in names)), MAX_VALUES):
                with suppress(InputError):  # These values need not meet the constraints.
                    value = place(dict(zip(names, row, strict=True)))
                    texts.add(ANY_NUMBER if type(value) is int else macro_text(value))
            options[name] = sorted(texts) or [ANY_NUMBER]
        rows = islice(product(*options.values()), MAX_VALUES)
        return [_fill(word, dict(zip(options, row, strict=True))) for row in rows]


def _fill(word: str, texts: Mapping[str, str]) -> str:
    return _PLACE.sub(lambda place: place[1] or texts.get(place[2], BUILD_DIR), word)


def _choices(spec: Spec, axes: Sequence[Axis]) -> dict[str, list[Value]]:
    choices = {n: dict.fromkeys(axis.column(n)) for axis in axes for n in axis.parameters}
    for workload in [*spec.listed_workloads, spec.workload_options]:
        for name, values in workload.items():
            choices.setdefault(name, {}).update(dict.fromkeys(values))
    return {name: [value for value in values if value is not None] for name, values in choices.items()}


def _check(section: CommandSection, document: Document, known: Collection[str]) -> None:
    if "build_dir" in known:
        raise document.error("build_dir is the folder of a build; give your own name another", "command")
    for key, words in {"build": section.build, "run": section.run}.items():
        for index, word in enumerate(words):
            if word in _SHELL_WORDS:
                message = f"no shell runs this, so '{word}' would be an argument; write [sh, -c, '…'] for one"
                raise document.error(message, "command", key, index)
            for _, name in _PLACE.findall(word):
                names = [*known, "build_dir"]
                if name and name not in names:
                    hint = did_you_mean(name, names) or f"; write {{{{{name}}}}} for the text {{{name}}}"
                    raise document.error(f"unknown name '{name}'{hint}", "command", key, index)
        if (
            section.build
            and not section.constants
            and not any(("", "build_dir") in _PLACE.findall(word) for word in words)
        ):
            raise document.error(
                "builds run side by side and are cached, so 'build' must write into {build_dir}, and 'run' "
                "must start what lies there; or list the files that define the parameters under 'constants'",
                *("command", key),
            )


def _time_rule(section: CommandSection, document: Document) -> tuple[str | None, float]:
    given = {key: pattern for key in _MS_IN if (pattern := getattr(section, key)) is not None}
    timed_by = [*given, *["kernels"] * (section.kernels is not None)]
    if len(timed_by) > 1:
        raise document.error(f"give one of {' and '.join(timed_by)}", "command")
    if section.kernels is not None:
        _compiled(section.kernels, document, "kernels")
    for key, pattern in given.items():
        groups = _compiled(pattern, document, key).groups
        if groups != 1:
            message = r"it needs one pair of brackets, around the number: 'took ([\d.]+)'; others are (?:…)"
            raise document.error(message, "command", key)
        return pattern, _MS_IN[key]
    return None, 1.0


def _compiled(pattern: str, document: Document, key: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise document.error(f"not a regular expression: {error}", "command", key) from error


def _listed_files(section: CommandSection, document: Document) -> list[Path]:
    found = []
    for index, pattern in enumerate(section.files):
        names = glob.glob(pattern, root_dir=document.folder, recursive=True)  # noqa: PTH207
        if not names:
            raise document.error(f"no such file: {document.folder / pattern}", "command", "files", index)
        found += [document.folder / name for name in sorted(names)]
    return found
