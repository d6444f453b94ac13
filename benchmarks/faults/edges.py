"""Operations with ties, zeros, integer outputs, several outputs or updates in place."""

from benchmarks.faults import edge_references
from benchmarks.faults.operation import Operation

_ROWS, _STEPS = ["ROWS", "COLS"], ["LENGTH", "DIM"]
_POOLED = ["CHANNELS", "(HEIGHT + 1) // 2", "(WIDTH + 1) // 2"]
_INOUT, _WORDS = {"role": "inout"}, {"dtype": "int32", "range": [0, "WORDS"]}
_ONE_TYPE = ["float32"]
"""For an operation that has no 16-bit form. Its `keys` give the types of its integers."""

OPERATIONS = [
    Operation(
        "row_argmin",
        edge_references.row_argmin,
        {"out": ["ROWS"], "x": _ROWS},
        {"rows": 48, "cols": 777},
        out_dtype="int32",
    ),
    Operation(
        "quantize_rows",
        edge_references.quantize_rows,
        {"q": _ROWS, "scale": ["ROWS"], "zero_point": ["ROWS"], "x": _ROWS},
        {"rows": 40, "cols": 515},
        keys={
            "q": {"role": "output", "dtype": "uint8"},
            "scale": {"role": "output", "dtype": "float32"},
            "zero_point": {"role": "output", "dtype": "uint8"},
        },
    ),
    Operation(
        "requantize",
        edge_references.requantize,
        {"out": _ROWS, "sums": _ROWS, "scale": ["COLS"]},
        {"rows": 96, "cols": 200, "zero_point": -5},
        dtypes=_ONE_TYPE,
        out_dtype="int8",
        keys={"sums": {"dtype": "int32", "range": [-40_000, 40_000]}, "scale": {"range": [0.0005, 0.004]}},
    ),
    Operation(
        "embedding_bag",
        edge_references.embedding_bag,
        {
            "out": ["BAGS", "DIM"],
            "table": ["WORDS", "DIM"],
            "indices": ["BAGS", "LONGEST"],
            "lengths": ["BAGS"],
        },
        {"bags": 32, "longest": 50, "words": 5000, "dim": 24},
        keys={"indices": _WORDS, "lengths": {"dtype": "int32", "range": [0, "LONGEST + 1"]}},
    ),
    Operation(
        "embedding_gradient",
        edge_references.embedding_gradient,
        {"table": ["WORDS", "DIM"], "gradient": ["TOKENS", "DIM"], "indices": ["TOKENS"]},
        {"tokens": 300, "words": 2000, "dim": 24, "padding": 1},
        keys={"table": _INOUT, "indices": _WORDS},
    ),
    Operation(
        "rmsprop",
        edge_references.rmsprop,
        dict.fromkeys(["weights", "squares", "velocity", "gradient"], ("N",)),
        {"n": 20_003, "rate": 0.01, "alpha": 0.99, "momentum": 0.9, "eps": 1e-8},
        dtypes=_ONE_TYPE,
        keys={"weights": _INOUT, "squares": {**_INOUT, "range": [0, 1]}, "velocity": _INOUT},
    ),
    Operation(
        "gated_recurrence",
        edge_references.gated_recurrence,
        {"out": _STEPS, "x": _STEPS, "gate": _STEPS, "start": ["DIM"]},
        {"length": 300, "dim": 40},
        keys={"gate": {"range": [0, 1]}},
    ),
    Operation(
        "max_pool",
        edge_references.max_pool,
        {"out": _POOLED, "indices": _POOLED, "image": ["CHANNELS", "HEIGHT", "WIDTH"]},
        {"channels": 5, "height": 29, "width": 42},
        keys={"indices": {"role": "output", "dtype": "int32"}},
    ),
    Operation(
        "relu_backward",
        edge_references.relu_backward,
        dict.fromkeys(["out", "gradient", "x"], ("N",)),
        {"n": 20_003},
    ),
    Operation(
        "l2_norm",
        edge_references.l2_norm,
        {"out": [1], "x": ["N"], "partials": [257]},
        {"n": 2**20 + 100},
        out_dtype="float32",
    ),
    Operation(
        "bincount",
        edge_references.bincount,
        {"out": ["BINS"], "values": ["N"], "partials": ["(N + 4095) // 4096", "BINS"]},
        {"n": 100_003, "bins": 1000},
        dtypes=_ONE_TYPE,
        out_dtype="int32",
        keys={"values": {"dtype": "int32", "range": [0, "BINS"]}, "partials": {"dtype": "int32"}},
    ),
    Operation(
        "l2_normalize",
        edge_references.l2_normalize,
        {"out": _ROWS, "x": _ROWS},
        {"rows": 37, "cols": 387, "eps": 1e-6},
    ),
]
