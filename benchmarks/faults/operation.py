"""An operation, its cases and its spec. Each source lists its own variants, in `enum Variant`."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.faults.references import Outputs

KERNELS = Path(__file__).parent / "kernels"
DTYPES = ("float32", "float16", "bfloat16")
# `result_truncated,  // fault in float16 bfloat16 of matmul`: "in" limits its types, and "of" its operation.
_VARIANT = re.compile(r"^ +(\w+), +// (right|fault)(?: in (.+?))?(?: of (\w+))?$", re.MULTILINE)


@dataclass(frozen=True)
class Case:
    """One variant of an operation, in one type."""

    operation: str
    dtype: str
    number: int
    variant: str
    is_fault: bool

    def __str__(self) -> str:
        return f"{self.operation} {self.dtype} {self.variant}"


@dataclass(frozen=True)
class Operation:
    name: str
    reference: Callable[..., Outputs]
    shapes: Mapping[str, Sequence[str | int]]
    """The arrays, in the kernel's order."""
    scalars: Mapping[str, float]
    kernel: str | None = None
    dtypes: Sequence[str] = DTYPES
    out_dtype: str | None = None
    keys: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Further keys of the spec for an array, such as its `role`, `dtype`, `range` or `init`."""

    @property
    def source(self) -> Path:
        return KERNELS / f"{self.kernel or self.name}.cu"

    @property
    def cases(self) -> list[Case]:
        return [
            Case(self.name, dtype, number, variant, kind == "fault")
            for dtype in self.dtypes
            for number, (variant, kind, dtypes, only) in enumerate(_VARIANT.findall(self.source.read_text()))
            if dtype in (dtypes.split() or DTYPES) and only in ("", self.name)
        ]

    def spec(self, language: str, cases: Sequence[Case], alone: bool = False) -> dict[str, Any]:
        """A workload for each type of `cases`, or for each case `alone`.

        The variant is a scalar, so a type needs one build.
        """
        groups = defaultdict(list)
        for case in cases:
            groups[case if alone else case.dtype].append(case)
        special: dict[str, dict[str, Any]] = {
            "out": {"role": "output", "dtype": self.out_dtype or "DTYPE"},
            "partials": {"role": "scratch", "dtype": "float32"},
            "labels": {"dtype": "int32", "range": [0, self.scalars.get("cols")]},
        }
        arrays = [
            {
                "name": name,
                "dtype": "DTYPE",
                "shape": [*shape],
                **special.get(name, {}),
                **self.keys.get(name, {}),
            }
            for name, shape in self.shapes.items()
        ]
        scalars = [
            {"name": name, "dtype": "int32" if isinstance(value, int) else "float32", "value": name.upper()}
            for name, value in {**self.scalars, "variant": 0}.items()
        ]
        sizes = {name.upper(): value for name, value in self.scalars.items()}
        kernel = {"source": str(self.source), "name": self.source.stem, "language": language}
        spec = {
            "kernel": kernel,
            "parameters": {"VARIANT": sorted({case.number for case in cases})},
            "constraints": [
                f"GROUP != {i} or VARIANT in {tuple(case.number for case in group)}"
                for i, group in enumerate(groups.values())
            ],
            "workloads": [
                {**sizes, "DTYPE": first.dtype, "OUT_DTYPE": self.out_dtype or first.dtype, "GROUP": i}
                for i, (first, *_) in enumerate(groups.values())
            ],
            "defines": ["DTYPE", "OUT_DTYPE"],
            "arguments": arrays + scalars,
        }
        if language == "host":
            # The CPU's own FP16 conversions, and no fused arithmetic but where a variant asks for it.
            return spec | {"kernel": kernel | {"flags": ["-march=native", "-ffp-contract=off"]}}
        return spec | {"launch": {"grid": 264, "block": 64}}
