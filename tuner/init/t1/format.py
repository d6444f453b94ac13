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


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, extra="allow", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        keys = {to_pascal(name).lower(): to_pascal(name) for name in cls.model_fields}
        return {keys.get(key.lower(), key): value for key, value in data.items() if value is not None}

    def unread(self) -> Iterator[str]:
        """The keys that have a value and no field here."""
        yield from (key for key, value in (self.model_extra or {}).items() if value)
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                yield from part.unread() if isinstance(part, Section) else ()


class Parameter(Section):
    name: Name
    type: Annotated[str, _lower] = ""
    values: str | list[Any]
    default: Annotated[list[Any], _listed] = []


class Condition(Section):
    expression: str
    parameters: Any = None


class ConfigurationSpace(Section):
    tuning_parameters: list[Parameter] = Field(min_length=1)
    conditions: list[Condition] = []


class Axes(Section):
    x: Size = 1
    y: Size = 1
    z: Size = 1

    @property
    def sizes(self) -> list[Size]:
        return [self.x, self.y, self.z]


class Argument(Section):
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


class KernelSpecification(Section):
    language: str = "CUDA"
    kernel_name: str
    kernel_file: str
    compiler_options: list[str] = []
    local_size: Axes
    global_size: Axes | None = None
    global_size_type: Annotated[Literal["cuda", "opencl", "vulkan"], _lower] = "cuda"
    problem_size: Sizes = Field([], max_length=3)
    grid_div_x: Sizes = []
    grid_div_y: Sizes = []
    grid_div_z: Sizes = []
    shared_memory: Size = 0
    arguments: list[Argument] = Field(min_length=1)
    benchmark_name: Any = None


class Problem(Section):
    configuration_space: ConfigurationSpace
    kernel_specification: KernelSpecification
    benchmark_config: dict[str, Any] = {}
    """Named numbers, which the BAT suite's expressions use."""


def read_problem(path: Path) -> Problem:
    try:
        return Problem.model_validate(json.loads(read_text(path, LIMIT_MIB)))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except ValidationError as error:
        first = error.errors()[0]
        # Keys start with a capital; the rest of a location names the members of a union.
        keys = [f"[{k}]" if isinstance(k, int) else f".{k}" * k[0].isupper() for k in first["loc"]]
        where = "".join(keys).lstrip(".") or "the file"
        if first["type"] == "missing":
            raise InputError(f"{path}: {where} is missing, which a T1 file needs") from error
        expected = {"model_type": "expected an object", "string_pattern_mismatch": "expected a C name"}
        message = expected.get(first["type"], first["msg"].replace("Input should be", "expected"))
        raise InputError(f"{path}: {where}: {message}, not {first['input']!r:.60}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
