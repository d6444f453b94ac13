"""Operations that were written and labelled without sight of the checks, and then run once."""

from benchmarks.faults import held_out_references as references
from benchmarks.faults.operation import Operation

_ROWS = ["ROWS", "COLS"]
_VOCABULARY, _CAPACITY = 1003, 48
OPERATIONS = [
    Operation(
        "top2_routing",
        references.top2_routing,
        {
            "chosen": ["TOKENS", 2],
            "weights": ["TOKENS", 2],
            "load": ["EXPERTS"],
            "logits": ["TOKENS", "EXPERTS"],
        },
        {"tokens": 203, "experts": 60},
        keys={
            "chosen": {"role": "output", "dtype": "int32"},
            "weights": {"role": "output", "dtype": "float32"},
            "load": {"role": "output", "dtype": "int32", "init": "zeros"},
            "logits": {"range": [-8, 8]},
        },
    ),
    Operation(
        "bucketize",
        references.bucketize,
        {"out": ["N"], "x": ["N"], "boundaries": ["COUNT"]},
        {"n": 5003, "count": 100},
        keys={
            "out": {"dtype": "int32"},
            "x": {"range": [-5, 5]},
            "boundaries": {"init": f"{references.__file__}:sorted_boundaries"},
        },
    ),
    Operation(
        "huber_loss",
        references.huber_loss,
        {"loss": ["ROWS"], "gradient": _ROWS, "prediction": _ROWS, "target": _ROWS},
        {"rows": 21, "cols": 601, "delta": 1.35},
        keys={
            "loss": {"role": "output", "dtype": "float32"},
            "gradient": {"role": "output"},
            "prediction": {"range": [-4, 4]},
            "target": {"range": [-4, 4]},
        },
    ),
    Operation(
        "repetition_penalty",
        references.repetition_penalty,
        {"logits": ["ROWS", "VOCABULARY"], "history": ["ROWS", "CAPACITY"], "lengths": ["ROWS"]},
        {"rows": 12, "vocabulary": _VOCABULARY, "capacity": _CAPACITY, "penalty": 1.2},
        keys={
            "logits": {"role": "inout", "range": [-20, 20]},
            "history": {"dtype": "int32", "range": [0, _VOCABULARY]},
            "lengths": {"dtype": "int32", "range": [0, _CAPACITY + 1]},
        },
    ),
    Operation(
        "box_iou",
        references.box_iou,
        {"out": ["M", "N"], "a": ["M", 4], "b": ["N", 4]},
        {"m": 150, "n": 67},
        dtypes=("float32", "float16"),
        out_dtype="float32",
        keys={name: {"init": f"{references.__file__}:clipped_boxes"} for name in ("a", "b")},
    ),
    Operation(
        "running_statistics",
        references.running_statistics,
        {
            "running_mean": ["CHANNELS"],
            "running_variance": ["CHANNELS"],
            "batches": [1],
            "x": ["BATCH", "CHANNELS"],
        },
        {"batch": 104, "channels": 40, "momentum": 0.1},
        keys={
            "running_mean": {"role": "inout", "dtype": "float32", "range": [-2, 2]},
            "running_variance": {"role": "inout", "dtype": "float32", "range": [0, 8]},
            "batches": {"role": "inout", "dtype": "int32", "range": [0, 100_000]},
            "x": {"range": [-6, 6]},
        },
    ),
]
