"""The parts of the C++ launcher that depend on the kernel."""

import textwrap
from collections.abc import Iterator, Mapping

from tuner.backends.gpu.tensor_maps import L2_PROMOTION
from tuner.export.addresses import DESCRIPTOR_ALIGNMENT
from tuner.export.arguments import FRACTION_BITS
from tuner.export.cpp_syntax import braces, literal, scalar_type, template
from tuner.export.rules import Rules


def launcher_parts(rules: Rules, names: Mapping[str, str]) -> dict[str, str]:
    """`names` has the C++ name of every slot."""
    slots = rules.slots
    has_textures, has_workspaces = bool(slots.textures), bool(slots.workspaces)
    numbers = {cubin: number for number, cubin in enumerate(rules.cubins)}
    steps = range(rules.step_count)
    passed = [a for a in slots.arguments if (not a.value or a.is_callers) and a.name not in slots.workspaces]
    variables = [
        braces(entry, v.member, numbers[v.cubin], literal(v.symbol), v.nbytes)
        for entry, choice in enumerate(rules.choices)
        for v in choice.variables
    ]
    return {
        "cubins": "\n".join(
            f"alignas(16) inline constexpr unsigned char {_array(name)}[] = {{\n{_listing(image)}}};"
            for name, image in rules.cubins.items()
        ),
        "cubin_names": ", ".join(map(_array, rules.cubins)),
        "cubin_count": str(len(rules.cubins)),
        "code": "\n".join(
            f"    {braces(braces(*cubins), braces(*(literal(c.symbols.get(i, '')) for i in steps)))},"
            for c in rules.choices
            for cubins in [[numbers.get(c.cubins.get(i, ""), -1) for i in steps]]
        ),
        "variables": "\n".join(f"    {variable}," for variable in [*variables, "{-1, 0, 0, nullptr, 0}"]),
        "textures": template("textures.hpp") * has_textures,
        "texture_objects": "  detail::Textures textures_;" * has_textures,
        "workspaces": template("workspaces.hpp") * has_workspaces,
        "workspace_memory": "  detail::Workspaces workspaces_;" * has_workspaces,
        "parameters": ", ".join(
            f"{scalar_type(a.dtype) if a.value else 'CUdeviceptr'} {names[a.name]}" for a in passed
        ),
        "addresses": " | ".join(names[argument.name] for argument in passed if not argument.value),
        "steps": "\n".join(f"    {line}" for line in _Body(rules, names).lines()),
        "entry_count": str(len(rules.choices)),
        "l2_promotion": str(L2_PROMOTION),
        "has_blackwell": literal(any(choice.arch >= 100 for choice in rules.choices)),
    }


class _Body:
    def __init__(self, rules: Rules, names: Mapping[str, str]) -> None:
        self._rules, self._slots, self._names = rules, rules.slots, names
        self._arrays = {argument.name for argument in self._slots.arguments if not argument.value}
        computed = [a.name for a in self._slots.arguments if a.value and not a.is_callers]
        self._places = {**names, **{name: f"p.{names[name]}" for name in computed}}

    def lines(self) -> Iterator[str]:
        yield from self._address_checks()
        yield from self._workspaces()
        yield from self._values()
        yield from self._symbols(uploading=True)
        yield from self._steps()
        yield from self._symbols(uploading=False)

    def _address_checks(self) -> Iterator[str]:
        names = self._names
        for name in sorted(self._rules.descriptor_arrays):
            yield f"if ({names[name]} % {DESCRIPTOR_ALIGNMENT}) return CUDA_ERROR_INVALID_VALUE;"
        for pair in self._rules.disjoint:
            ends = [
                f"{names[a]} < {names[b]} + CUdeviceptr(p.{names[f'{b}.bytes']})"
                for a, b in (pair, pair[::-1])
            ]
            yield f"if ({' && '.join(ends)}) return CUDA_ERROR_INVALID_VALUE;"

    def _workspaces(self) -> Iterator[str]:
        slots, steps = self._slots, self._rules.steps
        for number, name in enumerate(slots.workspaces):
            own, nbytes = self._names[name], self._names[f"{name}.bytes"]
            users = [f"p.steps[{i}].active" for i, step in steps.items() if name in slots.workspaces_of(step)]
            yield f"[[maybe_unused]] CUdeviceptr {own} = 0;"
            yield f"if ({' || '.join(users) or 'false'})"
            yield "  " + _checked(f"workspaces_.get({own}, {number}, size_t(p.{nbytes}), stream)")

    def _values(self) -> Iterator[str]:
        names, places = self._names, self._places
        for argument in self._slots.arguments:
            if argument.value and (fraction := FRACTION_BITS.get(argument.dtype)):
                bits = names[f"{argument.name}.bits"]
                rounded = f"detail::narrow({places[argument.name]}, {fraction})"
                yield f"[[maybe_unused]] std::uint16_t {bits} = {rounded};"
                places[argument.name] = bits
        for number, (array, codes) in enumerate(self._slots.textures.items()):
            own = names[self._slots.of(array)]
            yield f"CUtexObject {own} = 0;"
            yield _checked(
                f"textures_.get({own}, {number}, {braces(*codes)}, p.{own}, {names[array]}, stream)"
            )
        for name, packed in self._slots.packed.items():
            yield f"[[maybe_unused]] alignas(16) unsigned char {names[name]}[{packed.room}] = {{}};"
            for offset, slot in packed.parts:
                yield f"std::memcpy({names[name]} + {offset}, &{places[slot]}, sizeof {places[slot]});"

    def _symbols(self, *, uploading: bool) -> Iterator[str]:
        for number, member in enumerate(self._rules.kernel.symbols):
            slot = self._slots.of(member.name)
            own, packed = self._places[slot], self._slots.packed.get(slot)
            if slot in self._arrays and (uploading or member.argument.role != "input"):
                ends = f"{own}, 0" if uploading else f"0, {own}"
                nbytes = f"p.{self._names[f'{slot}.bytes']}"
                yield _checked(f"exchange(policy.entry, {number}, nullptr, {ends}, size_t({nbytes}), stream)")
            elif uploading:
                size = packed.size if packed else f"sizeof {own}"
                yield _checked(f"exchange(policy.entry, {number}, &{own}, 0, 0, {size}, stream)")

    def _steps(self) -> Iterator[str]:
        places = self._places
        for index, step in self._rules.steps.items():
            yield f"if (p.steps[{index}].active) {{"
            if step.zero:
                call = f"cuMemsetD8Async({places[step.zero]}, 0, size_t(p.steps[{index}].zero_bytes), stream)"
            else:
                for name, map in step.maps.items():
                    own, array = places[name], places[map.array]
                    yield f"  CUtensorMap {own};"
                    yield "  " + _checked(f"detail::encode({own}, p.{own}, {array}, arch_)")
                addresses = [f"&{places[self._slots.of(name)]}" for name in step.arguments]
                yield f"  void* arguments[] = {braces(*addresses)};"
                call = f"run(policy.entry, {index}, p.steps[{index}], stream, arguments)"
            yield f"  {_checked(call)}"
            yield "}"


def _checked(call: str) -> str:
    return f"if (CUresult error = {call}) return error;"


def _array(cubin: str) -> str:
    return cubin.removesuffix(".cubin")


def _listing(image: bytes) -> str:
    return textwrap.indent(
        "\n".join(",".join(map(str, image[i : i + 32])) + "," for i in range(0, len(image), 32)), "  "
    )
