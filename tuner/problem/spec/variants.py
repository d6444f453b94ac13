"""A spec's `kernel` and its `alternatives`, each with its language and its source."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

from tuner.problem.expressions import Expression
from tuner.problem.language import Language, Sample, Source
from tuner.problem.space import Axis
from tuner.problem.spec.document import Document, Key
from tuner.problem.spec.macros import fill_flags, sample_values
from tuner.problem.spec.schema import KernelSection, LaunchSection, Spec
from tuner.records.values import Value, macro_text
from tuner.system.errors import did_you_mean

MAX_SAMPLES = 64


@dataclass(frozen=True)
class Variant:
    """One source of a kernel, with the launches that use it."""

    section: KernelSection
    launch: list[LaunchSection]
    when: str | None
    """None for `kernel`, which runs where no alternative does."""
    place: tuple[Key, ...]
    """The keys above its `launch`."""
    language: Language
    source: Source


def read_variants(spec: Spec, document: Document, languages: Mapping[str, Language]) -> list[Variant]:
    """`kernel` comes first."""
    main = Variant(spec.kernel, spec.launch, None, (), *_read(spec.kernel, ("kernel",), document, languages))
    variants = [main]
    for index, section in enumerate(spec.alternatives):
        keys = ("alternatives", index)
        language, source = _read(section, keys, document, languages)
        if not main.language.builds(language):
            message = f"a {main.language.name} kernel cannot have a {language.name} alternative"
            hint = ""
            if language.builds(main.language):
                hint = f"; make the {language.name.title()} kernel the main one"
            raise document.error(message + hint, *keys, "language")
        variants.append(Variant(section, section.launch, section.when, keys, language, source))
    return variants


def preprocessed(
    variants: Sequence[Variant],
    axes: Sequence[Axis],
    fallback: Mapping[str, Value],
    variables: Mapping[str, Value],
    defines: Mapping[str, Expression],
    spec: Spec,
) -> list[Variant]:
    """With the headers that only a compiler finds. Raises InputError if a source overrides a parameter."""
    choices = {
        name: [v for v in axis.column(name) if v is not None] for axis in axes for name in axis.parameters
    }
    # Where a parameter does not exist, the source may define it. The builds look into those.
    parameters = list(choices)
    always = [name for axis in axes if not axis.when for name in axis.parameters]
    for workload in [*spec.listed_workloads, spec.workload_options]:
        for name in workload.keys() & variables.keys():
            choices[name] = [*choices.get(name, []), *workload[name]]

    def samples(variant: Variant, deciding: Collection[str]) -> Iterator[Sample]:
        deciding = {
            *deciding,
            *(name for d, formula in defines.items() if d in deciding for name in formula.names),
        }
        for chosen in _some_of({name: choices[name] for name in choices if name in deciding}):
            values = sample_values({**fallback, **chosen}, variables, defines)
            macros = {name: macro_text(values[name]) for name in [*parameters, *defines] if name in values}
            yield Sample(fill_flags(variant.section.flags, values), macros)

    return [replace(v, source=v.source.preprocessed(always, partial(samples, v))) for v in variants]


def _some_of(choices: Mapping[str, Sequence[Value]]) -> Iterator[dict[str, Value]]:
    """Every combination if they are few, else each value once."""
    if math.prod(map(len, choices.values())) <= MAX_SAMPLES:
        return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return islice(({name: value} for name, values in choices.items() for value in values), 4 * MAX_SAMPLES)


def _read(
    section: KernelSection, keys: tuple[Key, ...], document: Document, languages: Mapping[str, Language]
) -> tuple[Language, Source]:
    if section.language not in languages:
        *others, last = (f"'{name}'" for name in languages)
        message = f"expected {', '.join(others)} or {last}, not {section.language!r:.60}"
        raise document.error(message, *keys, "language")
    language = languages[section.language]
    include = document.include_folders(section.include, *keys, "include")
    source = document.source(language, section.source, include, section.flags, *keys, "source")
    name = section.name.partition("<")[0].strip().rpartition("::")[2]
    if not source.may_define(name):
        hint = did_you_mean(name, source.functions)
        raise document.error(f"{source.path.name} has no '{name}'{hint}", *keys, "name")
    return language, source
