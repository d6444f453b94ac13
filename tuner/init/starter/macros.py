"""The macros that can be set from outside a file, and which of them change the kernel."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tuner.backends.cxx.source import CxxSource
from tuner.init.starter import names
from tuner.init.survey.compiler import Preprocessed, ProbeCompiler
from tuner.init.survey.formulas import value_of
from tuner.init.survey.host_code import CExpression, FunctionPosition, HostCode
from tuner.init.survey.outline import NO_LINE, Declaration, Outline, SourceLine
from tuner.init.survey.tokens import tokens_of
from tuner.records.build import CompileFailure

MAX_SWITCHES = 16


@dataclass(frozen=True)
class FixedMacro:
    """A macro that looks tunable, but that the file defines whatever the compiler is given."""

    value: int
    defined_at: SourceLine


class Macros:
    """A file's integer macros, by how a spec can set them."""

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        """The default of each one that can be set from outside."""
        self.supplied: list[str] = []
        """Those that the file needs and does not define. Their values are guesses."""
        self.switches: dict[str, list[int]] = {}
        """Those that choose the kernel's code in an #if, and their values there."""
        self.marks: dict[str, str] = {}
        """The macro that each mark stands for. A mark is its value with a unique number of leading zeros."""
        self.fixed: dict[str, FixedMacro] = {}
        self.extents: dict[str, int] = {}
        """Those that look like the width or the height of the problem."""
        self._undefined_in_ifs: list[str] = []

    def definitions(self) -> dict[str, str]:
        """What the compiler must be given for the file to compile."""
        return {name: str(self.values[name]) for name in self.supplied}

    def supply(self, name: str, value: int) -> None:
        self.supplied.append(name)
        self.values[name] = value

    def classify(self, file: Preprocessed, source: CxxSource) -> None:
        """Fills in `values`, `fixed` and `extents` from the macros that the file defines."""
        for name, (text, line) in file.macros.items():
            value = _constant_value(text)
            if type(value) is not int:
                continue
            if value >= 0 and names.is_tunable(name):
                if _can_be_overridden(name, source.code):
                    self.values[name] = value
                else:
                    self.fixed[name] = FixedMacro(value, line)
            elif value >= 256 and re.search("(?i)width|height|cols|rows", name):
                self.extents[name] = value
        self._undefined_in_ifs = [
            name for name in file.undefined_in_ifs if names.is_tunable(name) and name not in file.macros
        ]

    def mark(self, compiler: ProbeCompiler, file: Preprocessed) -> Preprocessed:
        """Preprocesses the file again with each macro in `values` set to a mark, such as `0x00000000010`.

        The preprocessor leaves only a macro's value. A mark has that value, and also tells the macro.
        """
        self.marks = {
            f"0x{'0' * (9 + index)}{value:x}": name for index, (name, value) in enumerate(self.values.items())
        }
        if not self.marks:
            return file
        try:
            return compiler.preprocess(self._marked_definitions())
        except CompileFailure:
            self.marks = {}
            return file

    def find_switches(
        self, compiler: ProbeCompiler, file: Preprocessed, kernel: Declaration, source: CxxSource
    ) -> None:
        """Fills in `switches` with the macros whose value changes the kernel's code and not its arguments."""
        conditions = "\n".join(re.findall(r"#\s*(?:el)?if\b(.*)", source.code))
        signature = _signature_tokens(file, kernel)
        code = file.outline.tokens_used_by(kernel)
        in_code = {self.marks.get(token, token) for token in code}

        def changes_only_code(name: str, value: int) -> bool:
            changed = compiler.preprocess(self._marked_definitions() | {name: str(value)})
            same_kernel = next((d for d in changed.outline.kernels() if d.name == kernel.name), None)
            return (
                same_kernel is not None
                and _signature_tokens(changed, same_kernel) == signature
                and changed.outline.tokens_used_by(same_kernel) != code
            )

        candidates = [
            name
            for name in (*self.values, *self._undefined_in_ifs)
            if name not in in_code and re.search(rf"\b{name}\b", conditions)
        ]
        for name in candidates[:MAX_SWITCHES]:
            default = self.values.get(name, 0)
            compared_with = re.findall(rf"\b{name}\s*(?:[=!<>]=|[<>])\s*(\d{{1,9}})\b", conditions)
            others = sorted(set(map(int, compared_with)) - {default})
            if not others:
                others = [0 if default else 1]
            for value in others:
                with suppress(CompileFailure):
                    if changes_only_code(name, value):
                        self.values[name] = default
                        self.switches.setdefault(name, [default]).append(value)

    def _marked_definitions(self) -> dict[str, str]:
        return self.definitions() | {name: mark for mark, name in self.marks.items()}


def _constant_value(text: str) -> Any:
    """The value of a C++ expression without names; None for any other."""
    no_code = HostCode(Outline([], []), {})
    no_function = Declaration([], (), NO_LINE, NO_LINE, has_c_linkage=False)
    formula = CExpression(tokens_of(text), FunctionPosition(no_code, no_function, 0)).formula()
    return value_of(formula) if formula else None


def _can_be_overridden(name: str, code: str) -> bool:
    """Whether the file's #define stands under a test that the name is not defined yet."""
    test = rf"#\s*(?:ifndef\s+{name}\b|if\s*\(?\s*!\s*defined\W*{name}\b|ifdef\s+{name}\s*#\s*else)"
    rest = r".*(?:\s*#\s*(?:define|pragma|warning).*)*\s*#\s*(?:endif|else)"  # An include guard has more.
    return bool(re.search(rf"{test}.*(?:\s*#\s*(?!endif).*)*?\s*#\s*define\s+{name}\b{rest}", code))


def _signature_tokens(file: Preprocessed, kernel: Declaration) -> list[str]:
    """The tokens of the kernel's argument types, followed by those of the types' declarations."""
    types = [token for parameter in kernel.parameters or [] for token in parameter.type_tokens]
    tokens = list(types)
    for name in types:
        for declaration in file.outline.by_name.get(name, []):
            tokens += declaration.tokens
    return tokens
