"""What each held-out operation should give, in FP64, and the inputs that a range cannot describe."""

import numpy as np

Outputs = dict[str, np.ndarray]
IMAGE_SIDE = 640


def sorted_boundaries(shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    """Some repeat, as the quantiles of real data do."""
    return np.sort(rng.choice(rng.uniform(-4, 4, 4 * shape[0]), shape)).astype(dtype)


def clipped_boxes(shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    """A detector's proposals, clipped to the image. That leaves a few of them empty."""
    centres = rng.uniform(-0.1, 1.1, (shape[0], 2))
    sides = rng.uniform(0, 0.7, (shape[0], 2))
    corners = np.hstack([centres - sides / 2, centres + sides / 2])
    return (corners.clip(0, 1) * IMAGE_SIDE).astype(dtype)


def top2_routing(logits: np.ndarray, experts: int) -> Outputs:
    scores = logits.astype(np.float64)
    chosen = np.argsort(-scores, axis=-1, kind="stable")[:, :2]
    best = np.take_along_axis(scores, chosen, axis=-1)
    powers = np.exp(best - best[:, :1])
    return {
        "chosen": chosen.astype(np.int32),
        "weights": powers / powers.sum(-1, keepdims=True),
        "load": np.bincount(chosen.ravel(), minlength=experts).astype(np.int32),
    }


def bucketize(x: np.ndarray, boundaries: np.ndarray) -> Outputs:
    buckets = np.searchsorted(boundaries.astype(np.float64), x.astype(np.float64), side="right")
    return {"out": buckets.astype(np.int32)}


def huber_loss(prediction: np.ndarray, target: np.ndarray, cols: int, delta: float) -> Outputs:
    error = prediction.astype(np.float64) - target.astype(np.float64)
    slope = error.clip(-delta, delta)
    return {"loss": (slope * (error - slope / 2)).mean(-1), "gradient": slope / cols}


def repetition_penalty(
    logits: np.ndarray, history: np.ndarray, lengths: np.ndarray, penalty: float
) -> Outputs:
    scores = logits.astype(np.float64)
    seen = np.zeros(scores.shape, dtype=bool)
    for row, length in enumerate(lengths):
        seen[row, history[row, :length]] = True
    return {"logits": np.where(seen, np.where(scores < 0, scores * penalty, scores / penalty), scores)}


def box_iou(a: np.ndarray, b: np.ndarray) -> Outputs:
    a, b = a.astype(np.float64)[:, None], b.astype(np.float64)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    overlap = sides.clip(min=0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - overlap
    return {"out": overlap / np.where(union > 0, union, np.inf)}


def running_statistics(
    running_mean: np.ndarray,
    running_variance: np.ndarray,
    batches: np.ndarray,
    x: np.ndarray,
    momentum: float,
) -> Outputs:
    x, rate = x.astype(np.float64), float(momentum)
    return {
        "running_mean": (1 - rate) * running_mean.astype(np.float64) + rate * x.mean(0),
        "running_variance": (1 - rate) * running_variance.astype(np.float64) + rate * x.var(0, ddof=1),
        "batches": batches + 1,
    }
