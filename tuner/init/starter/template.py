"""A template's arguments: from the kernel's launch, its instances in the file, or its defaults."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tuner.init.starter import names
from tuner.init.survey.formulas import Formula, value_of
from tuner.init.survey.host_code import CExpression, FunctionPosition, HostCode
from tuner.init.survey.launches import SourceLaunch
from tuner.init.survey.outline import Declaration, DeclaredParameter
from tuner.init.survey.tokens import Tokens, items_inside, text_of, tokens_of

_BUILT_IN = re.compile(
    r"(__|nv_|__nv_)?u?(int|float|double|half|char|short|long|bool|bfloat16)\d*(_t)?|unsigned|size_t|\W+|\d+|const"
)
_INTEGER_TYPE = re.compile(r"u?int\d*(_t)?|unsigned|long|short|bool|size_t|const|std|::|auto")


@dataclass
class TemplateArgument:
    """What one parameter of a kernel's template is set to: an integer `value`, or else a `text`."""

    parameter: DeclaredParameter
    text: str = ""
    """A type or an enumerator."""
    value: int | None = None
    formula: Formula | None = None
    """The integer as the launch gives it."""
    is_guess: bool = False

    @property
    def is_set(self) -> bool:
        return bool(self.text) or self.value is not None


class KernelTemplate:
    """The template arguments that a kernel is compiled with. A kernel that is no template has none."""

    def __init__(
        self,
        kernel: Declaration,
        host: HostCode,
        launch: SourceLaunch | None,
        guess_value: Callable[[str], int],
    ) -> None:
        self._name = kernel.name
        self._host = host
        self.arguments: list[TemplateArgument] = []
        for index, parameter in enumerate(kernel.template):
            argument = TemplateArgument(parameter)
            if launch and index < len(launch.template_arguments):
                self._read(argument, CExpression(launch.template_arguments[index], launch.position))
            elif parameter.default:
                self._read(argument, CExpression(parameter.default, FunctionPosition(host, kernel, 0)))
                if not argument.is_set:
                    break  # The compiler knows what it and those after it are.
            if not argument.is_set:
                _guess(argument, guess_value)
            self.arguments.append(argument)

    @property
    def tokens(self) -> list[str]:
        """The tokens of the types and enumerators among the arguments."""
        return [token for argument in self.arguments for token in tokens_of(argument.text)]

    @property
    def has_guesses(self) -> bool:
        return any(argument.is_guess for argument in self.arguments)

    def instance(self, macros: Mapping[str, int]) -> str:
        """The name of the instance for these values of the macros, such as `scale<float, 128>`."""
        return self.name_with(
            argument.text or str(self.value_of(argument, macros)) for argument in self.arguments
        )

    def name_with(self, arguments: Iterable[str]) -> str:
        text = ", ".join(arguments)
        return f"{self._name}<{text}>" if text else self._name

    def value_of(self, argument: TemplateArgument, macros: Mapping[str, int]) -> int | None:
        if argument.formula:
            value = value_of(self._host.with_known_values(argument.formula), macros)
            if value is not None:
                return int(value)
        return argument.value

    def replace_guesses(self, signatures: Iterable[str]) -> None:
        """Replaces the guesses by the arguments of an instance among the `signatures` of the file's kernels.

        An instance for `float` is preferred.
        """
        instances = []
        for tokens in map(tokens_of, signatures):
            if "<" not in tokens:
                continue
            opening = tokens.index("<")
            if text_of(tokens[1:opening]) == self._name:  # The first token is `void`.
                instances.append([text_of(item) for item in items_inside(tokens, opening)])
        if not instances:
            return
        chosen = next((instance for instance in instances if "float" in instance), instances[0])
        for argument, text in zip(self.arguments, chosen, strict=False):
            if argument.is_guess:
                number = re.fullmatch(r"(\d+)[ul]*", {"true": "1", "false": "0"}.get(text, text))
                argument.text = "" if number else text
                argument.value = int(number[1]) if number else None
                argument.is_guess = False

    def _read(self, argument: TemplateArgument, given: CExpression) -> None:
        """Sets the argument from the source's expression for it, if that can be understood."""
        parameter = argument.parameter
        if not parameter.is_type and _is_integer_type(given.position.resolve_type(parameter.type_tokens)):
            argument.formula = given.formula()
            macros = {name: int(mark, 16) for mark, name in self._host.marks.items()}
            argument.value = self.value_of(argument, macros)
            if argument.value is None and not isinstance(argument.formula, ast.Name):
                argument.formula = None
            return
        declared = self._host.outline.by_name
        tokens = given.position.resolve_type(given.tokens)
        if all(token in declared or _BUILT_IN.fullmatch(token) for token in tokens):
            namespace = declared[tokens[0]][0].namespace if tokens[0] in declared else ()
            argument.text = "::".join([*namespace, text_of(tokens)])


def _guess(argument: TemplateArgument, guess_value: Callable[[str], int]) -> None:
    parameter = argument.parameter
    argument.is_guess = True
    if parameter.is_type:
        is_index = re.search(r"(?i)index|idx|size|offset|^int|key", parameter.name)
        argument.text = "int" if is_index else "float"
    elif not _is_integer_type(parameter.type_tokens):
        argument.text = f"{text_of(parameter.type_tokens)}(0)"
    elif "bool" in parameter.type_tokens:
        argument.value = 0
    else:
        limit = 16 if names.is_problem_size(parameter.name) else 1024  # Loops over a size get unrolled.
        argument.value = min(guess_value(parameter.name), limit)


def _is_integer_type(tokens: Tokens) -> bool:
    return all(map(_INTEGER_TYPE.fullmatch, tokens))
