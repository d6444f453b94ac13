"""A language model's decoding step in BF16, with random weights and any function for its linear layers."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType

import torch
from torch.nn import functional

from benchmarks.ring import Timer

LAYERS = 8
HEAD = 128
KEY_HEADS = 8
CACHED_TOKENS = 512

Linear = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
_random = partial(torch.randn, device="cuda", dtype=torch.bfloat16)


def tuned_linear(package: ModuleType) -> Linear:
    def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        y = x.new_empty(x.shape[0], weight.shape[0])
        package.launch(y, x, weight, TRANSPOSE_B=True)
        return y

    return linear


class Decoder:
    """Each layer has grouped attention over cached tokens, and a gated feed-forward part."""

    def __init__(self, hidden: int, inner: int) -> None:
        self._hidden = hidden
        shapes = self.weights_of(hidden, inner)
        self._layers = [[_random(n, k) / k**0.5 for n, k in shapes] for _ in range(LAYERS)]

    @staticmethod
    def weights_of(hidden: int, inner: int) -> list[tuple[int, int]]:
        """The N and K of a layer's four products."""
        attending = [(hidden + 2 * KEY_HEADS * HEAD, hidden), (hidden, hidden)]
        return [*attending, (2 * inner, hidden), (hidden, inner)]

    def graphs(self, batch: int, linears: Sequence[Linear]) -> tuple[list[Timer], list[torch.Tensor]]:
        """For each function, a timer of the step in a CUDA graph, and its result on the same data."""
        x = _random(batch, self._hidden)
        caches = _random(LAYERS, 2, batch, KEY_HEADS, CACHED_TOKENS, HEAD)
        timers: list[Timer] = []
        results = []
        for linear in linears:
            step = partial(self._step, linear, x, caches)
            results.append(step())
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                step()
            timers.append(partial(_replayed_ms, graph, step))
        return timers, results

    def _step(self, linear: Linear, x: torch.Tensor, caches: torch.Tensor) -> torch.Tensor:
        normed = partial(functional.rms_norm, normalized_shape=[self._hidden])
        for (to_heads, from_heads, up, down), cache in zip(self._layers, caches, strict=True):
            queries = linear(normed(x), to_heads)[:, : self._hidden].unflatten(1, (KEY_HEADS, -1, HEAD))
            attended = functional.scaled_dot_product_attention(queries, cache[0], cache[1])
            x = x + linear(attended.flatten(1), from_heads)
            gates, values = linear(normed(x), up).chunk(2, dim=1)
            x = x + linear(functional.silu(gates) * values, down)
        return x


def _replayed_ms(graph: torch.cuda.CUDAGraph, owner_of_its_data: object) -> float:
    start = torch.cuda.Event(enable_timing=True)
    stop = torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop)
