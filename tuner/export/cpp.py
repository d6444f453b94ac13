"""The C++ export: fills in the policy header, and for GPU kernels the launcher."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from string import Template

import numpy as np

from tuner.backends.gpu.tensor_maps import element_type
from tuner.export.arguments import FRACTION_BITS, ExportedArgument
from tuner.export.cpp_launcher import launcher_parts
from tuner.export.cpp_syntax import braces, identifiers, literal, scalar_type, template, translate, type_of
from tuner.export.rules import SHARED_LIMITS, ReuseTerms, Rules
from tuner.problem.expressions import Expression
from tuner.problem.spec.steps import MapTemplate
from tuner.records import hardware
from tuner.records.dtypes import DTYPES
from tuner.records.values import Value

_LIMITS = {"grid": (2**31 - 1, 65535, 65535), "block": (1024, 1024, 64), "cluster": (16, 16, 16)}


def cpp_files(rules: Rules) -> dict[str, bytes]:
    writer = _Writer(rules)
    files = {f"{rules.name}_policy.hpp": writer.policy().encode()}
    if rules.on_gpu:
        files[f"{rules.name}_launcher.hpp"] = writer.launcher().encode()
    return files | {f"cubins/{name}": image for name, image in rules.cubins.items()}


class _Record:
    """A struct whose fields are typed by the values that they take. What a row lacks is 0, false or empty."""

    def __init__(self, names: Iterable[str], rows: Sequence[Mapping[str, Value]], whole: str) -> None:
        self.fields = identifiers(names)
        self._types = {n: type_of([row[n] for row in rows if n in row] or [0], whole) for n in self.fields}

    def declaration(self, defaults: Mapping[str, Value]) -> str:
        return "\n".join(
            f"  {self._types[name]} {field}{{{self._literal(defaults, name, '')}}};"
            for name, field in self.fields.items()
        )

    def value(self, row: Mapping[str, Value], *more: object) -> str:
        return braces(*(self._literal(row, name, "{}") for name in self.fields), *more)

    def _literal(self, row: Mapping[str, Value], name: str, otherwise: str) -> str:
        return literal(row[name], self._types[name]) if name in row else otherwise


class _Writer:
    """Writes the C++ headers of one export."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        kernel = rules.kernel
        choices = rules.choices
        self._workload = _Record(kernel.variables, [choice.workload for choice in choices], "std::int64_t")
        # The defaults give a type to the parameters that no choice has.
        self._policy = _Record(
            [name for name in [*kernel.parameters, *kernel.defines] if name not in kernel.variables],
            [kernel.fallback, *(choice.constants for choice in choices)],
            "int",
        )
        self._arrays = {argument.name: argument for argument in rules.slots.arguments if not argument.value}
        self._maps = {name: map for step in rules.steps.values() for name, map in step.maps.items()}
        slots = rules.slots
        rounded = [f"{a.name}.bits" for a in slots.arguments if a.value and a.dtype in FRACTION_BITS]
        own = [*(argument.name for argument in slots.arguments), *self._maps, *slots.packed, *rounded]
        self._names = identifiers(
            [*own, *map(slots.of, slots.textures), *(f"{n}.bytes" for n in self._arrays)]
        )
        self._optional = [name for name in kernel.parameters if any(name not in c.constants for c in choices)]
        """The parameters that some choices lack."""
        self._computed = [
            argument for argument in rules.slots.arguments if argument.value and not argument.is_callers
        ]

    def _number(self, expression: Expression, workload: str = "w") -> str:
        places = {name: f"e.{name}" for name in hardware.VARIABLES}
        places |= {name: f"e.policy.{field}" for name, field in self._policy.fields.items()}
        places |= {name: f"{workload}.{field}" for name, field in self._workload.fields.items()}
        return translate(expression, places)

    def _exists(self, expression: Expression) -> str:
        """Empty for one that every choice can work out."""
        return " && ".join(f"e.has[{i}]" for i, name in enumerate(self._optional) if name in expression.names)

    def _size(self, size: Expression) -> str:
        exists = self._exists(size)
        return f"({exists} ? {self._number(size)} : number(1))" if exists else self._number(size)

    def _as_tuned(self, expression: Expression) -> str:
        return f"equals({self._number(expression)}, {self._number(expression, 'e.workload')})"

    def _tests(self, of: Callable[[ReuseTerms], list[str]]) -> str:
        """Each test stands once, with the terms that have it."""
        having = defaultdict(list)
        for index, terms in enumerate(self._rules.terms):
            for test in of(terms):
                having[test].append(f"e.terms == {index}")
        return "\n".join(
            f"  if (({' || '.join(which)}) && !holds({test})) return false;" for test, which in having.items()
        )

    def policy(self) -> str:
        rules = self._rules
        fields = self._workload.fields
        entries = [
            braces(c.arch, self._workload.value(c.workload),
                   self._policy.value(c.constants, index, c.vs_baseline or 0),
                    braces(*(c.device[name] for name in hardware.VARIABLES)), c.terms,
                    braces(*(literal(step in c.symbols) for step in range(rules.step_count))),
                   braces(*(literal(name in c.constants) for name in self._optional)),
                   *(self._workload.value({**c.workload, **{n: ends[end] for n, ends in c.spans.items()}})
                     for end in (0, 1)))
            for index, c in enumerate(rules.choices)
        ]  # fmt: skip
        ratios = [
            "apart(double(w.{0}), double(e.first.{0}), double(e.last.{0}))".format(fields[name])
            for name in rules.sizes
        ]
        return self._fill(
            "policy.hpp.in",
            workload_fields=self._workload.declaration(rules.kernel.options),
            policy_fields=self._policy.declaration({}),
            scalar_fields="\n".join(
                [f"  {scalar_type(a.dtype)} {self._names[a.name]}{{}};" for a in self._computed]
                + [f"  TensorMap {self._names[name]}{{}};" for name in self._maps]
                + [f"  Extent {self._names[rules.slots.of(name)]}{{}};" for name in rules.slots.textures]
                + [f"  std::int64_t {self._names[f'{name}.bytes']} = 0;" for name in self._arrays]
            ),
            numbers=template("numbers.hpp"),
            device_fields=", ".join(name.removeprefix("device.") for name in hardware.VARIABLES),
            entries="\n".join(f"    {entry}," for entry in entries),
            conditions=self._tests(
                lambda terms: [*map(self._number, terms.conditions), *map(self._as_tuned, terms.pinned)]
            ),
            preferred=self._tests(lambda terms: list(map(self._as_tuned, terms.preferred))),
            shared=self._tests(
                lambda terms: [
                    f"at_most({self._number(dynamic)}, number(limit - {static}))"
                    for static, dynamic in terms.shared_bytes
                ]
            ),
            shared_limits=", ".join(braces(*pair) for pair in SHARED_LIMITS.items()),
            optional_count=str(len(self._optional) + 1),
            distance=" *\n         ".join(ratios) or "1",
            plan="\n".join(f"  {line}" for line in self._plan()),
        )

    def _plan(self) -> Iterator[str]:
        for array in self._arrays.values():
            for size in array.shape:
                yield f"within({self._size(size)}, 1, largest, p.ok);"
            yield f"p.{self._names[f'{array.name}.bytes']} = within({self._bytes(array)}, 1, largest, p.ok);"
        slots = self._rules.slots
        for name, (_, lanes, *_) in slots.textures.items():
            own = f"p.{self._names[slots.of(name)]}"
            array = self._arrays[name]
            yield f"{own}.item_bytes = {self._of_type(array, _item_bytes)};"
            for axis, size in enumerate(array.shape[: -1 if lanes > 1 else None][::-1]):
                yield f"{own}.sizes[{axis}] = std::uint64_t(within({self._number(size)}, 1, largest, p.ok));"
        in_symbols = slots.within([member.name for member in self._rules.kernel.symbols])
        for argument in self._computed:
            if argument.value and argument.name in in_symbols:
                exists = self._exists(argument.value)
                code = " ".join(self._scalar(argument))
                yield f"if ({exists}) {{ {code} }}" if exists else code
        for index, step in self._rules.steps.items():
            own = f"p.steps[{index}]"
            lines = [f"{own}.active = true;"]
            if step.zero:
                lines.append(f"{own}.zero_bytes = {self._bytes(self._arrays[step.zero])}.whole;")
            else:
                lines += [
                    line
                    for a in self._computed
                    if a.name in slots.within(step.arguments)
                    for line in self._scalar(a)
                ]
                lines += [line for map in step.maps.values() for line in self._map(map)]
                lines += [
                    f"{own}.{key}[{axis}] = unsigned(within({self._number(size)}, 1, {most}, p.ok));"
                    for key, limits in _LIMITS.items()
                    for axis, (size, most) in enumerate(zip(step.sizes[key], limits, strict=False))
                ]
                shared_bytes = self._number(step.shared_bytes)
                lines.append(f"{own}.shared_bytes = unsigned(within({shared_bytes}, 0, INT32_MAX, p.ok));")
                lines.append(f"{own}.overlap = holds({self._number(step.overlap)});")
                lines.append(f"{own}.cooperative = holds({self._number(step.cooperative)});")
            yield from [f"if (e.runs[{index}]) {{", *(f"  {line}" for line in lines), "}"]

    def _scalar(self, argument: ExportedArgument) -> Iterator[str]:
        assert argument.value
        value = self._number(argument.value)
        if "float" in argument.dtype:
            yield f"p.ok = p.ok && {value}.ok;"
            value += ".value"
        else:
            limits = np.iinfo(argument.dtype) if argument.dtype != "bool" else None
            least, most = (max(limits.min, 1 - 2**63), min(limits.max, 2**63 - 1)) if limits else (0, 1)
            value = f"within({value}, {least}, {most}, p.ok)"
        yield f"p.{self._names[argument.name]} = {scalar_type(argument.dtype)}({value});"

    def _map(self, map: MapTemplate) -> Iterator[str]:
        own = f"p.{self._names[map.name]}"
        array = self._arrays[map.array]
        yield f"{own}.rank = {len(map.box)};"
        yield f"{own}.element_type = {self._of_type(array, element_type)};"
        yield f"{own}.item_bytes = {self._of_type(array, _item_bytes)};"
        yield f"{own}.swizzle_bytes = unsigned(within({self._number(map.swizzle_bytes)}, 0, 128, p.ok));"
        for axis, (size, box) in enumerate(zip(array.shape[::-1], map.box[::-1], strict=True)):
            yield f"{own}.sizes[{axis}] = std::uint64_t(within({self._number(size)}, 1, largest, p.ok));"
            yield f"{own}.box[{axis}] = unsigned(within({self._number(box)}, 1, 256, p.ok));"

    def _of_type(self, array: ExportedArgument, of: Callable[[np.dtype], int]) -> str:
        if array.dtype in DTYPES:
            return str(of(DTYPES[array.dtype]))
        tuned = dict.fromkeys(str(choice.workload[array.dtype]) for choice in self._rules.choices)
        field = self._workload.fields[array.dtype]
        return "".join(f"w.{field} == {literal(n)} ? {of(DTYPES[n.casefold()])} : " for n in tuned) + "0"

    def _bytes(self, array: ExportedArgument) -> str:
        total = f"number({self._of_type(array, _item_bytes)})"
        for size in array.shape:
            total = f"multiply({total}, {self._size(size)})"
        return total

    def launcher(self) -> str:
        return self._fill("launcher.hpp.in", **launcher_parts(self._rules, self._names))

    def _fill(self, name: str, **parts: str) -> str:
        common = {
            "name": self._rules.name,
            "objective": self._rules.objective,
            "step_count": self._rules.step_count,
        }
        return Template(template(name)).substitute(common | parts)


def _item_bytes(dtype: np.dtype) -> int:
    return dtype.itemsize
