"""Operations whose faults are of rounding, tails and indices. Each has one output of floats."""

from benchmarks.faults import references
from benchmarks.faults.operation import DTYPES, Operation

_ROWS, _FLAT, _HEADS = ["ROWS", "COLS"], ["ROWS * COLS"], ["HEADS", "LENGTH", "DIM"]
OPERATIONS = [
    Operation(
        "matmul",
        references.matmul,
        {"out": ["M", "N"], "a": ["M", "K"], "b": ["K", "N"]},
        {"m": 27, "n": 36, "k": 333},
    ),
    Operation(
        "matmul_to_float32",
        references.flat_matmul,
        {"out": ["M * N"], "a": ["M * K"], "b": ["K * N"]},
        {"m": 10, "n": 12, "k": 4100},
        kernel="matmul",
        dtypes=DTYPES[1:],
        out_dtype="float32",
    ),
    Operation(
        "rmsnorm",
        references.rmsnorm,
        {"out": _ROWS, "x": _ROWS, "weight": ["COLS"]},
        {"rows": 37, "cols": 1000, "eps": 1e-5},
    ),
    Operation(
        "layernorm",
        references.layernorm,
        {"out": _FLAT, "x": _FLAT, "weight": ["COLS"], "bias": ["COLS"]},
        {"rows": 64, "cols": 328, "eps": 1e-5},
    ),
    Operation("softmax", references.softmax, {"out": _ROWS, "x": _ROWS}, {"rows": 24, "cols": 1031}),
    Operation(
        "attention",
        references.attention,
        dict.fromkeys(["out", "q", "k", "v"], _HEADS),
        {"heads": 2, "length": 75, "dim": 40},
    ),
    Operation("scan", references.scan, {"out": ["N"], "x": ["N"], "partials": [256]}, {"n": 40_009}),
    Operation("total", references.total, {"out": [1], "x": ["N"], "partials": [256]}, {"n": 200_003}),
    Operation("row_max", references.row_max, {"out": ["ROWS"], "x": _FLAT}, {"rows": 48, "cols": 777}),
    Operation(
        "convolution",
        references.convolution,
        {
            "out": ["FILTERS", "HEIGHT", "WIDTH"],
            "image": ["CHANNELS", "HEIGHT", "WIDTH"],
            "weights": ["FILTERS", "CHANNELS", 3, 3],
        },
        {"filters": 3, "channels": 5, "height": 21, "width": 35},
    ),
    Operation(
        "transpose", references.transpose, {"out": ["COLS", "ROWS"], "x": _ROWS}, {"rows": 67, "cols": 131}
    ),
    Operation(
        "gelu", references.gelu, {"out": _FLAT, "x": _FLAT, "bias": ["COLS"]}, {"rows": 31, "cols": 430}
    ),
    Operation(
        "swiglu", references.swiglu, {"out": _ROWS, "x": ["ROWS", "2 * COLS"]}, {"rows": 32, "cols": 512}
    ),
    Operation(
        "rope",
        references.rope,
        dict.fromkeys(["out", "x"], ("LENGTH", "HEADS", "DIM")),
        {"length": 300, "heads": 2, "dim": 32},
    ),
    Operation(
        "cross_entropy",
        references.cross_entropy,
        {"out": ["ROWS"], "logits": _ROWS, "labels": ["ROWS"]},
        {"rows": 16, "cols": 5003},
        out_dtype="float32",
    ),
]
