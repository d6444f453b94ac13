"""Operations that were written and labelled without sight of the checks, and then run once."""

from benchmarks.faults.operation import Operation

OPERATIONS: list[Operation] = []
