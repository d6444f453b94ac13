"""Puts an export of the matmul in the place of a model's BF16 `nn.Linear` layers, for inference.

tuner optimize --conf wide --l2 rotate --workloads layers.csv --export tuned --export-format python
PYTHONPATH=tuned python tuned_linear.py
"""

import torch
from matmul_tuned.ops import launch
from torch import nn


class TunedLinear(nn.Linear):
    def forward(self, x):
        rows = x.reshape(-1, self.in_features).contiguous()
        y = rows.new_empty(rows.shape[0], self.out_features)
        launch(y, rows, self.weight, TRANSPOSE_B=True)
        y = y.view(*x.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias


def use_export(model):
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = TunedLinear


@torch.inference_mode()
def main():
    model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda().bfloat16()
    x = torch.randn(37, 1024, device="cuda", dtype=torch.bfloat16)
    expected = model(x)
    use_export(model)

    results = {"eagerly": model(x), "under torch.compile": torch.compile(model, fullgraph=True)(x)}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results["in a CUDA graph"] = model(x)
    graph.replay()

    for how, result in results.items():
        torch.testing.assert_close(result, expected, rtol=0.02, atol=0.02)
        print("right", how)


if __name__ == "__main__":
    main()
