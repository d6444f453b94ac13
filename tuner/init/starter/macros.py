"""The macros that can be set from outside a file, and which of them change the kernel."""

import re
from contextlib import suppress

from tuner.backends.cxx.source import CxxSource
from tuner.init.starter import names
from tuner.init.survey.compiler import Compiler, Preprocessed
from tuner.init.survey.formulas import value_of
from tuner.init.survey.host_code import HostCode, Site, Text
from tuner.init.survey.outline import Declaration, Outline, Place
from tuner.init.survey.tokens import words_of
from tuner.records.build import CompileFailure

MAX_SWITCHES = 16


class Macros:
    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        """What each is unless it is tuned."""
        self.supplied: list[str] = []
        """Those that the file needs and does not define. Their values are guesses."""
        self.switches: dict[str, list[int]] = {}
        """Those that choose the kernel's code in an #if, and their values there."""
        self.marks: dict[str, str] = {}
        """A spelling of each one's value, by which it is found again in the preprocessed file."""
        self.fixed: dict[str, tuple[int, Place]] = {}
        """The value and the place of those that look tunable, but that the file always defines."""
        self.extents: dict[str, int] = {}
        """Those that look like the width or the height of the problem."""
        self._tested: list[str] = []

    def given(self) -> dict[str, str]:
        return {name: str(self.values[name]) for name in self.supplied}

    def supply(self, name: str, value: int) -> None:
        self.supplied.append(name)
        self.values[name] = value

    def mark(self, compiler: Compiler, file: Preprocessed, source: CxxSource) -> Preprocessed:
        """The file once more, with the marks in place of the values."""
        nowhere = Site(HostCode(Outline([], []), {}), Declaration([], (), ("", 0), ("", 0), False), 0)
        for name, (text, (path, line)) in file.macros.items():
            value = (formula := Text(words_of(text), nowhere).formula()) and value_of(formula)
            if type(value) is int and value >= 0 and names.is_tunable(name):
                if _yields(name, source.code):
                    self.values[name] = value
                else:
                    self.fixed[name] = value, (path, line)
            elif type(value) is int and value >= 256 and re.search("(?i)width|height|cols|rows", name):
                self.extents[name] = value
        self.marks = {
            f"0x{'0' * (9 + at)}{value:x}": name for at, (name, value) in enumerate(self.values.items())
        }
        self._tested = [name for name in file.tested if names.is_tunable(name) and name not in file.macros]
        with suppress(CompileFailure):
            return compiler.preprocess(self._marked()) if self.marks else file
        self.marks = {}
        return file

    def find_switches(
        self, compiler: Compiler, file: Preprocessed, kernel: Declaration, source: CxxSource
    ) -> None:
        """Has the preprocessor try another value of each."""
        conditions = "\n".join(re.findall(r"#\s*(?:el)?if\b(.*)", source.code))
        signature, code = _words(file, kernel)
        in_code = {self.marks.get(word, word) for word in code}
        candidates = [
            n
            for n in (*self.values, *self._tested)
            if n not in in_code and re.search(rf"\b{n}\b", conditions)
        ]
        for name in candidates[:MAX_SWITCHES]:
            given = self.values.get(name, 0)
            compared = map(int, re.findall(rf"\b{name}\s*(?:[=!<>]=|[<>])\s*(\d{{1,9}})\b", conditions))
            values = list(dict.fromkeys([given, *sorted(compared)]))
            for other in values[1:] or [int(not given)]:
                with suppress(CompileFailure):
                    changed = compiler.preprocess(self._marked() | {name: str(other)})
                    words = [_words(changed, d) for d in changed.outline.kernels() if d.name == kernel.name]
                    if words and words[0][0] == signature and words[0][1] != code:
                        self.values[name] = given
                        self.switches.setdefault(name, [given]).append(other)

    def _marked(self) -> dict[str, str]:
        return self.given() | {name: mark for mark, name in self.marks.items()}


def _yields(name: str, code: str) -> bool:
    """Whether the file's #define stands under a test that the name is not defined yet."""
    test = rf"#\s*(?:ifndef\s+{name}\b|if\s*\(?\s*!\s*defined\W*{name}\b|ifdef\s+{name}\s*#\s*else)"
    rest = r".*(?:\s*#\s*(?:define|pragma|warning).*)*\s*#\s*(?:endif|else)"  # An include guard has more.
    return bool(re.search(rf"{test}.*(?:\s*#\s*(?!endif).*)*?\s*#\s*define\s+{name}\b{rest}", code))


def _words(file: Preprocessed, kernel: Declaration) -> tuple[list[str], list[str]]:
    """Of the kernel's arguments with their types' declarations, and of the kernel with all that it uses."""
    signature = [word for parameter in kernel.parameters or [] for word in parameter.kind]
    types = [d for word in signature for d in file.outline.by_name.get(word, [])]
    used = file.outline.used_by(kernel)
    return [*signature, *(w for d in types for w in d.words)], [w for d in used for w in d.words]
