"""The shape of a kernel's spec file. `tuner schema` publishes it as a JSON Schema."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from tuner.records.sweep import ends_of
from tuner.records.values import IDENTIFIER, Value, show

Name = Annotated[str, Field(pattern=f"^{IDENTIFIER}$")]
Function = Annotated[str, Field(pattern=rf"^.+\.py:{IDENTIFIER}$")]
Formula = int | float | str


def _one_line(value: Any) -> Any:
    if isinstance(value, str) and (not value.isprintable() or value.endswith("\\")):
        raise ValueError("a value is one line of text")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _lower_case(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


SpecValue = Annotated[bool | int | FiniteFloat | str, AfterValidator(_one_line)]
SpecValues = Annotated[
    list[SpecValue],
    Field(min_length=1),
    BeforeValidator(_as_list, json_schema_input_type=list[SpecValue] | SpecValue),
]
Formulas = Annotated[list[Formula], BeforeValidator(_as_list, json_schema_input_type=list[Formula] | Formula)]
Dimensions = Annotated[Formulas, Field(min_length=1, max_length=3)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


class KernelSection(Section):
    """A source file, and the kernel in it."""

    source: str
    """The source file, relative to the spec."""
    name: str
    """The function. A template's arguments may name parameters: `scale<BLOCK, float>`."""
    language: Annotated[str, BeforeValidator(_lower_case)] = "cuda"
    backend: Annotated[Literal["auto", "nvrtc", "nvcc"], BeforeValidator(_lower_case)] = "auto"
    """The CUDA compiler. `auto` takes NVRTC, or nvcc for a file with host code or the standard library."""
    include: list[str] = []
    """Folders to search for headers, relative to the spec."""
    flags: list[str] = []
    """Further compiler flags, such as `-arch=sm_90a` or, with a parameter, `--maxrregcount={REGS}`."""


class Range(Section):
    """The least and the most that a parameter may be."""

    min: float | None = None
    max: float | None = None


class Tolerance(Section):
    """An element is right if |found - expected| <= atol + rtol * |expected|."""

    rtol: Annotated[FiniteFloat, Field(ge=0)] | None = None
    atol: Annotated[FiniteFloat, Field(ge=0)] | None = None


class TextureSection(Section):
    """How a `cudaTextureObject_t` reads the array."""

    memory: Annotated[Literal["linear", "array"] | None, BeforeValidator(_lower_case)] = None
    """By default `linear` for one plain axis (tex1Dfetch), and else `array`: a copy in a CUDA array."""
    filter: Annotated[Literal["point", "linear"], BeforeValidator(_lower_case)] = "point"
    address: Annotated[Literal["clamp", "border", "wrap", "mirror"], BeforeValidator(_lower_case)] = "clamp"
    """What a read past the edge gives."""
    normalized: bool = False
    """Coordinates run from 0 to 1."""
    layered: bool = False
    """The first axis counts layers, for tex1DLayered and tex2DLayered."""
    read: Annotated[Literal["element", "normalized_float"], BeforeValidator(_lower_case)] = "element"


def _switch(value: Any) -> Any:
    """Reads `true` as a section with all its defaults, and `false` as no section."""
    return ({} if value else None) if isinstance(value, bool) else value


def _row_by_row(value: Any) -> Any:
    """Flattens a table, which is a list of lists, into one list."""
    is_table = isinstance(value, list) and value and all(isinstance(row, list) for row in value)
    return _row_by_row([number for row in value for number in row]) if is_table else value


_Flat = Formula | Annotated[list[Formula], Field(min_length=1)] | None
Numbers = Annotated[_Flat, BeforeValidator(_row_by_row, json_schema_input_type=_Flat | list[list[Any]])]


class Argument(Section):
    """An array, a scalar or a struct that the kernel takes."""

    name: Name
    dtype: str = ""
    """A type such as float32, bfloat16, float8_e4m3fn or float4, or a workload variable that holds one."""
    shape: Formulas | None = None
    """An array's shape, in terms of the workload. That of an output or scratch array may use parameters."""
    value: Numbers = None
    """A scalar's value, which may use parameters; a list for a vector or a table; `null` for no array."""
    fields: Annotated[list["Argument"], Field(min_length=1)] | None = None
    """The members of a struct that is passed by value, in order."""
    align: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] | None = None
    """The `alignas` of a field or a struct; 1 for each field of a packed struct."""
    texture: Annotated[
        TextureSection | None, BeforeValidator(_switch, json_schema_input_type=TextureSection | bool | None)
    ] = None
    """The kernel gets a texture object over the array, in place of its address."""
    role: Annotated[
        Literal["input", "output", "inout", "scratch", "workspace"], BeforeValidator(_lower_case)
    ] = "input"
    """A workspace is scratch that an export's launcher allocates itself."""
    init: str | None = None
    """What the array holds before a launch: random, zeros, ones, `file.npy` or `file.py:function`."""
    range: tuple[Formula, Formula] | None = None
    """Random data lies in [low, high)."""
    tolerance: Tolerance | None = None
    optional: bool = False
    """An export does not ask for this array if none of its configurations uses it."""


class SymbolSection(Argument):
    """A `__constant__` or `__device__` variable."""

    name: Annotated[str, Field(pattern=f"^{IDENTIFIER}(::{IDENTIFIER})*$")]


class LaunchSection(Section):
    """One step of a run: a launch, or zeroing an array."""

    grid: Dimensions | None = None
    """Blocks along x, y and z."""
    block: Dimensions | None = None
    """Threads of a block along x, y and z. A Tile kernel has none."""
    shared_bytes: Formula = 0
    """Dynamic shared memory of a block."""
    cluster: Dimensions | None = None
    """Blocks of a cluster along x, y and z."""
    kernel: str | None = None
    """Another function, in place of `kernel.name`."""
    source: str | None = None
    """The file that has `kernel`, if it is another. It is built with the same flags and parameters."""
    arguments: list[Name] | None = None
    """The arguments and tensor maps that this launch takes, in order; all arguments by default."""
    overlap: bool | str = False
    """Its blocks may start before the last kernel ends. The kernel must run `griddepcontrol.wait`."""
    cooperative: bool | str = False
    """All blocks run at once, so that the grid can synchronise."""
    zero: Name | None = None
    """In place of a launch: set this array to zero, inside the timed region."""
    when: bool | str = True
    """The step runs only in configurations for which this holds."""


Launches = Annotated[
    list[LaunchSection], BeforeValidator(_as_list, json_schema_input_type=list[LaunchSection] | LaunchSection)
]


class Alternative(KernelSection):
    """Another kernel for the same work, which runs when its condition holds."""

    when: str
    """The configurations that run this in place of `kernel`."""
    launch: Launches = []


class TensorMapSection(Section):
    """A CUtensorMap of a whole array, for the copy engine (TMA). The kernel takes it by value."""

    array: Name
    box: Annotated[Formulas, Field(min_length=1, max_length=5)]
    """The elements that one copy moves along each axis, in the order of the array's shape."""
    swizzle_bytes: Formula = 0
    """0, 32, 64 or 128."""


def _word(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError('put quotes around a word that starts with a brace: "{NAME}"')
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a word cannot hold the character 0")
    return show(value) if isinstance(value, int | float) else value


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("no shell runs it, so give a list of words such as [make, all]")
    return value


Word = Annotated[str, BeforeValidator(_word, json_schema_input_type=str | float | bool)]
Words = Annotated[list[Word], Field(min_length=1), BeforeValidator(_words)]


class CommandSection(Section):
    """A whole program. A word may hold `{build_dir}`, and `{NAME}` for a parameter, variable or formula."""

    build: Words = []
    """Builds one configuration: into `{build_dir}`, or with `constants`, wherever it usually does."""
    run: Words
    """Runs it, and ends with a status other than 0 if its result is wrong."""
    time_us: str | None = None
    """A regular expression whose one group is the time in the output. Without one, the wall time counts."""
    time_ms: str | None = None
    time_s: str | None = None
    kernels: str | None = None
    """A regular expression. The GPU time of the kernels that it finds counts, and results are compared."""
    checks_itself: bool = False
    """Whether the exit status is enough, where results cannot be compared with the default's."""
    constants: list[str] = []
    """The source files that define the parameters. They are changed in a private copy of `root`."""
    root: str = "."
    """The folder that is copied. It holds the spec, and all that the commands write."""
    files: list[str] = []
    """Files, folders or patterns that it depends on, beside those that it is seen to read."""
    build_timeout_s: Annotated[FiniteFloat, Field(gt=0, le=86_400)] | None = Field(None, exclude=True)
    """The deadline of one build, by default 300. It is no part of the fingerprint."""


class Spec(Section):
    """A kernel, its parameters, and how to launch and check it."""

    model_config = ConfigDict(
        json_schema_extra={"oneOf": [{"required": ["kernel"]}, {"required": ["command"]}]}
    )

    format: Literal[1] = 1
    """The version of the spec format."""
    kernel: KernelSection = Field(
        default_factory=lambda: KernelSection(source="", name="", language="command")
    )
    command: CommandSection | None = None
    """A whole program to tune, in place of `kernel` and `arguments`."""
    alternatives: list[Alternative] = []
    """Other kernels for the same job, each with its own source and launch."""
    parameters: dict[Name, Annotated[list[SpecValue | list[SpecValue]], Field(min_length=1)]] = {}
    """The values of each parameter or group. A parameter becomes a macro of the same name."""
    space: str | None = None
    """A conf file, in place of `parameters`."""
    groups: dict[Name, Annotated[list[Name], Field(min_length=2)]] = {}
    """Parameters that vary together."""
    only_for: dict[str, list[Name]] = {}
    """A condition, and the parameters or groups that exist only where it holds."""
    limits: dict[Name, list[SpecValue] | Range] = {}
    """The values that a parameter may take at all, whatever a conf asks for."""
    formulas: dict[Name, Formula] = {}
    """Names for expressions. Any expression, a conf's and a later formula included, may use them."""
    constraints: list[str] = []
    """Conditions on parameters, workload and device that a legal configuration meets."""
    default: dict[Name, SpecValue | list[SpecValue]] = {}
    """The configuration in use today. It is measured first, and the winner is compared with it."""
    workloads: Annotated[list[dict[Name, SpecValues]], Field(min_length=1)] = [{}]
    """The problem sizes to tune for. Each may have a `weight`. Lists of values are crossed."""
    workload_options: dict[Name, Annotated[list[SpecValue], Field(min_length=1)]] = {}
    """Further workload variables, each with the values that it may take. The first is its default."""
    shape_order: list[Name] = []
    """The workload variables that `--shape AxB` fills; by default the whole-numbered ones, in order."""
    defines: dict[Name, bool | Formula] | list[Name] = {}
    """Macros computed from the workload, or a list of workload variables to pass as macros."""
    reuse: list[str] = []
    """When an exported build is right for another workload. A define that is not named here must be equal."""
    arguments: Annotated[list[Argument], Field(min_length=1)] = []
    """In the kernel's order."""
    inputs: Function | None = None
    """`file.py:function` that returns the arguments of a Python function by name, in place of `arguments`."""
    rotate: list[Name] = []
    """The arrays that `--l2 rotate` keeps out of the cache, such as weights; by default all."""
    symbols: list[SymbolSection] = []
    """Variables of the source that are filled before a launch and checked after it, as arguments are."""
    tensor_maps: dict[Name, TensorMapSection] = {}
    """For a launch's `arguments`."""
    launch: Launches = []
    """One launch, or a list that is timed as a whole. A host kernel has none."""
    reference: Function | None = None
    """`file.py:function` that returns the right outputs. Without it, the default's outputs are used."""
    check: Function | None = None
    """`file.py:function` that raises AssertionError for a wrong result, beside or in place of `reference`."""
    datasets: list[Function] = []
    """Each is a `file.py:function` that returns inputs by name. Results are checked on those too."""
    tolerance: Tolerance = Tolerance()
    baseline: Function | None = None
    """`file.py:function` that runs the library to compare with."""
    estimate: list[Formula] | Formula = []
    """A rough time, in any unit, from which `gp` starts. Of several, the first that applies counts."""
    flops: Formula | None = None
    """Floating-point operations of one run, for TFLOP/s."""
    bytes: Formula | None = None
    """Bytes that one run must move, for GB/s."""

    @property
    def listed_workloads(self) -> list[dict[str, list[Value]]]:
        """`workloads`, with the highest size in the place of each range."""

        def size(value: Value) -> Value:
            ends = ends_of(value)
            return ends[1] if ends else value

        return [{name: list(map(size, values)) for name, values in w.items()} for w in self.workloads]
