# One layer of Mixtral 8x7B, split over two GPUs. The space and the batch sizes are those of vLLM's tuning script.
kernel: {source: moe.py, name: experts, language: python}
parameters:
  BLOCK_SIZE_M: [16, 32, 64, 128, 256]
  BLOCK_SIZE_N: [32, 64, 128, 256]
  BLOCK_SIZE_K: [64, 128, 256]
  GROUP_SIZE_M: [1, 16, 32, 64]
  num_warps: [4, 8]
  num_stages: [2, 3, 4, 5]
default: {BLOCK_SIZE_M: 64, BLOCK_SIZE_N: 64, BLOCK_SIZE_K: 64, GROUP_SIZE_M: 1, num_warps: 4, num_stages: 3}
workloads:
  - TOKENS: [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]
    E: 8
    N: 7168
    HIDDEN: 4096
    TOP_K: 2
inputs: moe.py:inputs
reference: moe.py:plain
