"""The workloads of a run, from the spec, `--shape`, a CSV file or Python."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from pathlib import Path

from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.sheet import column_key, read_sheet, with_decimal_points
from tuner.records.dtypes import ELEMENT_TYPES
from tuner.records.sweep import SizeRange, ends_of
from tuner.records.values import Value, Workload, parse_value, show, show_all, value_like
from tuner.system.errors import InputError, did_you_mean

log = logging.getLogger(__name__)

MAX_WORKLOADS = 10_000
WEIGHT = "weight"

WorkloadSource = Mapping[str, Value] | str | Path
"""Variables by name, a shape such as `"1024x1024"`, or the path of a CSV file."""


@dataclass(frozen=True)
class Weighted:
    """A workload, and how much it counts in an average over workloads."""

    workload: Workload
    weight: float | None = None
    """None where none is given. The workload then keeps the weight of its last study, or else gets 1."""
    range: SizeRange | None = None
    """With one, `workload` has its highest size."""


class _Listed:
    """The values that the spec's workloads give each variable, which may be thousands."""

    def __init__(self, kernel: Kernel) -> None:
        self._by_text: dict[tuple[str, str], list[Value]] = defaultdict(list)
        self._by_type: dict[str, dict[type, Value]] = defaultdict(dict)
        distinct = {}
        for listed in kernel.spec.listed_workloads:
            for name, values in listed.items():
                for value in values:
                    distinct[name, show(value), type(value)] = value
        for (name, text, kind), value in distinct.items():
            self._by_text[name, text.casefold()].append(value)
            self._by_type[name][kind] = value

    def read(self, name: str, text: str) -> Value:
        """`text` as a value of the variable `name`: a listed one, or else one of a listed type."""
        examples = self._by_text.get((name, text.casefold())) or [*self._by_type[name].values()]
        return value_like(text, examples)


def resolve_workloads(
    kernel: Kernel, sources: Sequence[WorkloadSource] | WorkloadSource = ()
) -> list[Weighted]:
    """The workloads that `sources` give, or the spec's own if they give none.

    A variable that a source leaves out has its value in the spec's first workload.
    """
    if isinstance(sources, Mapping | str | Path):
        sources = [sources]
    listed = _Listed(kernel)
    found = []
    for source in sources:
        if isinstance(source, Path) or (isinstance(source, str) and source.lower().endswith(".csv")):
            found += _from_file(kernel, listed, Path(source))
        elif isinstance(source, str):
            found.append(_weighted(kernel, listed, _from_shape(kernel, source), f"--shape {source}"))
        else:
            lists = {name: v if isinstance(v, list) else [v] for name, v in source.items()}
            found += _crossed(kernel, listed, lists, "workloads", len(found))
    if not found:
        for index, values in enumerate(kernel.spec.workloads):
            where = kernel.document.where("workloads", index)
            found += _crossed(kernel, listed, values, where, len(found))
    return _merged(found)


def _crossed(
    kernel: Kernel, listed: _Listed, values: Mapping[str, Sequence[Value]], where: str, so_far: int
) -> list[Weighted]:
    """A workload for each combination of the values."""
    count = math.prod(map(len, values.values()))
    if not count:
        raise InputError(f"{where}: a list of values is empty")
    if so_far + count > MAX_WORKLOADS:
        raise InputError(f"{where}: more than the limit of {MAX_WORKLOADS:,} workloads")
    rows = product(*values.values())
    return [_weighted(kernel, listed, dict(zip(values, row, strict=True)), where) for row in rows]


def _merged(found: Iterable[Weighted]) -> list[Weighted]:
    """Joins equal workloads: one that is listed twice is tuned once, and weighs as much as both."""
    listed = defaultdict(list)
    for item in found:
        listed[tuple(item.workload.items()), item.range].append(item.weight)
    weights = {
        key: None if given == [None] else sum(1.0 if weight is None else weight for weight in given)
        for key, given in listed.items()
    }
    if set(weights.values()) == {0}:
        raise InputError("every workload has a weight of 0")
    tops = Counter(workload for workload, sizes in weights if sizes)
    for workload in (workload for workload, count in tops.items() if count > 1):
        raise InputError(f"several ranges end at {show_all(dict(workload))}; give only one of them")
    return [Weighted(dict(workload), weight, sizes) for (workload, sizes), weight in weights.items()]


def _range_of(kernel: Kernel, values: Mapping[str, Value], where: str) -> SizeRange | None:
    ranges = [SizeRange(name, *ends) for name, value in values.items() if (ends := ends_of(value))]
    if len(ranges) > 1:
        raise InputError(
            f"{where}: only one variable may be a range, not {' and '.join(r.variable for r in ranges)}"
        )
    for sizes in ranges:
        name = sizes.variable
        if name == WEIGHT or name in kernel.options or type(kernel.variables.get(name, 1)) is not int:
            raise InputError(f"{where}: {name} is no size, so it cannot be a range")
        if not 1 <= sizes.low <= sizes.high:
            raise InputError(f"{where}: a range runs upwards from 1 or more, as {name}=1..4096 does")
    return next(iter(ranges), None)


def _weighted(kernel: Kernel, listed: _Listed, values: Mapping[str, Value], where: str) -> Weighted:
    """Checks one workload's `values`, which may include its weight, and fills in the other variables."""
    workload = dict(kernel.variables)
    weight = None
    sizes = _range_of(kernel, values, where)
    if sizes:
        values = {**values, sizes.variable: sizes.high}
    for name, value in values.items():
        if name != WEIGHT and name not in workload:
            hint = did_you_mean(name, [*workload, WEIGHT])
            raise InputError(f"{where}: unknown workload variable '{name}'{hint}")
        try:
            if name == WEIGHT:
                weight = float(value_like(show(value), [1.0]))
            elif name in kernel.spec.workload_options:
                workload[name] = _option(value, kernel.spec.workload_options[name])
            else:
                workload[name] = listed.read(name, show(value))
        except ValueError as expected:
            raise InputError(f"{where}: {name} takes {expected}, not '{show(value)[:60]}'") from None
    for name in kernel.spec.shape_order:
        size = workload[name]
        if isinstance(size, int) and size < 1:
            raise InputError(f"{where}: {name} must be at least 1, not {size}")
    if weight and weight < 0:
        raise InputError(f"{where}: a weight cannot be negative")
    if kernel.options.items() <= workload.items():  # Names and tables stay short where no option is used.
        workload = {name: value for name, value in workload.items() if name not in kernel.options}
    return Weighted(workload, weight, sizes if sizes and sizes.low < sizes.high else None)


def _option(value: Value, allowed: list[Value]) -> Value:
    with suppress(ValueError):
        found = value_like(show(value), allowed)
        if found in allowed:
            return found
    raise ValueError(f"one of {', '.join(map(show, allowed))}")


def _from_shape(kernel: Kernel, text: str) -> dict[str, Value]:
    """The variables that a `--shape` sets: `1024x4096`, `W=1024,DTYPE=float16` or `1024x4096,DTYPE=int8`."""
    items = [item.partition("=") for item in text.split(",")]
    named = {name.strip(): parse_value(value.strip()) for name, sign, value in items if sign}
    shape = [item for item, sign, _ in items if not sign]
    if not shape:
        return named
    order = kernel.spec.shape_order or [
        name for name, value in kernel.variables.items() if type(value) is int and name not in kernel.options
    ]
    sizes = [parse_value(size.strip()) for size in re.split(r"[xX×]", "x".join(shape))]
    if len(sizes) != len(order) or not all(ends_of(s) or (type(s) is int and s >= 1) for s in sizes):
        form = f"{'x'.join(order)}, each a whole number of at least 1" if order else "no shape"
        raise InputError(f"--shape {text}: {kernel.name} takes {form}")
    return dict(zip(order, sizes, strict=True)) | named


def _from_file(kernel: Kernel, listed: _Listed, path: Path) -> list[Weighted]:
    known = [*kernel.variables, WEIGHT]
    sheet = read_sheet(path, known, limit_mib=4)
    if len(sheet.rows) > MAX_WORKLOADS:
        raise InputError(f"{path}: more than the limit of {MAX_WORKLOADS:,} workloads")
    spellings = {column_key(name): name for name in known}
    names = [name if name in known else spellings.get(column_key(name), name) for name in sheet.columns]
    header = f"{path}:{sheet.header_line}"
    for name in names:
        if name not in known:
            cells = [row[names.index(name)] for _, row in sheet.rows]
            if _may_be_variable(name, cells, [other for other in known if other not in names], kernel):
                raise InputError(f"{header}: unknown column '{name}'{did_you_mean(name, known)}")
            log.warning("%s: the column '%s' is no workload variable, and is ignored", header, name)
        if names.count(name) > 1:
            raise InputError(f"{header}: the column '{name}' is there twice")
    missing = [name for name in kernel.spec.shape_order if name not in names]
    if missing:
        raise InputError(f"{header}: no column for {', '.join(missing)}")
    found = []
    columns = map(with_decimal_points, zip(*(cells for _, cells in sheet.rows), strict=True))
    for (line, _), *cells in zip(sheet.rows, *columns, strict=True):
        values = {name: cell for name, cell in zip(names, cells, strict=True) if name in known}
        # An empty weight or option keeps its default.
        values = {n: cell for n, cell in values.items() if cell or n not in (WEIGHT, *kernel.options)}
        for name, cell in values.items():
            if type(kernel.variables.get(name)) is int and re.fullmatch(r"\d{1,3}([.,' ]\d{3})+", cell):
                raise InputError(f"{path}:{line}: {name} is '{cell}'; write it without a separator")
        found.append(_weighted(kernel, listed, values, f"{path}:{line}"))
    return found


def _may_be_variable(column: str, cells: Sequence[str], absent: Sequence[str], kernel: Kernel) -> bool:
    """Whether a column may be one of the `absent` variables under another name, and not a mere note."""
    if get_close_matches(column.casefold(), [name.casefold() for name in absent]):
        return True
    given = [parse_value(cell) for cell in cells if cell]
    for name in set(absent) - {WEIGHT, *kernel.options}:
        usual = kernel.variables[name]
        if isinstance(usual, str):
            known = {
                show(v).casefold() for listed in kernel.spec.listed_workloads for v in listed.get(name, ())
            }
            if any(show(value).casefold() in {*known, *ELEMENT_TYPES} for value in given):
                return True
        elif any(not isinstance(value, str) or ends_of(value) for value in given):
            return True
    return False
