"""The keys of a T1 file. Upper and lower case count as the same, in keys and in words such as `ReadOnly`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_pascal

from tuner.records.values import IDENTIFIER
from tuner.system.errors import InputError
from tuner.system.files import read_text

LIMIT_MIB = 1
_lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
_listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Name = Annotated[str, Field(pattern=rf"^{IDENTIFIER}$")]
Size = int | FiniteFloat | str
Sizes = Annotated[list[Size], _listed]


class T1Section(BaseModel):
    """A JSON object of a T1 file. Keys that have no field are kept, so that the user can be told of them."""

    model_config = ConfigDict(alias_generator=to_pascal, extra="allow", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = {to_pascal(name).lower(): to_pascal(name) for name in cls.model_fields}
        return {keys.get(key.lower(), key): value for key, value in data.items() if value is not None}

    def unread_keys(self) -> Iterator[str]:
        """The keys, here and in the objects below, that have a value and no field."""
        yield from (key for key, value in (self.model_extra or {}).items() if value)
        for name in type(self).model_fields:
            value = getattr(self, name)
            parts = value if isinstance(value, list) else [value]
            for part in parts:
                if isinstance(part, T1Section):
                    yield from part.unread_keys()


class T1Parameter(T1Section):
    """An item of TuningParameters. Its values are a JSON list, or a Python expression that makes a list."""

    name: Name
    type: Annotated[str, _lower] = ""
    values: str | list[Any]
    default: Annotated[list[Any], _listed] = []


class T1Condition(T1Section):
    """A Python expression that a legal configuration makes true."""

    expression: str
    parameters: Any = None


class ConfigurationSpace(T1Section):
    """The tuning parameters, and the conditions on their combinations."""

    tuning_parameters: list[T1Parameter] = Field(min_length=1)
    conditions: list[T1Condition] = []


class T1Axes(T1Section):
    """The three sizes of a LocalSize or a GlobalSize."""

    x: Size = 1
    y: Size = 1
    z: Size = 1

    @property
    def sizes(self) -> list[Size]:
        return [self.x, self.y, self.z]


class T1Argument(T1Section):
    """An item of Arguments: a scalar, an array, a device variable or dynamic shared memory."""

    name: Name | None = None
    type: Annotated[str, _lower]
    memory_type: Annotated[Literal["scalar", "vector", "local", "symbol"], _lower]
    mem_type: Annotated[str, _lower] = ""
    """Kernel Tuner's `Constant` copies an argument to the symbol of its name too."""
    access_type: Annotated[Literal["readonly", "writeonly", "readwrite"] | None, _lower] = None
    output: bool = False
    size: Size | None = None
    type_size: int = Field(1, ge=0, le=4096)
    fill_type: Annotated[str, _lower] = "constant"
    fill_value: Sizes = []
    data_source: str = ""


class KernelSpecification(T1Section):
    """The kernel's file, how it is compiled and launched, and its arguments."""

    language: str = "CUDA"
    kernel_name: str
    kernel_file: str
    compiler_options: list[str] = []
    local_size: T1Axes
    global_size: T1Axes | None = None
    global_size_type: Annotated[Literal["cuda", "opencl", "vulkan"], _lower] = "cuda"
    problem_size: Sizes = Field([], max_length=3)
    grid_div_x: Sizes = []
    grid_div_y: Sizes = []
    grid_div_z: Sizes = []
    shared_memory: Size = 0
    arguments: list[T1Argument] = Field(min_length=1)
    benchmark_name: Any = None


class T1Problem(T1Section):
    """A whole T1 file."""

    configuration_space: ConfigurationSpace
    kernel_specification: KernelSpecification
    benchmark_config: dict[str, Any] = {}
    """Named numbers, which the BAT suite's expressions use."""


def read_problem(path: Path) -> T1Problem:
    try:
        return T1Problem.model_validate(json.loads(read_text(path, LIMIT_MIB)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = _key_path(first["loc"]) or "the file"
        if first["type"] == "missing":
            raise InputError(f"{path}: {where} is missing, which a T1 file needs") from error
        expected = {"model_type": "expected an object", "string_pattern_mismatch": "expected a C name"}
        message = expected.get(first["type"], first["msg"].replace("Input should be", "expected"))
        raise InputError(f"{path}: {where}: {message}, not {first['input']!r:.60}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _key_path(location: tuple[int | str, ...]) -> str:
    """The location of one of pydantic's errors, written as `KernelSpecification.Arguments[0].Name`."""
    text = ""
    for part in location:
        if isinstance(part, int):
            text += f"[{part}]"
        elif part[0].isupper():  # Keys start with a capital; the other parts name the members of a union.
            text += f".{part}"
    return text.lstrip(".")
