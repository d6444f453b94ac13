from pathlib import Path

import torch

torch.ops.load_library(next(Path(__file__).parent.glob("halving*.so")))
torch.manual_seed(0)
values = torch.rand(1 << 20, device="cuda") + 1
torch.ops.halving.halve(values)
print(values.cpu().mean())
