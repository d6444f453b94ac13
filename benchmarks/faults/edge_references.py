"""What each operation of edges.py should give, in FP64 or in integers."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.faults.references import Outputs


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64)


def row_argmin(x: np.ndarray) -> Outputs:
    return {"out": _wide(x).argmin(-1).astype(np.int32)}


def quantize_rows(x: np.ndarray) -> Outputs:
    x = _wide(x)
    low, high = x.min(-1, initial=0), x.max(-1, initial=0)
    scale = np.where(high > low, (high - low) / 255, 1)
    zero_point = np.rint(-low / scale)
    q = np.clip(np.rint(x / scale[:, None]) + zero_point[:, None], 0, 255)
    return {"q": q.astype(np.uint8), "scale": scale, "zero_point": zero_point.astype(np.uint8)}


def requantize(sums: np.ndarray, scale: np.ndarray, zero_point: int) -> Outputs:
    return {"out": np.clip(np.rint(sums * _wide(scale)) + zero_point, -128, 127).astype(np.int8)}


def embedding_bag(table: np.ndarray, indices: np.ndarray, lengths: np.ndarray) -> Outputs:
    is_in_bag = np.arange(indices.shape[1]) < lengths[:, None]
    sums = _wide(table[indices]).sum(1, where=is_in_bag[..., None])
    return {"out": sums / np.maximum(lengths, 1)[:, None]}


def embedding_gradient(table: np.ndarray, gradient: np.ndarray, indices: np.ndarray, padding: int) -> Outputs:
    table, counts = _wide(table), indices != padding
    np.add.at(table, indices[counts], _wide(gradient[counts]))
    return {"table": table}


def rmsprop(
    weights: np.ndarray,
    squares: np.ndarray,
    velocity: np.ndarray,
    gradient: np.ndarray,
    rate: float,
    alpha: float,
    momentum: float,
    eps: float,
) -> Outputs:
    squares = alpha * _wide(squares) + (1 - alpha) * _wide(gradient) ** 2
    velocity = momentum * _wide(velocity) + _wide(gradient) / (np.sqrt(squares) + eps)
    return {"weights": _wide(weights) - rate * velocity, "squares": squares, "velocity": velocity}


def gated_recurrence(x: np.ndarray, gate: np.ndarray, start: np.ndarray) -> Outputs:
    states = [_wide(start)]
    for value, kept in zip(_wide(x), _wide(gate), strict=True):
        states.append(kept * states[-1] + (1 - kept) * value)
    return {"out": np.array(states[1:])}


def max_pool(image: np.ndarray) -> Outputs:
    padded = np.pad(_wide(image), [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
    taps = windows.reshape(*windows.shape[:3], 9)
    down, across = np.divmod(taps.argmax(-1), 3)
    top, left = 2 * np.indices(taps.shape[1:3]) - 1
    indices = (top + down) * image.shape[2] + left + across
    return {"out": taps.max(-1), "indices": indices.astype(np.int32)}


def relu_backward(gradient: np.ndarray, x: np.ndarray) -> Outputs:
    return {"out": np.where(_wide(x) > 0, _wide(gradient), 0)}


def l2_norm(x: np.ndarray) -> Outputs:
    return {"out": np.sqrt(np.square(_wide(x)).sum(keepdims=True))}


def bincount(values: np.ndarray, bins: int) -> Outputs:
    return {"out": np.bincount(values, minlength=bins).astype(np.int32)}


def l2_normalize(x: np.ndarray, eps: float) -> Outputs:
    x = _wide(x)
    return {"out": x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), eps)}
