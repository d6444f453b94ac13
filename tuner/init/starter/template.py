"""A template's arguments: from the kernel's launch, its instances in the file, or its defaults."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tuner.init.starter import names
from tuner.init.survey.formulas import Formula, value_of
from tuner.init.survey.host_code import HostCode, Launch, Site, Text
from tuner.init.survey.outline import Declaration, Parameter
from tuner.init.survey.tokens import inside, text_of, words_of

_BUILT_IN = re.compile(
    r"(__|nv_|__nv_)?u?(int|float|double|half|char|short|long|bool|bfloat16)\d*(_t)?|unsigned|size_t|\W+|\d+|const"
)
_WHOLE = re.compile(r"u?int\d*(_t)?|unsigned|long|short|bool|size_t|const|std|::|auto")


@dataclass
class Argument:
    parameter: Parameter
    text: str = ""
    """For a type or an enumerator."""
    value: int | None = None
    formula: Formula | None = None
    """As the launch gives it."""
    is_guess: bool = False


class Template:
    def __init__(
        self, kernel: Declaration, host: HostCode, launch: Launch | None, guess: Callable[[str], int]
    ) -> None:
        self._name, self._host, self.arguments = kernel.name, host, list[Argument]()
        for index, parameter in enumerate(kernel.template):
            argument = Argument(parameter)
            if launch and index < len(launch.template):
                self._read(argument, Text(launch.template[index], launch.site))
            elif parameter.default:
                self._read(argument, Text(parameter.default, Site(host, kernel, 0)))
                if not argument.text and argument.value is None:
                    break  # The compiler knows what it and those after it are.
            if not argument.text and argument.value is None:
                argument.is_guess = True
                if parameter.is_type:
                    argument.text = (
                        "int" if re.search(r"(?i)index|idx|size|offset|^int|key", parameter.name) else "float"
                    )
                elif all(map(_WHOLE.fullmatch, parameter.kind)):
                    limit = (
                        16 if names.is_problem_size(parameter.name) else 1024
                    )  # Loops over it get unrolled.
                    argument.value = 0 if "bool" in parameter.kind else min(guess(parameter.name), limit)
                else:
                    argument.text = f"{text_of(parameter.kind)}(0)"
            self.arguments.append(argument)

    @property
    def words(self) -> list[str]:
        return [word for argument in self.arguments for word in words_of(argument.text)]

    @property
    def is_open(self) -> bool:
        return any(argument.is_guess for argument in self.arguments)

    def instance(self, macros: Mapping[str, int]) -> str:
        return self.named(
            argument.text or str(self.value_of(argument, macros)) for argument in self.arguments
        )

    def named(self, arguments: Iterable[str]) -> str:
        return f"{self._name}<{text}>" if (text := ", ".join(arguments)) else self._name

    def value_of(self, argument: Argument, macros: Mapping[str, int]) -> int | None:
        found = value_of(self._host.known(argument.formula), macros) if argument.formula else None
        return argument.value if found is None else int(found)

    def adopt(self, functions: Iterable[str]) -> None:
        """Takes the guesses from one of the instances that the file makes."""
        instances = []
        for words in map(words_of, functions):
            if "<" in words and text_of(words[1 : (at := words.index("<"))]) == self._name:
                instances.append([text_of(item) for item in inside(words, at)])
        instances.sort(key=lambda instance: "float" not in instance)
        for argument, text in zip(self.arguments, instances[0] if instances else [], strict=False):
            if argument.is_guess:
                number = re.fullmatch(r"(\d+)[ul]*", {"true": "1", "false": "0"}.get(text, text))
                argument.text, argument.value = ("", int(number[1])) if number else (text, None)
                argument.is_guess = False

    def _read(self, argument: Argument, text: Text) -> None:
        parameter, known = argument.parameter, self._host.outline.by_name
        if not parameter.is_type and all(map(_WHOLE.fullmatch, text.site.type_named(parameter.kind))):
            argument.formula = text.formula()
            marks = {name: int(mark, 16) for mark, name in self._host.marks.items()}
            argument.value = self.value_of(argument, marks)
            if argument.value is None and not isinstance(argument.formula, ast.Name):
                argument.formula = None
            return
        words = text.site.type_named(text.words)
        if all(word in known or _BUILT_IN.fullmatch(word) for word in words):
            scope = [d.namespace for d in known.get(words[0], [])][:1]
            argument.text = "::".join([*(scope[0] if scope else ()), text_of(words)])
