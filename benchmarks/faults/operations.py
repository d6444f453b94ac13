"""All operations, in the sets whose counts are given apart."""

from benchmarks.faults import edges, held_out, rounding

SETS = {"rounding": rounding.OPERATIONS, "edges": edges.OPERATIONS, "held_out": held_out.OPERATIONS}
OPERATIONS = {operation.name: operation for operations in SETS.values() for operation in operations}
