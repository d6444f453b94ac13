"""Operations with ties, zeros, integer outputs, several outputs or updates in place."""

from benchmarks.faults.operation import Operation

OPERATIONS: list[Operation] = []
